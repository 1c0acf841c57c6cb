"""A capture, ready to be sketched."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ...config import EXACT, FLOATS, Config
from ...frame import Frame
from ...photons import Photons
from .axis import TimeAxis, choose_axis
from .formats import load, reading
from .options import Options
from .slope import sloping_floor
from .source import Piece, Progress, Reader, Source, Tally


class Capture:
    """One image of a file, gated and binned. It holds no open file, and can be read any number of times.

    Attributes:
        axis: The gate, bin size, period and live range, in the file's ticks.
        background: (bins,) its share in each bin, for a `Calibration`; None unless it slopes, as pile-up makes it.
        read: Photons in the file; None until one pass has ended.
        kept: Those of them that fall in the image and the live bins.
        progress: Called with (done, total) during each pass.
    """

    def __init__(self, path: Path, source: Source, axis: TimeAxis, progress: Progress | None = None) -> None:
        self.path, self.axis, self.progress = path, axis, progress
        self._source = source
        self.background = sloping_floor(axis.binned(source.sample, Tally()), axis)
        self.read: int | None = None
        self.kept: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self._source.shape

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found in the file and chosen for it, as sentences for the user."""
        axis, notes = self.axis, list(self._source.notes)
        if not self._source.stated or axis.bin_size > 1 or axis.gate != self._source.ticks:
            notes.append(f"Gate {axis.gate.start}:{axis.gate.stop} with bin size {axis.bin_size}: {axis.bins} bins.")
        if len(live := axis.live_bins) < axis.bins:
            notes.append(f"The live bins are {live.start}:{live.stop} of {axis.bins}; the others have no background.")
        if self.background is not None:
            end = self.background[live[-2]] / self.background[live[0]]
            notes.append(f"The background slopes: it ends at {end:.0%} of its start.")
        return tuple(notes)

    def config(self, **settings: Any) -> Config:
        """The image and time axis of the file, with other settings such as `harmonics=` or `word_bits=`."""
        image: dict[str, Any] = {"rows": self.shape[0], "cols": self.shape[1]}
        return Config(**image | self.axis.settings() | settings)

    def pieces(self) -> Iterator[Piece]:
        """The photons in bins, a bounded amount at a time, for `Sums.add`."""
        tally, kept = Tally(), 0
        for piece in self._pass(self._source.read, tally):
            kept += piece.times.size if isinstance(piece, Photons) else int(piece.counts.sum(dtype=np.uint64))
            yield piece
        self.read, self.kept = kept + tally.dropped, kept

    def frame(self, harmonics: int | Iterable[int] = 10, **settings: Any) -> Frame:
        """The float reference, or with `sine=` and `word_bits=` what a board would send."""
        from ...sketch.sums import Sums  # loads Numba

        sums = Sums(self.config(harmonics=harmonics, **{"sine": EXACT, "word_bits": FLOATS} | settings))
        tally = Tally()
        for piece in self._pass(self._source.read_transposed or self._source.read, tally):
            sums.add(piece)
        if self._source.read_transposed:
            order = np.arange(sums.counts.size).reshape(self.shape[::-1]).T.ravel()
            sums.counts, sums.values = sums.counts[order], sums.values[order]
        self.kept = int(sums.counts.sum())
        self.read = self.kept + tally.dropped
        return sums.frame()

    def _pass(self, read: Reader, tally: Tally) -> Iterator[Piece]:
        """Each piece is read on a second thread while the caller works on the one before."""
        pieces = (self.axis.binned(piece, tally) for piece in read(tally, self.axis.gate.stop))
        with ThreadPoolExecutor(1, "spadsketch-read") as reader:
            ahead = reader.submit(next, pieces, None)
            while True:
                with reading(self.path):
                    piece = ahead.result()
                if self.progress:
                    self.progress(tally.done, self._source.size)
                if piece is None:
                    return
                ahead = reader.submit(next, pieces, None)
                if (piece.times if isinstance(piece, Photons) else piece.counts).size:
                    yield piece


def open_capture(path: str | os.PathLike[str], *, progress: Progress | None = None, **options: Any) -> Capture:
    """Open a file of histograms or time stamps.

    The options are those of `Options`: `variable`, `gate`, `bin_size`, `bin_width`, `period`, `live`, `axes`,
    `columns`, `shape`, `channel` and `time_unit`.
    """
    path, chosen = Path(path), Options(**options)
    source = load(path, chosen)
    return Capture(path, source, choose_axis(source, chosen), progress)
