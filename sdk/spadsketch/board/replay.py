"""Lays photons out as a board's replay driver reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spadsketch_wire import config as wire_config
from spadsketch_wire.replay import BATCH, COUNTS, END_OF_SPAN, STAMPS

from ..config import Config
from ..errors import InputError
from ..photons import Histograms, Photons

_STARING_PIXELS = 1024  # a larger image is replayed as a scan
_SCAN_SPAN = 64
MAX_VALUES = 1 << 28  # time stamps and counts in one frame: 1 GB


@dataclass
class Span:
    """The photons of pixels that are exposed together, and numbered from 0."""

    stamps: list[NDArray[np.uint32]] = field(default_factory=list)  # pixel << 16 | time
    histograms: list[tuple[int, NDArray[np.uint32]]] = field(default_factory=list)

    def batches(self, size: int) -> Iterator[tuple[int | None, int, NDArray[np.uint32]]]:
        """(pixel, first bin, counts) and (None, 0, time stamps), each with at most `size` values."""
        stamps = [(None, np.concatenate(self.stamps))] if self.stamps else []
        for pixel, values in (*stamps, *self.histograms):
            for first in range(0, values.size, size):
                yield pixel, 0 if pixel is None else first, values[first : first + size]


def into_spans(pieces: Iterable[Photons | Histograms], config: Config, span: int) -> list[Span]:
    """Sort a frame's photons by span. Histograms with fewer photons than bins become time stamps."""
    spans, values = [Span() for _ in range(0, config.pixels, span)], 0
    for piece in pieces:
        if isinstance(piece, Histograms) and piece.counts.sum() < piece.counts.size:
            rows, bins = np.nonzero(piece.counts)
            repeats = piece.counts[rows, bins].astype(np.int64)
            piece = Photons(np.repeat(rows + piece.first, repeats), np.repeat(bins, repeats), config.shape, config.bins)
        values += piece.times.size if isinstance(piece, Photons) else piece.counts.size
        if values > MAX_VALUES:
            raise InputError(f"A board can replay at most {MAX_VALUES} photons or counts; use `spadsketch sketch`.")
        if isinstance(piece, Histograms):
            for pixel, counts in enumerate(piece.counts.astype("<u4"), piece.first):
                spans[pixel // span].histograms.append((pixel % span, counts))
            continue
        order = np.argsort(piece.pixels // span, kind="stable")
        index, pixel_in_span = np.divmod(piece.pixels[order], span)
        stamps = (pixel_in_span << 16 | piece.times[order]).astype("<u4")
        present, starts = np.unique(index, return_index=True)
        for which, part in zip(present, np.split(stamps, starts)[1:], strict=True):
            spans[which].stamps.append(part)
    return spans


def write_replay(path: Path, pieces: Iterable[Photons | Histograms], config: Config) -> int:
    """Write a replay file, and return the span to give its driver."""
    span = config.pixels if config.pixels <= _STARING_PIXELS else _SCAN_SPAN
    with path.open("wb") as file:
        file.write(wire_config.encode(config.sendable()) + b"\n")
        for photons in into_spans(pieces, config, span):
            for pixel, first, values in photons.batches(BATCH):
                head = np.array([STAMPS if pixel is None else COUNTS, pixel or 0, first, values.size], "<u4")
                file.write(head.tobytes() + values.tobytes().ljust(4 * BATCH, b"\0"))
            file.write(np.array([END_OF_SPAN, 0, 0, 0], "<u4").tobytes())
    return span
