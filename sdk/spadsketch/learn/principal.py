"""Compressive principal component analysis (Sheehan's thesis, 2.3.3)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from ..errors import InputError
from .checks import check_matrix_size, whole
from .running import RunningSketch

_CHUNK = 1 << 20  # projections at a time
_STARTS = 5
_MAX_MISFIT = 0.2  # as a share of what the projections vary by; a fit that far out has components some 10 degrees out


class CovarianceSketch(RunningSketch):
    """The samples' variance along `size` random directions, from which `pca` finds `components` principal ones.

    The default size is 6 * components * dimension.
    """

    def __init__(self, dimension: int, components: int, size: int | None = None, seed: int = 0) -> None:
        self.components = whole(components, "components", 1, whole(dimension, "dimension", 2) - 1)
        self.size = 6 * components * dimension if size is None else whole(size, "size", 1)
        check_matrix_size(self.size, dimension, "use a smaller size or fewer components")
        directions = np.random.default_rng(whole(seed, "seed", 0)).standard_normal((self.size, dimension))
        self.directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        super().__init__(dimension, self.size, size=self.size, seed=seed)

    def _sums_of(self, samples: NDArray, origin: NDArray) -> NDArray[np.float64]:
        sums, rows = np.zeros(self.size), max(_CHUNK // origin.size, origin.size)
        for start in range(0, len(samples), rows):
            piece = samples[start : start + rows] - origin
            if len(piece) > 2 * origin.size:  # then the way through the piece's own scatter matrix is shorter
                sums += np.einsum("ij,ij->i", self.directions @ (piece.T @ piece), self.directions)
            else:
                sums += np.square(self.directions @ piece.T).sum(1)
        return sums

    def _moved(self, sums: NDArray, count: int, offset: NDArray) -> NDArray[np.float64]:
        return sums + count * (self.directions @ offset) ** 2


def pca(sketch: CovarianceSketch) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (components, dimension) principal directions and the variance along each, the largest first.

    The covariance is taken to be of low rank, plus equal noise in every direction.

    Raises:
        InputError: The sketch is too small, or no such covariance fits it.
    """
    directions, rank, dimension = sketch.directions, sketch.components, sketch.mean.size
    unknowns = rank * dimension - rank * (rank - 1) // 2 + 1
    if sketch.size < 2 * unknowns:
        raise InputError(f"A size of {sketch.size} is too small for {rank} components; use {6 * rank * dimension}.")
    measured = sketch.averages()
    scale = measured.std()
    if scale <= 1e-9 * measured.mean():
        raise InputError("The samples vary alike in every direction, so they have no principal components.")

    def cost(flat: NDArray) -> tuple[float, NDArray]:
        """Noise adds the same to every projection, so the residual's mean does not count."""
        along = directions @ flat.reshape(dimension, rank)
        residual = np.square(along).sum(1) - measured / scale
        residual -= residual.mean()
        return np.mean(residual**2), (4 / sketch.size * directions.T @ (residual[:, None] * along)).ravel()

    rng = np.random.default_rng(0)
    for _ in range(_STARTS):
        start = rng.standard_normal(dimension * rank)
        found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-15, "gtol": 1e-11})
        misfit = np.sqrt(found.fun * sketch.size / (sketch.size - unknowns))
        if misfit < _MAX_MISFIT:
            break
    else:
        raise InputError(
            f"The solver did not converge on {rank} components (misfit {misfit:.0%}); ask for more, or add samples."
        )
    factor = found.x.reshape(dimension, rank) * np.sqrt(scale)
    axes, strengths, _ = np.linalg.svd(factor, full_matrices=False)
    noise = np.mean(measured - np.square(directions @ factor).sum(1))
    return axes.T, strengths**2 + noise
