"""Each peer's best split of a budget into a number of values and their width."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..budgeting import EXPONENT_BITS
from ..scenes import Light, Trial
from .equidepth import equi_depth
from .linear import coarse_bins, gray_code, linear_spline

_SAMPLE = 1000  # pixels on which every width is tried
_BLOCK = 1 << 14  # pixels at once, which bounds the memory
_TRIM = 0.99  # the finalists are the best by all errors, and by those below this quantile, which vary less


def _filled(widths: Iterable[int], most: int) -> Callable[[int, int], dict[int, int]]:
    """As many values as fit, at each width."""
    return lambda room, bins: {min(room // bits, bins, most): bits for bits in widths}


def _each_length(room: int, bins: int) -> dict[int, int]:
    """A Gray code gains nothing from bits that are finer than the pulse, so it need not fill its budget."""
    return {size: min(room // size, 16) for size in range(2, min(bins.bit_length(), room + 1))}


@dataclass(frozen=True)
class Peer:
    depths: Callable[[Light, Trial, int, int], NDArray[np.float64]]
    exponent_bits: int
    settings: Callable[[int, int], dict[int, int]]  # from the bits for values, and the bins, to {values: their width}


PEERS = {
    "coarse binning": Peer(coarse_bins, EXPONENT_BITS, _filled((1, 2, 3, 4, 5, 6, 8, 10), 512)),
    "linear spline": Peer(linear_spline, EXPONENT_BITS, _filled((1, 2, 3, 4, 5, 6, 7, 8, 10), 512)),
    "Gray code": Peer(gray_code, EXPONENT_BITS, _each_length),
    "equi-depth": Peer(equi_depth, 0, _filled((5, 6, 7, 8, 9, 10, 11, 12, 14, 16), 64)),
}


@dataclass(frozen=True, eq=False)
class Tuned:
    values: int
    bits: int
    bits_per_pixel: float
    errors: NDArray[np.float64]


def tuned(name: str, trial: Trial, budget: float) -> Tuned | None:
    """The peer's setting of least RMSE within `budget` bits a pixel, count included. None if none fits."""
    peer, light = PEERS[name], trial.lit
    room = int((budget - light.bits_per_pixel(0)) / np.mean(light.counts > 0).clip(1e-9) + 1e-6) - peer.exponent_bits
    sizes, sample = peer.settings(room, trial.image.bins), Light(light.histograms[:_SAMPLE])

    def tried(size: int, light: Light) -> Tuned:
        blocks = (Light(light.histograms[first : first + _BLOCK]) for first in range(0, light.counts.size, _BLOCK))
        errors = trial.errors(np.concatenate([peer.depths(block, trial, size, sizes[size]) for block in blocks]))
        return Tuned(size, sizes[size], light.bits_per_pixel(peer.exponent_bits + size * sizes[size]), errors)

    first = [tried(size, sample) for size in sizes if size >= 2]
    if not first:
        return None
    finalists = dict.fromkeys(min(first, key=loss).values for loss in (_mean_square, _trimmed_mean_square))
    return min((tried(size, light) for size in finalists), key=_mean_square)


def _mean_square(setting: Tuned) -> float:
    return float(np.mean(setting.errors**2))


def _trimmed_mean_square(setting: Tuned) -> float:
    return float(np.mean(np.sort(setting.errors**2)[: int(_TRIM * setting.errors.size)]))
