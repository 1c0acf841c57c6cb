"""The levels that background alone exceeds with a given chance, for every photon count.

A table holds 16 levels for each doubling of the count, so counts up to 32 have their own.
"""

from __future__ import annotations

import math
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from .._jit import inlined
from ..errors import InputError
from .filters import matched_filters
from .lanes import WIDTH, Lanes, Rows, floats
from .model import Model
from .noise import LEAST_VARIANCE, Noise

_SHIFT, _ONE = 19, 127 << 4  # a float32's exponent and top four bits are the index; `_ONE` is that of 1.0
COUNTS = ((_ONE + np.arange(512, dtype=np.int32)) << _SHIFT).view(np.float32).astype(float)
NO_TEST = np.full(COUNTS.size, -np.inf, np.float32)

FEWEST = 3  # photons that a test needs: one looks like any other, and two share a bin too often

_NODES = np.concatenate(
    [np.arange(FEWEST, 12), 12 * 1.4 ** np.arange(12), 4.0 ** np.arange(5, 17)]
)  # levels are computed
_RESOLVED = 0.995  # closer than this to the statistic's largest value, rounding would decide


def check_pfa(pfa: float) -> float:
    if not (isinstance(pfa, Real) and 1e-15 <= float(pfa) < 1):
        raise InputError(f"pfa is the chance of a false alarm in a pixel, from 1e-15 to below 1, not {pfa}.")
    return float(pfa)


@inlined
def level_at(table: NDArray[np.float32], count: float) -> np.float32:
    """A table's level for `count` photons."""
    return table[min(max((np.float32(count).view(np.int32) >> _SHIFT) - _ONE, 0), table.size - 1)]


@inlined
def levels_at(table: NDArray[np.float32], count: Lanes, spare: Rows) -> Lanes:
    spare[0] = count
    values = floats(spare)
    for lane in range(WIDTH):
        values[0, lane] = level_at(table, values[0, lane])
    return spare[0]


@inlined
def passes(score: Lanes, table: NDArray[np.float32], count: Lanes, spare: Rows) -> Lanes:
    """Whether a pixel is worth a fit: it passes the test, or has too few photons to take it."""
    return (count > 0) & ((count < FEWEST) | (score > levels_at(table, count, spare)))


def _table(levels: NDArray[np.float64]) -> NDArray[np.float32]:
    """From the levels at `_NODES`, which are infinite where no outcome is rare enough."""
    known = np.isfinite(levels)
    table = np.interp(-(COUNTS**-0.5), -(_NODES[known] ** -0.5), levels[known], left=np.inf)
    return table.astype(np.float32)


@lru_cache(maxsize=32)
def peak_levels(model: Model, pfa: float) -> NDArray[np.float32]:
    """Levels for the highest output of the matched filters, in standard deviations.

    Rice's formula counts how often the output crosses a level. Its Gaussian tail fires many times too often at few
    photons, so the tail is a saddle-point one: each photon's law is tilted until the level is its mean.
    """
    means, rates, crossings = _saddle_points(model)
    levels = np.full(_NODES.size, np.inf)
    for node, count in enumerate(_NODES):
        expected = np.log(np.sum(crossings * np.exp(-np.minimum(count * rates, 200)), 0))
        falling = np.minimum.accumulate(expected)
        levels[node] = np.interp(-math.log(-math.log1p(-pfa)), -falling, count * means**2, right=np.inf)
    return _table(np.sqrt(levels))


@lru_cache(maxsize=8)
def _saddle_points(model: Model) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """N photons cross the mean output `means[k]` near place p `crossings[p, k] * exp(-N * rates[p, k])` times."""
    cells = 7 if model.ideal else 127  # primes, so that places fall differently between bins
    _, filters, slopes = matched_filters(model, cells)
    spread = np.sqrt(np.sum(filters @ model.noise.covariance * filters, 1, keepdims=True))
    filters, slopes = filters / spread, slopes / spread
    slopes -= filters * np.sum(filters @ model.noise.covariance * slopes, 1, keepdims=True)  # of the scaled output
    tilts = np.concatenate([np.geomspace(1e-6, 0.02, 24, endpoint=False), np.geomspace(0.02, 300, 120)])
    places = [_tilted(model.noise, *place, tilts) for place in zip(filters, slopes, strict=True)]
    means = max((place[0] for place in places), key=lambda tilted: tilted[-1])
    rates = [np.interp(means, mean, rate / mean**2, right=np.inf) * means**2 for mean, rate, _ in places]
    crossings = [np.interp(means, mean, speed) / (2 * np.pi * cells) for mean, _, speed in places]
    return means, np.array(rates), np.array(crossings)


