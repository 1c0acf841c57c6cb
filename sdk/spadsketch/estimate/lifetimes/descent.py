"""The kernel behind `lifetimes`: weighted least squares, pixel by pixel.

A pixel's parameters are a position on the grid of lifetimes and a share of the photons, for each decay in turn.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ..._jit import inlined, kernel
from .decays import LEAST_BACKGROUND

_STEPS = 30
_SETTLED = 1e-3  # the fall in chi-squared at which a fit stops: a thirtieth of a standard deviation
_LEAST_SHARE = 1e-6


@inlined
def _factor(matrix: NDArray, size: int) -> None:
    """Cholesky's factor in the lower triangle, with one over its diagonal."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest * matrix[j, j] if j < i else 1 / math.sqrt(max(rest, 1e-14))


@inlined
def _whiten(factor: NDArray, size: int, rows: NDArray, count: int) -> None:
    """Solve with the factor for each of the first `count` rows, in place."""
    for i in range(size):
        for row in range(count):
            rest = rows[row, i]
            for k in range(i):
                rest -= factor[i, k] * rows[row, k]
            rows[row, i] = rest * factor[i, i]


@inlined
def _dot(rows: NDArray, a: int, b: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += rows[a, i] * rows[b, i]
    return total


@kernel
def _start(signal: NDArray, filters: NDArray, gram: NDArray, size: int, pulls: NDArray, fit: NDArray) -> None:
    """The best lifetime, or pair of lifetimes, on the grid, under the whole image's weights."""
    for g in range(len(filters)):
        pulls[g] = 0
        for i in range(signal.size):
            pulls[g] += filters[g, i] * signal[i]
    best = -math.inf
    for g in range(1, len(filters) - 1):
        share = min(max(pulls[g] / gram[g, g], _LEAST_SHARE), 1.0)
        if share * (2 * pulls[g] - share * gram[g, g]) > best:
            best = share * (2 * pulls[g] - share * gram[g, g])
            fit[0], fit[1], fit[2], fit[3] = g, share, len(filters) - 2, _LEAST_SHARE
    for g in range(1, len(filters) - 1 if size == 4 else 0, 2):
        for h in range(g + 3, len(filters) - 1):
            scale = 1 / (gram[g, g] * gram[h, h] - gram[g, h] ** 2)
            a = (pulls[g] * gram[h, h] - pulls[h] * gram[g, h]) * scale
            b = (pulls[h] * gram[g, g] - pulls[g] * gram[g, h]) * scale
            if a > 0 and b > 0 and a + b < 1.2 and a * pulls[g] + b * pulls[h] > best:
                best = a * pulls[g] + b * pulls[h]
                fit[0], fit[1], fit[2], fit[3] = g, a / max(a + b, 1.0), h, b / max(a + b, 1.0)


@kernel
def _weigh(fit: NDArray, size: int, means: NDArray, seconds: NDArray, count: float, step: float, out: NDArray) -> None:
    """The factor of the covariance that `fit` predicts for a sketch of `count` photons."""
    g, h, last = int(fit[0] + 0.5), int(fit[size - 2] + 0.5), len(means) - 1
    a, b = fit[1], fit[3] if size == 4 else 0.0
    scale = min(1.0, (1 - LEAST_BACKGROUND - 1 / (count + 1)) / (a + b))
    a, b, c = a * scale, b * scale, 1 - (a + b) * scale
    for i in range(len(out)):
        mean = a * means[g, i] + b * means[h, i] + c * means[last, i]
        for j in range(i + 1):
            second = a * seconds[g, i, j] + b * seconds[h, i, j] + c * seconds[last, i, j]
            out[i, j] = (second - mean * (a * means[g, j] + b * means[h, j] + c * means[last, j])) / count
        out[i, i] += step**2 / 12 + 1e-9 / count
    _factor(out, len(out))


@kernel
def _linearise(signal: NDArray, fit: NDArray, size: int, means: NDArray, factor: NDArray, rows: NDArray) -> float:
    """Fill `rows` with the whitened residual and its slope along each parameter, and return chi-squared."""
    last = len(means) - 1
    for i in range(signal.size):
        rows[0, i] = signal[i]
    for k in range(0, size, 2):
        g = min(int(fit[k]), last - 3)
        t, share = fit[k] - g, fit[k + 1]
        for i in range(signal.size):  # Catmull and Rom's cubic through four lifetimes of the grid
            p0, p1, p2, p3 = means[g - 1, i], means[g, i], means[g + 1, i], means[g + 2, i]
            c1, c2, c3 = (p2 - p0) / 2, p0 - 2.5 * p1 + 2 * p2 - p3 / 2, (p3 - p0) / 2 + 1.5 * (p1 - p2)
            rows[k + 1, i] = share * (c1 + t * (2 * c2 + 3 * t * c3))
            rows[k + 2, i] = p1 + t * (c1 + t * (c2 + t * c3)) - means[last, i]
            rows[0, i] -= share * rows[k + 2, i]
    _whiten(factor, signal.size, rows, size + 1)
    return _dot(rows, 0, 0, signal.size)


@kernel
def _descend(
    signal: NDArray, fit: NDArray, size: int, means: NDArray, factor: NDArray, rows: NDArray, std: NDArray
) -> float:
    """Levenberg and Marquardt's steps, with shares that sum to at most 1. Sets `std`, and returns chi-squared."""
    normal, solved, trial = np.empty((size, size)), np.empty((size + 2, size)), np.empty(size)
    cost, damping, settled = _linearise(signal, fit, size, means, factor, rows), 1e-4, False
    for iteration in range(_STEPS + 1):
        settled |= iteration == _STEPS
        for i in range(size):  # the gradient, the direction of the shares' sum, and the identity
            solved[0, i], solved[1, i] = _dot(rows, 0, i + 1, signal.size), i % 2
            for j in range(size):
                normal[i, j], solved[j + 2, i] = _dot(rows, i + 1, j + 1, signal.size), i == j
            normal[i, i] *= 1 if settled else 1 + damping
        _factor(normal, size)
        _whiten(normal, size, solved, size + 2)
        if settled:
            break
        excess = _dot(solved, 0, 1, size) + fit[1] + (fit[3] if size == 4 else 0.0) - 1
        multiplier = max(excess, 0.0) / _dot(solved, 1, 1, size)
        for i in range(size):
            value = fit[i] + _dot(solved, 0, i + 2, size) - multiplier * _dot(solved, 1, i + 2, size)
            trial[i] = min(max(value, _LEAST_SHARE), 1.0) if i % 2 else min(max(value, 1.0), len(means) - 3.0)
        new = _linearise(signal, trial, size, means, factor, rows)
        settled = abs(cost - new) < _SETTLED
        if new < cost:
            cost, damping = new, damping / 10
            for i in range(size):
                fit[i] = trial[i]
        else:
            damping = max(10 * damping, 1e-2)
            _linearise(signal, fit, size, means, factor, rows)
    for i in range(size):
        std[i] = math.sqrt(_dot(solved, i + 2, i + 2, size))
    return cost


@kernel
def fit_pixels(
    start: int,
    stop: int,
    sketches: NDArray,
    counts: NDArray,
    steps: NDArray,
    means: NDArray,
    seconds: NDArray,
    filters: NDArray,
    gram: NDArray,
    threshold: float,
    out: NDArray,
) -> None:
    """Write each decay's position on the grid, its standard deviation and its photons to `out[:, pixel]`.

    `means` and `seconds` are a photon's moments for each lifetime and then the background. `filters` correlate a sketch
    with each lifetime under the whole image's weights, and `gram` holds their answers to one another.
    """
    length = sketches.shape[1]
    signal, factor, rows, pulls = (
        np.empty(length),
        np.empty((length, length)),
        np.empty((5, length)),
        np.empty(len(gram)),
    )
    fit, std, pair, pair_std = np.empty(4), np.empty(4), np.empty(4), np.empty(4)
    for pixel in range(start, stop):
        count, step, size = float(counts[pixel]), np.float64(steps[pixel]), np.int64(2)
        if count == 0:
            continue
        for i in range(length):
            signal[i] = sketches[pixel, i] - means[-1, i]
        _start(signal, filters, gram, size, pulls, fit)
        for _ in range(2):  # the second time with the pixel's own weights
            _weigh(fit, size, means, seconds, count, step, factor)
            cost = _descend(signal, fit, size, means, factor, rows, std)
        if out.shape[2] == 2:
            _start(signal, filters, gram, 2 * size, pulls, pair)
            if cost - _descend(signal, pair, 2 * size, means, factor, rows, pair_std) > threshold:
                fit, std, pair, pair_std, size = pair, pair_std, fit, std, 2 * size
                _weigh(fit, size, means, seconds, count, step, factor)
                _descend(signal, fit, size, means, factor, rows, std)
        for k in range(0, size, 2):
            place = np.int64(size == 4 and (fit[0] > fit[2]) == (k == 0))
            out[0, pixel, place], out[1, pixel, place], out[2, pixel, place] = fit[k], std[k], fit[k + 1] * count
