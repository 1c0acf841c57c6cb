"""The lengths and noise levels that the steps work with. All follow from the model, so a user sets none."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...sketch.basis import frequencies
from ..model import Model, photon_covariance

_PULSES_APART = 3  # two pulses this many sigmas apart have a clear dip between them
_MISMATCH = 0.03  # the `ghost` of a real pulse, whose tails are never quite the IRF's
_TAIL_PHOTONS, _MOST_FEW = 5.0, 25.0  # `few` for a tail that doubles a photon's variance, and for the longest
_PLACES = 61  # a prime, so that they fall differently on each wave


class Scales(NamedTuple):
    """Lengths are in turns. The correlation is that of `peaks`, in photons."""

    period: float  # bins in a turn
    energy: float  # the model's
    width: float  # of the correlation's peak, as the sigma of a Gaussian
    gate: float  # points closer than this belong to one surface
    jitter: float  # the variance of depth from one signal photon
    few: float  # signal photons below which one in the pulse's tail moves a depth by more than `jitter` allows for
    least_std: float  # in bins: the error of depth that no pooling lowers
    noise: float  # what a background photon adds to the correlation's variance, at the depth where that is most
    near: float  # the share of the background that a window with that variance would count
    leak: float  # the same for a photon of another surface, once its height, depth and width are taken out
    ghost: float  # the highest peak that this may leave in any number of photons, as a share of the surface's


@lru_cache(maxsize=8)
def scales_of(model: Model) -> Scales:
    omega, spectrum, period = frequencies(model.config), model.spectrum, float(model.config.period)
    width = float(np.average(model.harmonics**2, weights=abs(spectrum) ** 2)) ** -0.5 / (2 * np.pi)
    plus, minus = (model.irf.spectrum(omega[:, None] + sign * omega) for sign in (1, -1))
    pulse = photon_covariance(plus, minus, spectrum)
    shift = (2j * np.pi * model.harmonics * spectrum).view(np.float64) * width**2 / model.energy
    filters, atoms = _sinusoids(model, model.cells) / model.energy, model.atoms(_PLACES)
    distortion = (atoms[:, :-1] + model.noise.mean - _sinusoids(model, _PLACES))[atoms[:, -1] > 0.99]
    fitted = np.linalg.qr((spectrum * (1j * model.harmonics) ** np.arange(3)[:, None]).view(np.float64).T)[0]
    noise = _loudest(filters, model.noise.covariance)
    jitter = max(float(shift @ pulse @ shift), 1 / (12 * period**2))  # time stamps are whole bins
    times, shares = model.irf.samples
    tail = float(shares @ (times - shares @ times) ** 2) / (jitter * period**2) - 1  # none in a Gaussian
    from_table = width * period * np.sqrt(model.table_error.mean() / model.energy) if model.ideal else 0
    return Scales(
        period=period,
        energy=model.energy,
        width=width,
        gate=min(max(width, _PULSES_APART * model.irf.width / period), 0.5),
        jitter=jitter,
        few=min(max(_TAIL_PHOTONS * tail, 0.0), _MOST_FEW),
        least_std=float(np.hypot(model.flat_spread, from_table)),
        noise=noise,
        near=noise / (1 + noise),
        leak=_loudest(filters - filters @ fitted @ fitted.T, pulse),
        ghost=_MISMATCH + float(np.max(distortion @ filters.T, initial=0)),
    )


def _sinusoids(model: Model, cells: int) -> NDArray[np.float64]:
    """(cells, n) the parts of a surface's sketch through exact waves, at even steps over one turn."""
    return (model.spectrum * np.exp(2j * np.pi * np.outer(np.arange(cells) / cells, model.harmonics))).view(np.float64)


def _loudest(filters: NDArray[np.float64], covariance: NDArray[np.float64]) -> float:
    return max(float(np.sum(filters @ covariance * filters, 1).max()), 0.0)
