"""Photons that the host sends with `feed` commands."""

from array import array
from binascii import a2b_base64

from ..clock import Clock
from ..sketcher import Sketcher
from . import BUSY, MARKER, Sensor, SensorError

_PATIENCE_US = 5_000_000  # after which the host is taken to have gone


class Fed(Sensor):
    name = "fed"
    waits = True

    def __init__(self, span: int, clock: Clock) -> None:
        self.span = span
        self._clock = clock
        self._heard = 0
        self._ended = False

    def configure(self, config: dict) -> None:
        self.origin = config["gate_start"]

    def start(self, first: int) -> None:
        self._heard = self._clock.tick()

    def take(self, text: bytes, sketcher: Sketcher) -> None:
        """Base64 of time stamps; or of `H`, then a pixel, a first bin and counts; or nothing, which ends the span."""
        self._heard = self._clock.tick()
        self._ended = not text
        data = a2b_base64(text)
        if len(data) % 4 == 0:
            sketcher.add_stamps(array("H", data), len(data) // 4)
        elif len(data) % 4 == 1 and len(data) > 8:
            values = array("I", data[1:])
            sketcher.add_histogram(values[0] & 0xFFFF, values[2:], values[1] & 0xFFFF, len(values) - 2)
        else:
            raise ValueError("fed photons must be whole 32-bit words")

    def read(self, sketcher: Sketcher) -> int:
        if self._clock.since(self._heard) > _PATIENCE_US:
            raise SensorError("the host stopped feeding photons")
        ended, self._ended = self._ended, False
        return MARKER if ended else BUSY
