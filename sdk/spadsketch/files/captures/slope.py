"""A background that falls through the gate.

A detector that times only the first photon of each laser pulse is still free at time t with a chance of exp(-rate t).
Taken for flat, such a background would be a wide surface near the start of every pixel.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...photons import Histograms
from .axis import TimeAxis
from .source import Piece

_BLOCKS = 32
_LEAST_PHOTONS = 16  # in each block, for its logarithm to have a Gaussian error
_STANDS_OUT = 3  # standard deviations above the floor at which a block holds a faint surface
_BRIGHT = 4  # the same for the block of one pixel
_GROUPS = 2048  # the most runs of pixels into which time stamps are counted
_ROUNDS = 12  # each takes what is left of a bright surface to a fraction
_SURE = 6  # those by which the floor must slope, and by which no block may lie under it
_TOLERANCE = 0.01  # of the floor: bins are never quite equally wide


def sloping_floor(sample: Piece, axis: TimeAxis) -> NDArray[np.float64] | None:
    """(bins,) the background's share in each bin; None unless one slope is the floor of half the live bins or more."""
    live, time = axis.live_bins, np.arange(axis.bins)
    lit = np.clip(axis.period / axis.bin_size - time, 0, 1) * (time >= live.start) * (time < live.stop)
    if len(live) < 2 * _BLOCKS:
        return None
    starts = np.linspace(live.start, live.stop, _BLOCKS, endpoint=False).astype(int)
    photons = _without_surfaces(_by_blocks(sample, starts))
    widths, moments = np.add.reduceat([lit, lit * time], starts, 1)
    if photons.min() < _LEAST_PHOTONS:
        return None

    middles, levels, on_floor = moments / widths, np.log(photons / widths), np.ones(_BLOCKS, bool)
    errors = np.sqrt(1 / photons + _TOLERANCE**2)
    while on_floor.sum() >= _BLOCKS / 2:
        line, covariance = np.polyfit(middles[on_floor], levels[on_floor], 1, cov=True)
        scores = (levels - np.polyval(line, middles)) / errors
        if scores[on_floor].max() > _STANDS_OUT:
            on_floor[np.where(on_floor, scores, 0).argmax()] = False
        elif scores.min() < -_SURE or line[0] ** 2 < _SURE**2 * covariance[0, 0]:
            return None
        else:
            shape = np.exp(line[0] * (time - live.start).clip(0, len(live))) * lit
            return shape / shape.sum()
    return None


def _by_blocks(sample: Piece, starts: NDArray[np.int64]) -> NDArray[np.float64]:
    """(pixels, blocks) photons."""
    if isinstance(sample, Histograms):
        return np.add.reduceat(sample.counts, starts, 1, float)
    groups = sample.pixels // (1 + sample.pixels.max(initial=0) // _GROUPS)
    cells = groups * _BLOCKS + np.searchsorted(starts, sample.times, "right") - 1
    return np.bincount(cells, minlength=_GROUPS * _BLOCKS).reshape(-1, _BLOCKS).astype(float)


def _without_surfaces(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each block's photons, had no pixel a bright surface there. A deep scene would else hide the whole floor."""
    expected = counts
    for _ in range(_ROUNDS):
        expected = np.outer(expected.sum(1), expected.sum(0)) / max(expected.sum(), 1)
        expected = np.where(counts > expected + _BRIGHT * np.sqrt(expected + 1), expected, counts)
    return expected.sum(0)
