"""The pulse, from the data themselves."""

from __future__ import annotations

import numpy as np

from ..config import Config
from ..errors import InputError
from ..frame import Frame
from ..geometry import LIGHT_M_PER_S
from ..irf import IRF
from ..sketch.basis import frequencies
from ..units import quantity, split
from .noise import noise_of


class NoPulse(InputError):
    """Data in which no pulse stands out of the background."""


def estimate_irf(frame: Frame) -> IRF:
    """The Gaussian pulse that explains how a frame's energy falls with the harmonic."""
    usable = frame.received & (frame.counts > 1)
    counts = frame.counts[usable].astype(float)[:, None]
    centred = frame.sketch[usable] - noise_of(frame.config).mean.view(complex)
    power = (counts * abs(centred) ** 2 - 1).sum(0) / max(1, len(counts)) ** 0.5
    if power.max() < 6:
        raise NoPulse("No pulse stands out of the background; give its width, or use a brighter scene.")
    omega = frequencies(frame.config)
    sigmas = np.geomspace(0.3, 2 / omega.min(), 200)
    shapes = np.exp(-(np.outer(sigmas, omega) ** 2))
    return IRF.gaussian(float(sigmas[np.argmax(shapes @ power / np.linalg.norm(shapes, axis=1))]))


def in_bins(width: float | str, config: Config) -> float:
    """A width in bins, from bins, a time ("200ps") or a range ("3cm")."""
    if not isinstance(width, str):
        return width
    number, unit = split(width)
    if unit in ("", "bin", "bins"):
        return number
    seconds = 2 * quantity(width, "m") / LIGHT_M_PER_S if unit.endswith("m") else quantity(width, "s")
    if not config.bin_width_ps:
        raise InputError(f"{width} cannot be turned into bins of unknown width; give it in bins, or give --bin-width.")
    return seconds * 1e12 / config.bin_width_ps


def width_text(irf: IRF, config: Config) -> str:
    time = f" ({irf.width * config.bin_width_ps:.0f} ps)" if config.bin_width_ps else ""
    return f"sigma {irf.width:.3g} bins{time}"
