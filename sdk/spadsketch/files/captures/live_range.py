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
_LEAST_MISSING = 14  # photons that a blind stretch must lack; chance does so once in a million
_EDGE = 0.2  # the most light in the block outside an end, as a share of the floor...
_LEAK = 0.01  # ...and in the block beyond that
_LEVEL = 3  # the most that the floor may vary, over the darker 40 % of the blocks
_LEAST_LEVEL = 16  # photons in a block; with fewer, the flank of a pulse looks level by chance
_OPEN = 0.98  # of the floor; a gate that passes this much is open
_SHORTFALL = 5  # standard deviations by which an end must lack photons to count as still opening
_RAMP_STEPS = 256  # places at which that is tried


def live_range(sample: Piece, ticks: range) -> range:
    """The part of `ticks` that has background; all of it unless the photons show otherwise."""
    profile = _Profile.of(sample, ticks)
    if not profile.times.size:
        return ticks
    for share in _STRAGGLERS:
        live = _half_height(profile, profile.core(share), ticks)
        if live and _level(profile, live) and _shared(*_ends(sample, live)):
            return _fully_open(profile, live, ticks)
    # The scene outshines the floor, or the floor slopes. Then only bins without any photon are taken for blind.
    used = profile.core(0)
    wide = 2 * len(used) > len(ticks)  # a scene mistaken for background then still stands out in each pixel
    if wide or (_level(profile, used) and _shared(*(photons > 0 for photons in _ends(sample, used)))):
        return _abrupt(profile, used, ticks)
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

    def floor(self, span: range) -> float:
        """Photons a tick in the darker blocks of `span`; 0 where there are too few to tell."""
        floor = float(np.quantile(self.densities(span), 0.25))
        return floor if len(span) >= _BLOCKS and floor * len(span) >= _LEAST_FLOOR * _BLOCKS else 0

    def core(self, share: float) -> range:
        """The ticks that remain when `share` of the photons is taken from each end."""
        spare = share * self.totals[-1]
        first = np.searchsorted(self.totals, spare, "right") - 1
        last = np.searchsorted(self.totals, self.totals[-1] - spare) - 1
        return range(self.times[first], self.times[last] + 1)


def _half_height(profile: _Profile, core: range, ticks: range) -> range | None:
    """Each end lies where the photons beyond it fall furthest short of half the floor, and must be sharp."""
    if not (floor := profile.floor(core)):
        return None
    before = floor * (profile.times - ticks.start) - 2 * profile.totals[:-1]
    after = floor * (ticks.stop - 1 - profile.times) - 2 * (profile.totals[-1] - profile.totals[1:])
    middle = np.searchsorted(profile.times, (core.start + core.stop) / 2)
    before[middle + 1 :] = after[: max(middle - 1, 0)] = 0
    start = profile.times[before.argmax()] if before.max() > _LEAST_MISSING else ticks.start
    stop = profile.times[after.argmax()] + 1 if after.max() > _LEAST_MISSING else ticks.stop
    block = (stop - start) / _BLOCKS
    if block < 1:
        return None
    beyond = profile.between(start - 2 * block, start - block, start, stop, stop + block, stop + 2 * block)
    near, far = beyond[[1, 3]].max(), beyond[[0, 4]].max()
    return range(start, stop) if near <= _EDGE * floor * block and far <= 1 + _LEAK * floor * block else None


def _fully_open(profile: _Profile, live: range, ticks: range) -> range:
    """`live` without the ticks at each blind end in which the gate is only partly open."""
    floor, block = profile.floor(live), len(live) // _BLOCKS

    def ramp(end: int, inward: int) -> int:
        outside = abs(profile.between(end - inward * block, end)[0])
        reach = min(1 + 8 * outside / floor, block)  # twice what a straight ramp needs for that light beyond its middle
        steps = np.unique(np.linspace(0, reach, _RAMP_STEPS).round())
        expected = _OPEN * floor * steps[1:]
        missing = expected - abs(np.cumsum(profile.between(*end + inward * steps)))
        worst = missing.argmax()
        return int(steps[1 + worst]) if missing[worst] > _SHORTFALL * np.sqrt(expected[worst]) else 0

    early, late = live.start > ticks.start and ramp(live.start, 1), live.stop < ticks.stop and ramp(live.stop, -1)
    return range(live.start + early, live.stop - late)


def _abrupt(profile: _Profile, used: range, ticks: range) -> range:
    """Each end of `used` at which the light stops at once, and does not fade as a pulse does."""
    if not (floor := profile.floor(used)):
        return ticks
    width = max(1, len(used) // (4 * _BLOCKS))
    steps = width * np.arange(5)
    rims = np.stack([profile.between(*used.start + steps), profile.between(*used.stop - steps[::-1])[::-1]]) / width
    inside = np.minimum(np.sort(rims)[:, -2], floor)  # the brightest quarter of a block may hold a surface
    gaps = np.array([used.start - ticks.start, ticks.stop - used.stop])
    rim = rims[:, 0]
    early, late = (2 * rim >= inside) & (rim * width > _LEAST_FLOOR) & (rim * gaps > _LEAST_MISSING)
    return range(used.start if early else ticks.start, used.stop if late else ticks.stop)


def _level(profile: _Profile, live: range) -> bool:
    low, high = np.quantile(profile.densities(live), (0.1, 0.4))
    return bool(high <= _LEVEL * low and low * len(live) >= _LEAST_LEVEL * _BLOCKS)


def _ends(sample: Piece, live: range) -> list[NDArray]:
    """Each pixel's photons in the first and in the last two blocks."""
    width = 2 * len(live) // _BLOCKS
    ends = (live.start, live.start + width), (live.stop - width, live.stop)
    if isinstance(sample, Histograms):
        return [sample.counts[:, start:stop].sum(1, dtype=float) for start, stop in ends]
    pixels = sample.pixels - sample.pixels.min()
    return [np.bincount(pixels, (sample.times >= start) & (sample.times < stop)) for start, stop in ends]


def _shared(early: NDArray, late: NDArray) -> bool:
    """Whether light at both ends meets in the same pixels at least half as often as it would by chance."""
    meetings, chance = float(np.sum(early * late)), early.sum() * late.sum() / early.size
    return bool(2 * meetings > chance)