def _tilted(noise: Noise, weights: NDArray, slope_weights: NDArray, tilts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """For each tilt: a photon's mean output, the large-deviation rate, and the slope's spread over the output's."""
    lit = noise.background > 0
    output, slope, share = (noise.terms @ weights)[lit], (noise.terms @ slope_weights)[lit], noise.background[lit]
    top = output.max()
    group = (64 * np.sqrt((top - output) / np.ptp(output))).astype(int)  # finest at the top, where the tail is decided
    mass, *sums = (np.bincount(group, share * values) for values in (1, output, slope, slope**2))
    output, slope, square = (total[mass > 0] / mass[mass > 0] for total in sums)
    law = mass[mass > 0] * np.exp(np.outer(tilts, output - top))
    cumulant = np.log(law.sum(1)) + tilts * top
    law /= law.sum(1, keepdims=True)
    mean = law @ output
    variance = np.sum(law * (output - mean[:, None]) ** 2, 1) + 1e-12
    shared = np.sum(law * (output - mean[:, None]) * slope, 1)
    speed = np.sqrt(np.maximum(law @ square - (law @ slope) ** 2 - shared**2 / variance, 1e-12) / variance)
    rate = np.where(tilts < 1e-3, mean**2 / (2 * variance), tilts * mean - cumulant)  # the difference cancels
    usable = mean < _RESOLVED * top
    return mean[usable], rate[usable], speed[usable]


@lru_cache(maxsize=8)
def whitening(noise: Noise) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(d, n) the background's principal directions, and a photon's variance along each."""
    variances, directions = np.linalg.eigh(noise.covariance)
    kept = variances >= min(LEAST_VARIANCE, variances.max())
    return directions.T[kept], variances[kept].clip(1e-12)


@lru_cache(maxsize=32)
def energy_levels(noise: Noise, pfa: float) -> NDArray[np.float32]:
    """Levels for the root of N times the whitened sketch's energy: a chi-squared law with its first three moments."""
    from scipy.special import chdtri  # a fifth of a second that the peak test need not wait

    size, (own, own_cubed, mixed, chained, crossed) = len(whitening(noise)[1]), _energy_moments(noise)
    n = _NODES
    variance = (own + 2 * size * (n - 1)) / n
    third = (own_cubed + (n - 1) * (6 * mixed + 12 * chained + 4 * crossed + 8 * size * (n - 2))) / n**2
    freedom = 8 * variance**3 / np.maximum(third, 1e-3) ** 2
    return _table(np.sqrt(size + (chdtri(freedom, pfa) - freedom) * np.sqrt(variance / (2 * freedom))))


@lru_cache(maxsize=8)
def _energy_moments(noise: Noise) -> tuple[float, ...]:
    """With z, z' two whitened photons and e = z.z - d: the means of e^2, e^3, e e' z.z', e (z.z')^2 and (z.z')^3."""
    directions, variances = whitening(noise)
    z = noise.terms @ (directions.T / np.sqrt(variances))
    share, excess = noise.background, np.sum(z**2, 1) - variances.size
    step = max(1, len(z) // 1024)  # the last mean needs every pair of bins, and a sample of one side is enough
    some = np.searchsorted(np.cumsum(share), (np.arange(64) + 0.5) / 64) if step > 1 else np.arange(len(z))
    products = z[some] @ z.T
    crossed = np.average((products * products * products) @ share, weights=None if step > 1 else share)
    mixed = np.sum(((share * excess) @ z) ** 2)
    return share @ excess**2, share @ excess**3, mixed, share @ excess**2, crossed
