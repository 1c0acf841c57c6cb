"""The pulse's width, from a scene of unknown depths.

Depth only turns a sketch's phases. Its energy at harmonic j, summed over pixels, falls as |H_j|^2 wherever the
surfaces are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spadsketch_wire.config import MAX_BINS

from ..config import Config
from ..errors import InputError
from ..files.captures import Capture
from ..frame import Frame
from ..geometry import LIGHT_M_PER_S
from ..irf import IRF
from ..sketch.basis import frequencies
from ..units import quantity, split
from .model import check_frame
from .noise import noise_of

_MOST_PIXELS = 1 << 16  # more would not change the second digit
_STANDS_OUT = 10  # standard deviations; one pixel of background gets there in 2 of 100,000 tries a harmonic
_LADDER = 24  # harmonics of a survey: a step of 1.4 at 8,000 bins
_NARROWEST = 0.3  # bins; the spread of a time stamp over its own bin
_RESOLVED = 0.2  # sigma times the highest frequency; a narrower pulse takes under 4 % off the energy there
_WIDEST = 1.5  # sigma times the lowest frequency; a wider pulse leaves a tenth of the energy there
_WIDTHS = 400  # tried, under 3 % apart


@dataclass(frozen=True)
class Survey:
    """What a frame's energy says.

    Attributes:
        sigma: Of the Gaussian pulse that explains it best, in bins.
        share: Of the photons that are signal; several surfaces in a pixel make it read low.
        photons: In a pixel.
        score: The standard deviations by which the energy stands out of the background's.
    """

    sigma: float
    share: float
    photons: float
    score: float

    @property
    def irf(self) -> IRF | None:
        """None where nothing stands out."""
        return IRF.gaussian(self.sigma) if self.score > _STANDS_OUT else None


def estimate_irf(data: Frame | Capture) -> IRF:
    """The Gaussian pulse that fits a frame or a capture best. `calibrate` measures the pulse's whole shape."""
    irf = survey(data).irf
    if irf is None:
        raise InputError("No pulse stands out of the background; give its width as --sigma, or a brighter scene.")
    return irf


def survey(data: Frame | Capture) -> Survey:
    """A capture is read once, at harmonics that span every width."""
    frame = data.frame(_ladder(data.axis.period / data.axis.bin_size)) if isinstance(data, Capture) else data
    check_frame(frame)
    energy, pairs, deviation = _energy(frame)
    omega = frequencies(frame.config)
    sigmas = np.geomspace(max(_NARROWEST, _RESOLVED / omega.max()), max(_NARROWEST, _WIDEST / omega.min()), _WIDTHS)
    shapes = np.exp(-(np.outer(sigmas, omega) ** 2))
    norms = np.linalg.norm(shapes, axis=1)
    matches = shapes @ energy / norms
    best = int(matches.argmax())
    share = np.sqrt(np.clip(matches[best] / norms[best] / pairs, 0, 1))
    photons = frame.counts.mean(where=frame.received) if frame.received.any() else 0
    return Survey(float(f"{sigmas[best]:.3g}"), float(share), float(photons), float(matches[best] / deviation))


def _ladder(period: float) -> list[int]:
    return np.unique(np.geomspace(1, max(1, np.ceil(period / 2) - 1), _LADDER).round()).astype(int).tolist()


def _energy(frame: Frame) -> tuple[NDArray[np.float64], float, float]:
    """(m,) the sum of N - 1 times each pixel's |P - B|^2, with shot noise and rounding taken off.

    Also the sum of those weights, and the standard deviation that background alone would give.
    """
    usable = np.flatnonzero(frame.received & (frame.counts > 1))
    usable = usable[:: 1 + usable.size // _MOST_PIXELS]
    counts, steps = (values.ravel()[usable].astype(float) for values in (frame.counts, frame.step))
    mean, bias, rounding = noise_of(frame.config).centring.astype(float)
    y = frame.sketch.reshape(frame.counts.size, -1)[usable] - np.outer(steps, bias.view(complex))
    background, pairs, floor = mean.view(complex), counts - 1, 1 + 2 * rounding[0] * counts * steps**2
    energy = counts @ (y.real**2 + y.imag**2) - floor.sum()
    energy += pairs.sum() * abs(background) ** 2 - 2 * (pairs @ y * background.conj()).real
    return energy, max(pairs.sum(), 1), max(float(np.linalg.norm(floor)), 1)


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


def rebinned(counts: NDArray[np.float64], width: float) -> NDArray[np.float64]:
    """A histogram of bins that are `width` long, in bins of length 1, with its peak in the middle of one."""
    if width == 1:
        return counts
    if not 3 <= width * counts.size <= MAX_BINS:
        raise InputError(f"The IRF would span {width * counts.size:.3g} bins; check the width of its own bins.")
    edges = (np.arange(counts.size + 1) - 0.5 - counts.argmax()) * width
    whole = np.arange(np.ceil(edges[0] + 0.5), np.floor(edges[-1] + 0.5) + 1) - 0.5
    return np.diff(np.interp(whole, edges, np.cumsum([0, *counts])))


def width_text(irf: IRF, config: Config) -> str:
    """A pulse's width for people."""
    time = f" ({irf.width * config.bin_width_ps:.0f} ps)" if config.bin_width_ps else ""
    return f"sigma {irf.width:.3g} bins{time}"
