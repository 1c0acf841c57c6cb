"""Where the background begins and ends.

Blind bins must not pass for a dip in the background, or every pixel shows a surface. A scene without background must
not pass for a narrow gate, or none does. A gate differs from a scene in three ways: its ends are sharp, it has a level
floor, and the same pixels are lit at both of its ends.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...photons import Histograms
from .source import Piece

_BLOCKS = 16  # a range is judged in this many parts
_STRAGGLERS = (0, 1e-4, 1e-3, 1e-2)  # shares of the photons that may lie beyond each end, tried in turn
_LEAST_FLOOR = 4  # photons in a block; with fewer, a blind block cannot be told from chance
_LEAST_DEFICIT = 7  # an empty stretch then lacks 14 photons, which chance does once in a million
_SHARP = 0.1  # the most light just outside an end, as a share of that just inside
_LEVEL = 3  # the most that the floor may vary, over the darker 40 % of the blocks


def live_range(sample: Piece, ticks: range) -> range:
    """The part of `ticks` that has background; all of it unless the photons show otherwise."""
    profile = _Profile.of(sample, ticks)
    if not profile.times.size:
        return ticks
    for share in _STRAGGLERS:
        live = _half_height(profile, profile.core(share), ticks)
        if live is None or not _sharp(profile, live):
            continue
        wide = 2 * len(live) > len(ticks)  # then a scene mistaken for background still stands out in each pixel
        if wide or (_level(profile, live) and _shared(sample, live)):
            return live
    return ticks


@dataclass(frozen=True)
class _Profile:
    """All pixels' photons together: the ticks that have any, and the running total before each and after the last."""

    times: NDArray[np.int64]
    totals: NDArray[np.int64]

    @classmethod
    def of(cls, sample: Piece, ticks: range) -> _Profile:
        if isinstance(sample, Histograms):
            counts = sample.counts.sum(0, dtype=np.int64)
            times = np.arange(counts.size)
        else:
            times, counts = np.unique(sample.times, return_counts=True)
        keep = (counts > 0) & (times >= ticks.start) & (times < ticks.stop)
        return cls(times[keep], np.concatenate([[0], np.cumsum(counts[keep])]))

    def between(self, *edges: float) -> NDArray[np.int64]:
        return np.diff(self.totals[np.searchsorted(self.times, edges)])

    def densities(self, span: range) -> NDArray[np.float64]:
        """Photons a tick in each block of `span`."""
        edges = np.unique(np.linspace(span.start, span.stop, _BLOCKS + 1).round())
        return self.between(*edges) / np.diff(edges)

    def core(self, share: float) -> range:
        """The ticks that remain when `share` of the photons is taken from each end."""
        spare = share * self.totals[-1]
        first = np.searchsorted(self.totals, spare, "right") - 1
        last = np.searchsorted(self.totals, self.totals[-1] - spare) - 1
        return range(self.times[first], self.times[last] + 1)


def _half_height(profile: _Profile, core: range, ticks: range) -> range | None:
    """Each end lies where the photons outside it fall furthest short of half the floor."""
    floor = np.quantile(profile.densities(core), 0.25)
    if len(core) < _BLOCKS or floor * len(core) < _LEAST_FLOOR * _BLOCKS:
        return None
    before = floor / 2 * (profile.times - ticks.start) - profile.totals[:-1]
    after = floor / 2 * (ticks.stop - 1 - profile.times) - (profile.totals[-1] - profile.totals[1:])
    start = profile.times[before.argmax()] if before.max() > _LEAST_DEFICIT else ticks.start
    stop = profile.times[after.argmax()] + 1 if after.max() > _LEAST_DEFICIT else ticks.stop
    return range(start, stop) if stop - start >= _BLOCKS else None


def _sharp(profile: _Profile, live: range) -> bool:
    block = len(live) / _BLOCKS
    before, first = profile.between(live.start - block, live.start, live.start + block)
    last, after = profile.between(live.stop - block, live.stop, live.stop + block)
    return bool(before <= _SHARP * first and after <= _SHARP * last)


def _level(profile: _Profile, live: range) -> bool:
    low, high = np.quantile(profile.densities(live), (0.1, 0.4))
    return bool(high <= _LEVEL * low)


def _shared(sample: Piece, live: range) -> bool:
    """Whether pixels are lit at both ends at least half as often as they would be by chance."""
    quarter = len(live) // 4
    ends = (live.start, live.start + quarter), (live.stop - quarter, live.stop)
    if isinstance(sample, Histograms):
        early, late = (np.flatnonzero(sample.counts[:, start:stop].any(1)) for start, stop in ends)
        pixels = np.count_nonzero(sample.counts.any(1))
    else:
        early, late = (
            np.unique(sample.pixels[(sample.times >= start) & (sample.times < stop)]) for start, stop in ends
        )
        pixels = int(np.ptp(sample.pixels)) + 1
    return 2 * np.intersect1d(early, late).size * pixels >= early.size * late.size
