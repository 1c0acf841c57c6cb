"""Gives MicroPython to an RP2040 or RP2350 in its bootloader, which shows itself as a drive that takes a UF2 file."""

from __future__ import annotations

import os
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ...errors import BoardError, BoardTimeout, FileError
from ..devices import BOOTLOADER, Device, devices

MAX_BYTES = 64 << 20  # the chips address 32 MB of flash, and a UF2 is twice its payload
RESTART_S = 30.0

# Two magic words, flags, address, payload size, block number, number of blocks, family, payload, a last magic word.
_BLOCK = struct.Struct("<8I476sI")
_MAGIC = (0x0A324655, 0x9E5D5157, 0x0AB16F30)
# The families that boot (RP2350 datasheet, 5.5.3). A boot ROM ignores any other, without a word.
_CHIPS = {0xE48BFF56: "RP2040", 0xE48BFF59: "RP2350", 0xE48BFF5A: "RP2350"}


@dataclass(frozen=True)
class Uf2:
    path: Path
    content: bytes
    chips: frozenset[str]


def read_uf2(path: str | os.PathLike[str]) -> Uf2:
    """Refuses a file that a boot ROM would not finish, or that is not MicroPython."""
    path, way_out = Path(path), "download your board's from micropython.org"
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise FileError(f"{path} is not a file of up to {MAX_BYTES >> 20} MB, as a UF2 is; {way_out}.")
    content = path.read_bytes()
    if not content or len(content) % _BLOCK.size:
        raise FileError(f"{path} is not a whole UF2 file; {way_out}.")
    missing: dict[int, int] = {}
    payload = bytearray()
    for first, second, _, _, size, _, blocks, family, data, last in _BLOCK.iter_unpack(content):
        if (first, second, last) != _MAGIC:
            raise FileError(f"{path} is not a whole UF2 file; {way_out}.")
        if family in _CHIPS:
            missing[family] = missing.get(family, blocks) - 1
            payload += data[:size]
    if any(number > 0 for number in missing.values()):
        raise FileError(f"{path} is not a whole UF2 file; {way_out}.")
    if b"MicroPython" not in payload:
        raise FileError(f"{path} is not MicroPython for an RP2040 or RP2350; {way_out}.")
    return Uf2(path, content, frozenset(_CHIPS[family] for family in missing))


def install(uf2: Uf2, drive: Device) -> str:
    """Copy `uf2` to a bootloader's drive, and return the port at which MicroPython then appears."""
    if drive.description not in uf2.chips:
        raise BoardError(
            f"{drive.port} is an {drive.description}, but {uf2.path} is for the {min(uf2.chips)}; name the right UF2."
        )
    before = _ports()
    with Path(drive.port, "micropython.uf2").open("wb", buffering=0) as file:
        try:
            file.write(uf2.content)
            os.fsync(file.fileno())
        except OSError:
            pass  # the board restarts on the last block and takes the drive away, so only its port tells of success
    deadline = time.monotonic() + RESTART_S
    while time.monotonic() < deadline:
        new = _ports() - before
        if len(new) > 1:
            raise BoardError(f"{' and '.join(sorted(new))} appeared at once; flash the one that was {drive.port}.")
        if new and (sys.platform == "win32" or os.access(min(new), os.W_OK)):  # udev grants access a moment later
            return new.pop()
        time.sleep(0.1)
    if new:
        return new.pop()
    raise BoardTimeout(f"{drive.port} did not come back as a serial port; check that {uf2.path} is for this board.")


def _ports() -> set[str]:
    return {device.port for device in devices() if device.kind != BOOTLOADER}
