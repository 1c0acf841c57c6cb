"""Cramer-Rao bounds: the least spread that an unbiased estimator can have."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..calibration import Calibration
from ..config import Config, harmonic_numbers
from ..errors import InputError
from ..irf import IRF
from .model import calibration_of, check_surfaces, photon_covariance

_LEAST_BACKGROUND = 1e-9  # share of the photons; with none at all the covariance is singular


@dataclass(frozen=True, eq=False)
class Bound:
    """Standard deviations, one for each surface in the order given; infinite where the data cannot tell.

    Attributes:
        depth_std: In bins.
        photons_std: Of the surface's signal photons, given the pixel's count.
    """

    depth_std: NDArray[np.float64]
    photons_std: NDArray[np.float64]


def cramer_rao(
    irf: IRF | Calibration,
    *,
    bins: int,
    photons: float,
    sbr: float,
    harmonics: int | Iterable[int] | None = None,
    depths: ArrayLike | None = None,
    reflectivity: ArrayLike = 1,
) -> Bound:
    """The bound for one pixel over flat background.

    Args:
        photons: Signal and background photons.
        sbr: Signal photons over background photons; `inf` for no background.
        harmonics: Of an unrounded sketch, where 10 means 1..10. None is the whole histogram.
        depths: Of the surfaces, in bins. One surface has the same bound anywhere.
        reflectivity: The surfaces' relative brightness.
    """
    pulse = calibration_of(irf).irf
    config = Config(rows=1, cols=1, bins=bins, harmonics=harmonic_numbers(1 if harmonics is None else harmonics))
    times = np.atleast_1d(np.asarray(0 if depths is None else depths, float))
    shares = np.atleast_1d(np.asarray(reflectivity, float))
    if times.ndim != 1 or shares.shape not in ((1,), times.shape) or not np.isfinite(times + shares).all():
        raise InputError("Give one finite depth for each surface, and one reflectivity for each or for all.")
    if shares.min() <= 0:
        raise InputError(f"Reflectivities must be positive, but one is {shares.min():g}.")
    shares = np.broadcast_to(shares, times.shape)
    shares = shares * signal_share(photons, sbr) / shares.sum()
    if harmonics is None:
        information = _histogram_information(pulse, config.bins, times, shares)
    else:
        check_surfaces(times.size, len(config.harmonics), most=len(config.harmonics) + times.size)
        information = sketch_information(pulse, 2 * np.pi * np.array(config.harmonics) / bins, times, shares)
    depth, share = np.sqrt(_variances(information) / photons).reshape(2, -1)
    return Bound(depth, share * photons)


def signal_share(photons: float, sbr: float) -> float:
    """The share of the photons that is signal. Refuses a light level that makes no sense."""
    if not (isinstance(photons, Real) and isinstance(sbr, Real) and 0 < float(photons) < math.inf and float(sbr) > 0):
        raise InputError(f"photons and sbr must be positive numbers, not {photons} and {sbr}.")
    return 1 - max(1 / (1 + sbr), _LEAST_BACKGROUND)


def sketch_information(irf: IRF, omega: NDArray, times: NDArray, shares: NDArray) -> NDArray[np.float64]:
    """One photon's Fisher information on (depths, shares), in a sketch at frequencies `omega`."""

    def atoms(frequencies: NDArray) -> NDArray[np.complex128]:
        return irf.spectrum(frequencies) * np.exp(1j * np.multiply.outer(times, frequencies))

    plus, minus = (np.tensordot(shares, atoms(omega[:, None] + sign * omega), 1) for sign in (1, -1))
    np.fill_diagonal(minus, 1)  # flat background shows only at frequency 0
    jacobian = np.concatenate([1j * omega * shares[:, None] * atoms(omega), atoms(omega)]).view(np.float64)
    return jacobian @ np.linalg.solve(photon_covariance(plus, minus, shares @ atoms(omega)), jacobian.T)


def _histogram_information(irf: IRF, bins: int, times: NDArray, shares: NDArray) -> NDArray[np.float64]:
    pulses = irf.histogram(bins, times)
    jacobian = np.concatenate([shares[:, None] * irf.histogram(bins, times, derivative=1), pulses - 1 / bins])
    return jacobian / (shares @ pulses.clip(0) + (1 - shares.sum()) / bins) @ jacobian.T


def _variances(information: NDArray[np.float64]) -> NDArray[np.float64]:
    """The diagonal of the inverse, infinite for the parameters that take part in a direction without information."""
    scale = np.sqrt(information.diagonal()).clip(1e-150)
    values, directions = np.linalg.eigh(information / np.outer(scale, scale))
    known = values > 1e-12
    variances = directions[:, known] ** 2 @ (1 / values[known]) / scale**2
    return np.where(np.sum(directions[:, ~known] ** 2, 1) > 1e-6, np.inf, variances)
