"""Runs on MicroPython's unix port, and starts it as a Pico starts: littlefs on flash, then boot.py, then main.py."""

import os
import sys

import machine
import vfs

BLOCK_BYTES = 4096
HARD_RESET = 7  # the exit status of `machine.reset()`

_BLOCK_COUNT, _BLOCK_SIZE = 4, 5  # the block device protocol's ioctl numbers


class Flash:
    """A block device in a file of the host. Nothing is buffered, so killing the process is a power cut."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "r+b")  # noqa: SIM115
        self._blocks = self._file.seek(0, 2) // BLOCK_BYTES

    def readblocks(self, block: int, buffer: bytearray, offset: int) -> None:
        self._file.seek(block * BLOCK_BYTES + offset)
        self._file.readinto(buffer)

    def writeblocks(self, block: int, buffer: bytearray, offset: int) -> None:
        self._file.seek(block * BLOCK_BYTES + offset)
        self._file.write(buffer)

    def ioctl(self, operation: int, _: int) -> int:
        return {_BLOCK_COUNT: self._blocks, _BLOCK_SIZE: BLOCK_BYTES}.get(operation, 0)


class Machine:
    """The unix port's `machine`, with the two functions of a chip's that flashing tools call."""

    def __init__(self, chip: str) -> None:
        self._chip = chip

    def __getattr__(self, name: str) -> object:
        return getattr(machine, name)

    def unique_id(self) -> bytes:
        return bytes.fromhex(self._chip)

    def reset(self) -> None:
        raise SystemExit(HARD_RESET)


def power_up(flash: str, chip: str, scripts: list) -> None:
    """Mount `flash` in place of the host's files, formatting it if it is new, and run those `scripts` that exist."""
    device = Flash(flash)
    try:
        files = vfs.VfsLfs2(device, progsize=256)
    except OSError:
        vfs.VfsLfs2.mkfs(device, progsize=256)
        files = vfs.VfsLfs2(device, progsize=256)
    vfs.umount("/")
    vfs.mount(files, "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    sys.modules["machine"] = Machine(chip)  # type: ignore[assignment]
    for script in scripts:
        if script in os.listdir():
            execfile(script, __import__("__main__").__dict__)  # type: ignore[name-defined]  # noqa: F821
