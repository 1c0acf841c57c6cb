"""The impulse response: how the photons of one surface spread in time."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError


@dataclass(frozen=True, eq=False)
class IRF:
    """A pulse shape: `weights` at whole bins from `start`, blurred by a Gaussian of `sigma` bins. Time 0 marks depth.

    Build one with `gaussian` or `from_histogram`.
    """

    weights: NDArray[np.float64]
    start: int = 0
    sigma: float = 0.0

    @classmethod
    def gaussian(cls, sigma: float) -> IRF:
        """A Gaussian pulse whose standard deviation is `sigma` bins."""
        if not 0 < sigma < math.inf:
            raise InputError(f"The pulse's sigma must be a positive number of bins, not {sigma}.")
        return cls(np.ones(1), 0, float(sigma))

    @classmethod
    def from_histogram(cls, counts: ArrayLike) -> IRF:
        """A measured pulse, in the frame's bins. Its highest bin marks depth zero."""
        weights = np.squeeze(np.asarray(counts, float))
        if weights.ndim != 1 or not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
            raise InputError("An IRF must be one histogram of finite counts, none negative and not all zero.")
        return cls(weights / weights.sum(), -int(weights.argmax()))

    def spectrum(self, frequencies: ArrayLike) -> NDArray[np.complex128]:
        """The mean of exp(i w t) over the pulse, at `frequencies` w in radians a bin."""
        omega = np.asarray(frequencies, float)
        phases = np.exp(1j * omega[..., None] * (self.start + np.arange(self.weights.size)))
        return (phases * self.weights).sum(-1) * np.exp(-0.5 * (omega * self.sigma) ** 2)
