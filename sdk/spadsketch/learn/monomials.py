"""The monomials of a few variables, and what can be done with their means."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

_CHUNK = 1 << 17  # monomial values at a time; they stay in the second-level cache


class Monomials:
    """All monomials up to `degree`, lowest degree first. A vector of *moments* holds the sum or mean of each.

    Attributes:
        factors: (count, degree). Each monomial's variables in rising order, counted from 1; 0 stands for the factor 1.
        top: The monomials of full degree.
    """

    def __init__(self, variables: int, degree: int) -> None:
        self.variables, self.degree = variables, degree
        self.factors = np.array(list(combinations_with_replacement(range(variables + 1), degree)))
        self.top = slice(int(np.count_nonzero(self.factors[:, 0] == 0)), None)
        self._digits = (variables + 1) ** np.arange(degree, dtype=np.int64)[::-1]
        self._keys = self.factors @ self._digits
        self._without = self.index(self.factors[:, None, :] * (1 - np.eye(degree, dtype=int)))

    def __len__(self) -> int:
        return len(self.factors)

    def index(self, factors: NDArray) -> NDArray[np.intp]:
        """Where the monomials with these (..., at most degree) factors, in any order, stand."""
        return np.searchsorted(self._keys, np.sort(factors) @ self._digits[-factors.shape[-1] :])

    def tensor(self, order: int) -> NDArray[np.intp]:
        """(variables,) * order. Where the product of each choice of `order` variables stands."""
        return self.index(np.moveaxis(np.indices((self.variables,) * order), 0, -1) + 1)

    def sums(self, samples: NDArray, origin: NDArray) -> NDArray[np.float64]:
        """The moments of (count, variables) samples about `origin`, from products of monomials of half the degree."""
        half = monomials(self.variables, self.degree // 2)
        steps = list(zip(half._without[:, -1].tolist(), half.factors[:, -1].tolist(), strict=True))
        width = max(_CHUNK // len(half), 512)
        products, buffer = np.zeros((len(half), len(half))), np.ones((len(half), min(width, len(samples))))
        for start in range(0, len(samples), width):
            piece = samples[start : start + width]
            values = buffer[:, : len(piece)]
            np.subtract(piece.T, origin[:, None], out=values[1 : self.variables + 1])
            for row in range(self.variables + 1, len(half)):
                lower, variable = steps[row]
                np.multiply(values[lower], values[variable], out=values[row])
            products += values @ values.T
        return products[half.index(self.factors[:, : half.degree]), half.index(self.factors[:, half.degree :])]

    def derivative(self, moments: NDArray, direction: NDArray) -> NDArray[np.float64]:
        """How fast the moments change when every sample moves along `direction`."""
        return (np.append(0.0, direction)[self.factors] * moments[self._without]).sum(1)

    def moved(self, moments: NDArray, offset: NDArray) -> NDArray[np.float64]:
        """The moments of the samples plus `offset`."""
        return self._exponential(lambda term: self.derivative(term, offset), moments, self.degree)

    def blurred(self, moments: NDArray, variance: float) -> NDArray[np.float64]:
        """The moments of the samples plus Gaussian noise. A negative `variance` takes such noise away."""

        def diffusion(term: NDArray) -> NDArray:
            curvatures = [self.derivative(self.derivative(term, axis), axis) for axis in np.eye(self.variables)]
            return variance / 2 * np.sum(curvatures, 0)

        return self._exponential(diffusion, moments, self.degree // 2)

    def times(self, polynomial: NDArray, linear: NDArray) -> NDArray[np.float64]:
        """The coefficients of a polynomial below full degree times `linear[0] + linear[1:] @ x`."""
        new = np.diff(self.factors, prepend=-1) > 0  # a factor that repeats gives the same term again
        return (new * linear[self.factors] * polynomial[self._without]).sum(1)

    def gradients(self) -> NDArray[np.float64]:
        """(variables, count, count) matrices that take a polynomial's coefficients to each partial derivative's."""
        matrices = np.zeros((self.variables + 1, len(self), len(self)))
        np.add.at(matrices, (self.factors, self._without, np.arange(len(self))[:, None]), 1)
        return matrices[1:]

    @staticmethod
    def _exponential(operator: Callable[[NDArray], NDArray], moments: NDArray, terms: int) -> NDArray[np.float64]:
        """Taylor's series, which ends because `operator` lowers the degree."""
        total = term = moments
        for order in range(1, terms + 1):
            term = operator(term) / order
            total = total + term
        return total


monomials = lru_cache(maxsize=16)(Monomials)
