"""The serial port, which is also MicroPython's console."""

import select
import sys

from spadsketch_wire import command, packet

# These ports' consoles may be UARTs, which keep 260 bytes of input and drop the rest. That is less than a command, so
# packets leave in pieces, and the input is emptied between them.
_PIECE_BYTES = 128 if sys.platform in ("esp32", "pyboard") else 2 * packet.MAX_BYTES


class Port:
    """Raw bytes over standard input and output. Their `.buffer` streams translate no line ends."""

    def __init__(self) -> None:
        self._poller = select.poll()
        self._poller.register(sys.stdin, select.POLLIN)
        self._byte = bytearray(1)
        self._early: list = []  # what came in while a packet went out

    def read_byte(self) -> int:
        """The next byte, or -1 if none is waiting. Ends the program when the input has closed."""
        return self._early.pop(0) if self._early else self._receive()

    def write(self, data: memoryview) -> int:
        """The number of bytes taken. USB returns short after 500 ms when the host has stopped reading."""
        sent = 0
        while len(data) - sent > _PIECE_BYTES:
            taken = sys.stdout.buffer.write(data[sent : sent + _PIECE_BYTES]) or 0
            sent += taken
            if taken < _PIECE_BYTES:
                return sent
            while len(self._early) < command.MAX_BYTES and (byte := self._receive()) >= 0:
                self._early.append(byte)
        return sent + (sys.stdout.buffer.write(data[sent:] if sent else data) or 0)

    def _receive(self) -> int:
        for _ in self._poller.ipoll(0):  # type: ignore[attr-defined]
            if not sys.stdin.buffer.readinto(self._byte):  # type: ignore[union-attr]
                raise SystemExit
            return self._byte[0]
        return -1
