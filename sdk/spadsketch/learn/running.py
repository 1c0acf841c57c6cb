"""What the sketches of samples share: one pass, merging, and a size that does not grow."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from .checks import table


class RunningSketch(ABC):
    """Sums over samples, taken about their running mean so that a large offset costs no precision.

    Attributes:
        count: The samples so far.
        mean: (dimension,) their mean.
        sums: What the sketch keeps of them.
    """

    def __init__(self, dimension: int, length: int, **settings: Any) -> None:
        self.count = 0
        self.mean = np.zeros(dimension)
        self.sums = np.zeros(length)
        self._settings = {"dimension": dimension} | settings

    @abstractmethod
    def _sums_of(self, samples: NDArray, origin: NDArray) -> NDArray[np.float64]:
        """The sums of `samples - origin`."""

    @abstractmethod
    def _moved(self, sums: NDArray, count: int, offset: NDArray) -> NDArray[np.float64]:
        """The sums of `count` centred samples after each has moved by `offset`."""

    def update(self, samples: ArrayLike) -> Self:
        """Add (count, dimension) samples."""
        rows = table(samples, "samples", self.mean.size)
        if len(rows):
            mean = np.einsum("ij->j", rows, dtype=float) / len(rows)
            with np.errstate(over="ignore", invalid="ignore"):
                sums = self._sums_of(rows, mean)
            if not np.isfinite(sums).all():
                raise InputError("The samples are so large that their powers overflow; divide them by a constant.")
            self._add(len(rows), mean, sums)
        return self

    def merge(self, other: Self) -> Self:
        """Add the samples of a sketch that has the same settings."""
        if type(other) is not type(self) or other._settings != self._settings:
            raise InputError(f"Only a {type(self).__name__} with the same settings can be merged: {self._settings}.")
        if other.count:
            self._add(other.count, other.mean, other.sums)
        return self

    @property
    def compression(self) -> float:
        """The numbers that went in over the numbers that are kept. Below 1, the sketch is larger than its data."""
        return self.count * self.mean.size / (self.sums.size + self.mean.size + 1)

    def averages(self) -> NDArray[np.float64]:
        """`sums` over `count`, for a solver."""
        if not self.count:
            raise InputError("The sketch is empty; call update with samples first.")
        if self.compression < 1:
            message = f"The sketch is {1 / self.compression:.3g} times as large as its {self.count} samples."
            warnings.warn(message, stacklevel=2)
        return self.sums / self.count

    def _add(self, count: int, mean: NDArray, sums: NDArray) -> None:
        joint = self.mean + (mean - self.mean) * (count / (self.count + count))
        self.sums = self._moved(self.sums, self.count, self.mean - joint) + self._moved(sums, count, mean - joint)
        self.count, self.mean = self.count + count, joint
