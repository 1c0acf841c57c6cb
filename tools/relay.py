"""A bad cable between the real firmware and the host: a serial port that can damage bytes, stall, reboot and vanish."""

from __future__ import annotations

import os
import random
import select
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from spadsketch.board.virtual import pseudo_terminal

BOOT_TEXT = b"MPY: soft reboot\r\n"


class Relay:
    """Serves the board that `command` starts at the path `port`.

    Attributes:
        mangle: Applied to each stretch of bytes on its way to the host.
        mangle_commands: The same, on the way to the board.
        stalled: While set, nothing moves towards the host.
    """

    def __init__(self, command: list[str], port: Path) -> None:
        self.command, self.port = command, port
        self.mangle: Callable[[bytes], bytes] = bytes
        self.mangle_commands: Callable[[bytes], bytes] = bytes
        self.stalled = False
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._cable, self._pending = ExitStack(), b""
        self._end: int | None = None
        self._board = self._boot()
        self.plug()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def plug(self) -> None:
        end, name = self._cable.enter_context(pseudo_terminal())
        os.set_blocking(end, False)
        self.port.symlink_to(name)
        self._cable.callback(self.port.unlink)
        self._end = end

    def unplug(self) -> None:
        """The board keeps its power, and what it sends meanwhile is lost."""
        with self._lock:
            self._end, self._pending = None, b""
            self._cable.close()

    def reboot(self) -> None:
        with self._lock:
            self._stop()
            self._board = self._boot()
            self._pending += BOOT_TEXT

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._thread.join()
        self._stop()
        self._cable.close()

    def _boot(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self.command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _stop(self) -> None:
        with self._board:
            self._board.kill()

    def _run(self) -> None:
        while not self._closed.wait(0.0002):
            with self._lock:
                ends, board = [] if self._end is None else [self._end], self._board.stdout
                readers = ends + ([] if self._pending or self.stalled else [board])
                readable, writable, _ = select.select(readers, ends if self._pending else [], [], 0.01)
                if self._end in readable:
                    self._board.stdin.write(self.mangle_commands(os.read(self._end, 4096)))
                if writable:
                    self._pending = self._pending[os.write(self._end, self._pending) :]
                if board in readable:
                    data = self.mangle(board.read(1 << 16))
                    self._pending = data if ends else b""


class Damage:
    """Flips a bit in, drops a byte from or inserts a byte into a `share` of the packets that pass, and counts them."""

    def __init__(self, share: float, seed: int = 0) -> None:
        self.share, self.damaged = share, 0
        self._random, self._rest = random.Random(seed), b""

    def __call__(self, data: bytes) -> bytes:
        *stretches, self._rest = (self._rest + data).split(b"\0")
        return b"".join(self._damage(bytearray(stretch)) + b"\0" for stretch in stretches)

    def _damage(self, packet: bytearray) -> bytearray:
        if packet and self._random.random() < self.share:
            self.damaged += 1
            at, way = self._random.randrange(1, len(packet)), self._random.randrange(3)
            if way == 0:
                packet[at] ^= 1 << self._random.randrange(8)
            elif way == 1:
                del packet[at]
            else:
                packet.insert(at, self._random.randrange(256))
        return packet
