"""Replays a file of photons, all of it in each frame."""

from array import array

from spadsketch_wire import config as wire_config
from spadsketch_wire.replay import BATCH, END_OF_SPAN, STAMPS

from ..sketcher import Sketcher, zeros
from . import BUSY, MARKER, Sensor


class Replay(Sensor):
    name = "replay"
    waits = True

    def __init__(self, path: str, span: int) -> None:
        self.span = span
        self._file = open(path, "rb")  # noqa: SIM115
        line = self._file.readline()
        self._recorded = wire_config.decode(line.strip())
        self._records_at = len(line)
        self.origin = self._recorded["gate_start"]
        self._head = array("I", [0] * 4)
        self._stamps = zeros("H", 2 * BATCH)
        self._counts = zeros("I", BATCH)

    def defaults(self) -> dict:
        return self._recorded

    def configure(self, config: dict) -> None:
        for name in ("rows", "cols", "bin_width_fs"):
            if config[name] != self._recorded[name]:
                raise ValueError(f"the replayed photons have {name}={self._recorded[name]}, which cannot be changed")

    def start(self, first: int) -> None:
        if first == 0:
            self._file.seek(self._records_at)

    def read(self, sketcher: Sketcher) -> int:
        head = self._head
        if not self._file.readinto(head) or head[0] == END_OF_SPAN:
            return MARKER
        if head[0] == STAMPS:
            self._file.readinto(self._stamps)
            sketcher.add_stamps(self._stamps, head[3])
        else:
            self._file.readinto(self._counts)
            sketcher.add_histogram(head[1], self._counts, head[2], head[3])
        return BUSY
