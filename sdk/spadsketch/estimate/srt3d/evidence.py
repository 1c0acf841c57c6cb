"""What one pixel's sketch says about a surface at a given depth.

The correlation with the pulse counts the photons near that depth, among them a share of the background's. That count
is taken as Poisson, which is right for a handful of photons and becomes the usual Gaussian for many.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._jit import inlined, kernel
from ...sketch.basis import frequencies
from ..lanes import Lanes, Rows, fill, phasor, where
from ..model import Model, photon_covariance
from ..noise import load
from ..peaks import correlate, turned_back
from .cloud import ANCHOR, BELIEF, BRIGHTNESS, MEASURED, SIGNAL, STATE, SURE, VOTE, Layout, gap
from .tune import T

_TEXTURE = 4.0  # a point's brightness follows a Gamma law of this shape about its neighbours'
_AMBIENT = 4.0  # and a pixel's background one about the frame's


class Scales(NamedTuple):
    """All that the steps need to know of a model. Lengths are in turns."""

    period: float  # bins in a turn
    width: float  # of the correlation's peak, as the sigma of a Gaussian
    jitter: float  # the variance of depth from one signal photon
    gate: float  # points closer than this belong to one surface
    energy: float
    near: float  # the share of the background that counts as near any one depth
    leak: float  # what a photon of another surface adds to the noise, in background photons
    noise: float  # the variance that a background photon adds to the correlation, at the worst depth
    mismatch: float


@lru_cache(maxsize=8)
def scales_of(model: Model) -> Scales:
    omega, spectrum, period = frequencies(model.config), model.spectrum, model.config.period
    width = 1 / (2 * np.pi * model.rms_harmonic)
    pulse = photon_covariance(*(model.irf.spectrum(omega[:, None] + sign * omega) for sign in (1, -1)), spectrum)
    slope = (2j * np.pi * model.harmonics * spectrum).view(np.float64) * width**2 / model.energy
    turns = np.arange(model.cells) / model.cells
    filters = (spectrum * np.exp(2j * np.pi * np.outer(turns, model.harmonics))).view(np.float64)
    loudness = float(2 * np.sum(filters @ model.noise.covariance * filters, 1).max() / model.energy)
    return Scales(
        period=float(period),
        width=width,
        jitter=max(float(slope @ pulse @ slope), 1 / (12 * period**2)),
        gate=min(T.gate * max(width, model.irf.width / period), 0.5),
        energy=model.energy,
        near=loudness / (loudness + 2 * model.energy),
        leak=1 - float(np.sum(abs(spectrum) ** 4)) / model.energy,
        noise=loudness / (2 * model.energy),
        mismatch=T.mismatch,
    )


@inlined
def log1p(u: Lanes) -> Lanes:
    """log(1 + u) for u > -1, to 2 % up to 1e4 and far better below: the series of artanh, on an eighth root."""
    root = np.sqrt(np.sqrt(np.sqrt(1 + u)))
    small = abs(u) < 0.05  # where the root would cancel
    s = where(small, u, root - 1) / where(small, 2 + u, root + 1)
    return where(small, 2, 16) * s * (1 + s * s * (1 / 3))


@inlined
def exp(x: Lanes) -> Lanes:
    """For x <= 0, to within 0.02."""
    value = np.fmax(1 + x * (1 / 16), 0)
    for _ in range(4):
        value *= value
    return value


@inlined
def residual(first: int, at: int, slot: int, points: Rows, sketches: tuple, scales: Scales, z: Rows) -> tuple[Lanes, Lanes, Lanes]:
    """Put in `z` a block's sums, matched to the pulse, less the background and the surfaces in the other slots.

    Returns the photons that are left, those taken away, and the variance that the quantiser adds to each sum.
    """
    pixels, centring, pulse = sketches
    count, rounding = load(first, len(pixels[1]), pixels, centring, z)
    signal = others = fill(0.0)
    for k in range(len(points)):
        signal += _held(points, k, at)
    for part in range(2 * len(pulse)):
        z[part] = z[part] * count + signal * centring[0, part]
    correlate(z, pulse, z)
    for k in range(len(points)):
        if k != slot:
            photons, turn = _held(points, k, at), points[k, MEASURED, at]
            others += photons
            for j in range(len(pulse)):
                cos, sin = phasor(pulse[j, 0] * turn)
                size = photons * (scales.energy * (pulse[j, 1] * pulse[j, 1] + pulse[j, 2] * pulse[j, 2]))
                z[2 * j] -= size * cos
                z[2 * j + 1] -= size * sin
    extra = count * count * rounding / scales.energy + scales.noise * scales.leak * others
    return np.fmax(count - others, 0), extra, scales.mismatch * others


@inlined
def _held(points: Rows, slot: int, at: int) -> Lanes:
    return where(points[slot, BELIEF, at] > 0.5, np.fmax(points[slot, SIGNAL, at], 0), 0)


@inlined
def taken(points: Rows, slot: int, at: int, depth: Lanes, gate: float) -> Lanes:
    """Whether another slot of the pixel holds the surface at `depth`."""
    nearest = fill(1.0)
    for k in range(len(points)):
        if k != slot:
            nearest = where(points[k, BELIEF, at] > 0.5, np.fmin(abs(gap(points[k, ANCHOR, at] - depth)), nearest), nearest)
    own = where(points[slot, STATE, at] >= SURE, abs(gap(points[slot, ANCHOR, at] - depth)), 1)
    return nearest < np.fmin(own, gate)


@inlined
def correlation(z: Rows, pulse: NDArray[np.float32], turn: Lanes) -> tuple[Lanes, Lanes]:
    """Its height at `turn`, in photons, and its slope."""
    height = slope = fill(0.0)
    for j in range(len(pulse)):
        real, imaginary = turned_back(z, j, pulse[j, 0], turn)
        height += real
        slope += imaginary * pulse[j, 0]
    return height, slope * (2 * np.pi)


@inlined
def weigh(height: Lanes, count: Lanes, extra: Lanes, expected: Lanes, ambient: float, near: float, t) -> tuple:
    """The log-likelihood of a surface over that of none, and the photons that it would have sent.

    Args:
        extra: The variance of `height` that comes from neither this surface nor the background.
        expected: The surface's brightness in neighbouring pixels.
        ambient: The frame's mean background, in photons a pixel.
    """
    far = np.fmax(count - height, 0)
    background = np.fmax((t.ambient + far) * (ambient / (t.ambient + ambient)), far - np.sqrt(far))
    floor = near * background + extra
    seen = np.fmax(height + near * (count - height) + extra, 0)
    rate = (t.texture + seen * expected / (expected + floor)) * expected / (t.texture + expected)
    surprise = rate / expected - 1
    score = seen * log1p(rate / floor) - rate + t.texture * (log1p(surprise) - surprise)
    return score, seen * rate / (rate + floor)


@kernel
def mean_background(cloud: NDArray, layout: Layout, counts: NDArray) -> float:
    """The photons that no surface explains, as a mean over an even sample of the pixels that were received."""
    total = signal = pixels = 0.0
    for pixel in range(0, counts.size, counts.size // 1024 | 1):
        at = layout.margin + pixel
        if cloud[0, STATE, at] > 0:
            total, pixels = total + counts[pixel], pixels + 1
            for slot in range(len(cloud)):
                signal += cloud[slot, VOTE, at] * cloud[slot, BRIGHTNESS, at]
    return max(total - signal, 0.02 * signal, 1) / max(pixels, 1)
