"""Numbers, seals and writes packets."""

import os
import time
from binascii import crc32
from struct import pack_into, unpack

from spadsketch_wire import COUNTER_MASK, VERSION, packet

from . import kernels
from .kernels import cobs
from .port import Port

TAIL_BYTES = packet.CRC_BYTES + 1  # the COBS kernel borrows the byte after the CRC
_MAX_TEXT = packet.MAX_BYTES - packet.HEADER_BYTES - packet.CRC_BYTES


def _noise() -> int:
    """An STM32 without a random number generator, such as the F411, has no `urandom`."""
    return unpack("<I", os.urandom(4))[0] if hasattr(os, "urandom") else time.ticks_us()  # type: ignore[attr-defined]


class Sender:
    """`patient` says what happens when the link will not take a packet: wait for it, or drop and count the packet."""

    def __init__(self, port: Port) -> None:
        self.patient = False
        self._port = port
        self._boot = _noise() & COUNTER_MASK
        self._sequence = 0
        self._dropped = 0
        self._encoded = bytearray(packet.MAX_ENCODED_BYTES + 2)
        self._view = memoryview(self._encoded)
        self._cobs = kernels.load(cobs.source(kernels.VIPER), "encode")

    def send(self, kind: int, buffer: bytearray, size: int) -> None:
        """Send `size` bytes of `buffer`, which has room for the header before its body, and `TAIL_BYTES` after it."""
        pack_into(packet.HEADER, buffer, 0, VERSION, kind, self._sequence, self._boot, self._dropped)
        pack_into(packet.CRC, buffer, size, crc32(memoryview(buffer)[:size]))
        self._sequence = self._sequence + 1 & COUNTER_MASK
        size = self._cobs(size + packet.CRC_BYTES, buffer, self._encoded)
        sent = self._port.write(self._view[:size])
        while sent < size and self.patient:
            sent += self._port.write(self._view[sent:size])
        if sent < size - 1:  # the next packet's opening zero stands in for a lost closing one
            self._dropped = self._dropped + 1 & COUNTER_MASK

    def send_text(self, kind: int, text: bytes) -> None:
        """Send the end of `text`, which is where a traceback names its error."""
        buffer = bytearray(packet.HEADER_BYTES) + text[-_MAX_TEXT:] + bytes(TAIL_BYTES)
        self.send(kind, buffer, len(buffer) - TAIL_BYTES)
