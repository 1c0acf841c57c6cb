"""Exponential decays after a pulse, as a frame's sketch sees them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

from ...config import Config
from ...irf import IRF
from ...sketch.basis import basis, flat_background
from ..model import fourier_sums

_SHORTEST = 0.25  # bins
_LONGEST = 2.0  # periods; a longer decay is nearly flat, like the background
_GRID = 64  # lifetimes between those two, evenly spaced in their logarithm
_STARTS = 24  # pulse times tried before the image's peak
_EARLY = 2.0  # a pulse that is later by a tenth of the resolution must lower chi-squared by 3
LEAST_BACKGROUND = 2e-3  # the share that the weights assume: without background the covariance is nearly singular


class Decays:
    """The photons' distribution over the bins for a grid of lifetimes, and for the background in the last row.

    A decay wraps round the period, which may be fractional, and is cut off where the gate is blind.
    """

    def __init__(self, config: Config, background: NDArray | None) -> None:
        self.lifetimes = np.geomspace(_SHORTEST, _LONGEST * config.period, _GRID)
        self.terms = basis(config).effective.view(np.float64)
        self._config, self._live = config, flat_background(config)
        self._background = self._live if background is None else background
        # Fourier's series of a decay, far enough past the sketch's harmonics to draw its edge against the gate's.
        count = min(int(config.period - 1) // 2, max(256, 8 * max(config.harmonics))) + 1
        self._omega = 2 * np.pi * np.arange(count) / config.period

    def densities(self, irf: IRF, excitation: float) -> NDArray[np.float64]:
        """(lifetimes + 1, bins), each summing to 1."""
        pulse = irf.spectrum(self._omega) * np.exp(1j * self._omega * excitation)
        series = pulse / (1 - 1j * np.outer(self.lifetimes, self._omega))
        decays = (2 * fourier_sums(series, self._config.period, self._config.bins).real - 1) * self._live
        totals = np.maximum(decays.sum(1, keepdims=True), 1e-6 * self._live.max())  # the gate may miss a short decay
        return np.vstack([decays / totals, self._background])

    def second_moments(self, density: NDArray) -> NDArray[np.float64]:
        """(2m, 2m) the mean outer product of a photon's terms."""
        return self.terms.T * np.maximum(density, 0) @ self.terms

    def whitener(self, density: NDArray) -> NDArray[np.float64]:
        """The matrix that gives the terms of one photon from `density` unit covariance."""
        density = np.maximum(density, 0) + LEAST_BACKGROUND * self._live
        density /= density.sum()
        mean = density @ self.terms
        variances, axes = np.linalg.eigh(self.second_moments(density) - np.outer(mean, mean))
        return (axes / np.sqrt(np.maximum(variances, 1e-9))).T

    def fit_image(
        self, sketch: NDArray, photons: int, irf: IRF | None, excitation: float | None
    ) -> tuple[IRF, float, NDArray[np.float64]]:
        """The pulse, its time and the shares of the `densities` that explain a whole image's (2m,) sketch.

        A Gaussian pulse is fitted where `irf` is None, and its time where `excitation` is None.
        """
        period = self._config.period
        resolution = period / (2 * max(self._config.harmonics))
        whitener = np.eye(sketch.size)

        def pulse(guess: NDArray) -> tuple[IRF, float]:
            return irf or IRF.gaussian(np.exp(guess[1])), guess[0] if excitation is None else excitation

        def mixture(guess: NDArray) -> tuple[NDArray, NDArray]:
            densities = self.densities(*pulse(guess))
            misfits = whitener @ (densities @ self.terms - sketch).T
            shares, _ = nnls(np.vstack([misfits, np.ones(len(densities))]), np.eye(sketch.size + 1)[-1], maxiter=9999)
            return shares / shares.sum(), densities

        def residual(guess: NDArray) -> NDArray:
            """A later, wider pulse with some very short decay looks the same, so the last term prefers an early one."""
            lateness = _EARLY * (4 + (guess[0] - peak) / resolution) / np.sqrt(photons + 1)
            return np.append(whitener @ (np.dot(*mixture(guess)) @ self.terms - sketch), lateness)

        peak = np.argmax(self.terms @ sketch)
        guess = np.array([peak, np.log(resolution / 4)])
        if irf is None or excitation is None:
            earlier = np.outer(np.linspace(0, 2 * resolution + (irf.sigma if irf else 0), _STARTS), [1, 0])
            guess = min(guess - earlier, key=lambda guess: np.linalg.norm(residual(guess)))
            bounds = ([-np.inf, np.log(resolution / 100)], [np.inf, np.log(period)])
            for _ in range(2):
                guess = least_squares(
                    residual, guess, bounds=bounds, x_scale=[resolution, 1], max_nfev=60, gtol=None, ftol=1e-5
                ).x
                whitener = self.whitener(np.dot(*mixture(guess)))
        found, time = pulse(guess)
        return found, float(time % period), mixture(guess)[0]
