"""Byte pipes to a board."""

from __future__ import annotations

import errno
import os
from typing import Protocol

import serial

from ..errors import BoardError
from .devices import find_port

DEFAULT_BAUD = 115200  # MicroPython's console; USB ignores it
_BOOTLOADER_BAUD = 1200
_CHUNK = 1 << 16


class Transport(Protocol):
    name: str

    def read(self) -> bytes:
        """What has arrived, perhaps nothing. Raises OSError when the board has gone."""

    def write(self, data: bytes) -> None: ...

    def reopen(self) -> bool:
        """Try to reach the board again. Raises BoardError if there is no hope of that."""

    def interrupt(self) -> None:
        """Make a `read` on another thread return soon."""

    def close(self) -> None: ...


class SerialTransport:
    """A serial port, a pyserial URL or `id:` and a chip id, opened raw and for this process alone."""

    def __init__(self, name: str, baud: int = DEFAULT_BAUD) -> None:
        if baud == _BOOTLOADER_BAUD:
            raise BoardError("Opening a port at 1200 baud starts many boards' bootloaders; choose another rate.")
        self.name, self._baud = name, baud
        self._port = self._open()

    def _open(self) -> serial.SerialBase:
        # A URL's port cannot tell how much is waiting, so it is read in large chunks with a short wait.
        wait = 0.002 if "://" in self.name else 0.05
        port = find_port(self.name)
        try:
            return serial.serial_for_url(port, self._baud, timeout=wait, write_timeout=2, exclusive=True)
        except (OSError, ValueError) as error:
            raise BoardError(_why_not(self.name, error)) from error

    def read(self) -> bytes:
        return self._port.read(_CHUNK if "://" in self.name else self._port.in_waiting or 1)

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def reopen(self) -> bool:
        self._port.close()
        try:
            self._port = self._open()
        except BoardError:
            return False
        return True

    def interrupt(self) -> None:
        """Reads time out by themselves."""

    def close(self) -> None:
        self._port.close()


def _why_not(name: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.ENOENT or "FileNotFoundError" in str(error):  # on Windows, pyserial keeps only the text
        return f"There is no port {name}; `spadsketch devices` lists the ports."
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return f"{name} is busy; close the program that has it open."
    if code == errno.EACCES:
        return f"You may not open {name}; join the group that owns it (often dialout) and log in again."
    return f"{name} cannot be opened as a serial port: {os.strerror(code) if code else error}."
