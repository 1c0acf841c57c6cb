"""Names the reason why a port gives no frames, or damaged ones."""

from __future__ import annotations

from spadsketch_wire import VERSION

from ..stream.assembler import Assembler
from ..stream.packets import unseal

_LF = 0x0A
_XON_XOFF = {0x11, 0x13}
_ENOUGH_TO_MISS = 2000  # in this many random bytes, both of two given values are absent once in six million


def link_fault(assembler: Assembler) -> str | None:
    """What the link does to bytes, if the damaged packets show it."""
    if _LF not in assembler.intact and any(unseal(stretch.replace(b"\r\n", b"\n")) for stretch in assembler.noise):
        return "turns LF into CRLF; put the port or its bridge in raw mode"
    noise = b"".join(assembler.noise)
    if len(noise) >= _ENOUGH_TO_MISS and len(set(noise)) > 200 and not _XON_XOFF & {*noise, *assembler.intact}:
        return "eats the bytes 0x11 and 0x13; switch off its XON/XOFF flow control"
    return None


def why_silent(assembler: Assembler, bytes_received: int, seconds: float) -> str:
    """The rest of a sentence that begins with the port's name."""
    if assembler.foreign_version is not None:
        return f"speaks wire version {assembler.foreign_version}, not {VERSION}; run `spadsketch flash` on it"
    if fault := link_fault(assembler):
        return fault
    if b">>> " in assembler.unfinished or b"raw REPL" in assembler.unfinished:
        return "is at MicroPython's prompt; reset the board, or run `spadsketch flash` on it"
    if assembler.packets:
        return f"has not answered or sent pixels for {seconds:g} s; check the cable, the sensor and its trigger"
    if bytes_received:
        return f"sent {bytes_received} bytes but no packet; check the baud rate, or run `spadsketch flash` on it"
    return f"has been silent for {seconds:g} s; check that it is the board's port, or run `spadsketch flash` on it"
