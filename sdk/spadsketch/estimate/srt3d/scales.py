"""The lengths and noise levels that the steps work with. All follow from the model, so a user sets none."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...sketch.basis import frequencies
from ..model import Model, photon_covariance

_PULSES_APART = 3  # two pulses this many sigmas apart have a clear dip between them


class Scales(NamedTuple):
    """Lengths are in turns. The correlation is that of `peaks`, in photons."""

    period: float  # bins in a turn
    energy: float  # the model's
    width: float  # of the correlation's peak, as the sigma of a Gaussian
    gate: float  # points closer than this belong to one surface
    jitter: float  # the variance of depth from one signal photon
    noise: float  # what a background photon adds to the correlation's variance, at the depth where that is most
    near: float  # the share of the background that a window with that variance would count
    leak: float  # what a photon of another surface adds to that variance, once the surface is subtracted


@lru_cache(maxsize=8)
def scales_of(model: Model) -> Scales:
    omega, spectrum, period = frequencies(model.config), model.spectrum, float(model.config.period)
    power = abs(spectrum) ** 2
    width = float(np.average(model.harmonics**2, weights=power)) ** -0.5 / (2 * np.pi)
    pulse = photon_covariance(*(model.irf.spectrum(omega[:, None] + sign * omega) for sign in (1, -1)), spectrum)
    shift = (2j * np.pi * model.harmonics * spectrum).view(np.float64) * width**2 / model.energy
    phasors = np.exp(2j * np.pi * np.outer(np.arange(model.cells) / model.cells, model.harmonics))
    filters = (spectrum * phasors).view(np.float64) / model.energy
    noise = float(np.sum(filters @ model.noise.covariance * filters, 1).max())
    return Scales(
        period=period,
        energy=model.energy,
        width=width,
        gate=min(max(width, _PULSES_APART * model.irf.width / period), 0.5),
        jitter=max(float(shift @ pulse @ shift), 1 / (12 * period**2)),  # time stamps are whole bins
        noise=noise,
        near=noise / (1 + noise),
        leak=float(power @ (1 - power)) / (2 * model.energy**2),
    )
