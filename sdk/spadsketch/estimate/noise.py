"""What a sketch looks like with no surface in it: the background, through the table and words in use."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from .._jit import inlined
from ..config import Config
from ..errors import InputError
from ..frame import Frame
from ..sketch.basis import basis, flat_background
from .lanes import WIDTH, Lanes, Rows, counting, fetch, look_up, prefetch

# Flat background gives each part a variance of 1/2. Where blind bins leave a direction far less, it holds rounding.
LEAST_VARIANCE = 0.005


@dataclass(frozen=True)
class Noise:
    """A sketch is handled as n = 2m real *parts*: the real and imaginary part of each harmonic in turn."""

    config: Config
    shape: bytes | None = field(repr=False)  # the calibrated background, in a form that can key a cache

    @cached_property
    def background(self) -> NDArray[np.float64]:
        """(bins,) the share of the background in each bin."""
        shares = flat_background(self.config) if self.shape is None else np.frombuffer(self.shape)
        if np.count_nonzero(shares) < 3:
            raise InputError("Background must reach at least 3 bins; widen the live range, or calibrate for longer.")
        return shares / shares.sum()

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        """(n,) the sketch of background alone."""
        return np.einsum("x,xi->i", self.background, basis(self.config).effective.view(np.float64))

    @cached_property
    def terms(self) -> NDArray[np.float64]:
        """(bins, n) what a photon adds to the sketch, less `mean`."""
        return basis(self.config).effective.view(np.float64) - self.mean

    @cached_property
    def covariance(self) -> NDArray[np.float64]:
        """(n, n) of one background photon."""
        return np.einsum("xi,xj->ij", self.terms * self.background[:, None], self.terms)  # BLAS would wake its threads

    @cached_property
    def centring(self) -> NDArray[np.float32]:
        """(3, n) for `load`: `mean`; the quantiser's bias, in steps; and its variance, in square steps."""
        gain = basis(self.config).gain
        bias = -(0.5 + 0.5j) * gain / abs(gain) * (self.config.rounding == "truncate")
        variance = np.full(self.mean.size, 1 / 6 if self.config.rounding == "dither" else 1 / 12)
        return np.array([self.mean, bias.view(np.float64), variance], np.float32)


def noise_of(config: Config, background: NDArray[np.float64] | None = None) -> Noise:
    """The same object for the same arguments, so that its tables are computed once."""
    return _shared(config, None if background is None else np.asarray(background, np.float64).tobytes())


_shared = lru_cache(maxsize=8)(Noise)


def pixels_of(frame: Frame) -> tuple[NDArray[np.float32], NDArray[np.uint32], NDArray[np.bool_], NDArray[np.float32]]:
    """A frame's (pixels, n) parts, and its flat counts, `received` and steps, for `load`."""
    parts = frame.sketch.view(np.float32).reshape(frame.counts.size, -1)
    return parts, frame.counts.ravel(), frame.received.ravel(), frame.step.ravel()


@inlined
def load(first: int, stop: int, pixels: tuple, centring: NDArray[np.float32], y: Rows) -> tuple[Lanes, Lanes]:
    """Put a block's sketches in `y`, less the background's and the quantiser's bias. `y` needs two spare rows.

    Returns the photons, which are 0 in a lost pixel, and the variance that the quantiser adds to each part.
    """
    parts, counts, received, steps = pixels
    size = parts.shape[1]
    look_up(parts[first:stop], counting(0), y)
    prefetch(parts, first + WIDTH)
    spare = y[size:]
    count = fetch(counts, spare, first, stop) * fetch(received, spare, first, stop)
    step = fetch(steps, spare, first, stop)
    for k in range(size):
        y[k] -= centring[0, k] + centring[1, k] * step
    return count, centring[2, 0] * step * step
