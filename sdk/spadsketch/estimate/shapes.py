"""The shapes in time of the background and of the pulse, from a few of their harmonics."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, nnls
from scipy.signal import lfilter
from scipy.special import chdtri, softmax

from ..frame import Frame
from ..irf import IRF
from ..sketch.basis import frequencies
from ..surfaces import Surfaces
from .noise import Noise, noise_of

_FLAT_DOUBT = 1e-4  # the chance that flat background is taken for a shaped one
_TAILS = 12  # decay times on offer, up to an eighth of the period; a slower tail passes for background
_TAIL_PRICE = 1e-3  # among mixtures that the harmonics cannot tell apart, it picks the one with least tail
_FAINTEST = 1e-4  # of the pulse's peak; it is cropped there
_MODEL_ERROR = 1e-3  # no harmonic of the pulse is believed more closely: pixels and distances differ by that


def background_shape(dark: Frame) -> NDArray[np.float64] | None:
    """(bins,) the share of a dark frame's photons in each bin, or None if they may well be flat."""
    noise, counts = noise_of(dark.config), (dark.counts * dark.received).ravel().astype(float)
    if not counts.any():
        return None
    weights, steps = counts / counts.sum(), dark.step.ravel()
    mean = weights @ _centred(dark, noise).view(np.float64)
    variance = 0.5 / counts.sum() + noise.centring[2, 0] * np.sum((weights * steps) ** 2)
    if mean @ mean / variance < chdtri(mean.size, _FLAT_DOUBT):
        return None
    return _closest(noise.background, noise.terms, mean, variance)


def pulse_shape(frames: Sequence[Frame], found: Sequence[Surfaces], background: NDArray[np.float64] | None) -> IRF:
    """The pulse of frames that hold one bright surface in each pixel, given the surfaces that a rougher pulse found.

    A Gaussian with exponential tails, as a SPAD has, fills in between the harmonics. It is then bent until it has the
    spectrum that was measured.
    """
    config = frames[0].config
    omega, noise = frequencies(config), noise_of(config, background)
    total, shares, variance = np.zeros(omega.size, complex), 0.0, 0.0
    for frame, surfaces in zip(frames, found, strict=True):
        lit = np.isfinite(surfaces.depth).ravel()
        counts = frame.counts.ravel()[lit].astype(float)
        share = surfaces.photons.ravel()[lit] / counts
        signal = _centred(frame, noise)[lit] + np.outer(share, noise.mean.view(complex))
        weights = share * counts / (1 + share**2 @ counts * _MODEL_ERROR**2)  # so no bright target outweighs the rest
        total += weights @ (signal * np.exp(-1j * np.outer(surfaces.depth.ravel()[lit], omega)))
        shares, variance = shares + weights @ share, variance + weights**2 @ (0.5 / counts)
    pulse, spectrum = _tailed(total / shares, omega, config.period)
    terms = np.exp(1j * np.outer(pulse.start + np.arange(pulse.weights.size), omega)).view(np.float64)
    # What the tails miss counts as doubt. It may lie outside the pulse, where no bending would reach it.
    doubt = variance / shares**2 + _MODEL_ERROR**2 + np.mean(abs(spectrum - pulse.spectrum(omega)) ** 2)
    weights = _closest(pulse.weights, terms, spectrum.view(np.float64), doubt)
    return IRF(weights, -int(weights.argmax()))


def _centred(frame: Frame, noise: Noise) -> NDArray[np.complex128]:
    """(pixels, m) the sketches, less the background's and the quantiser's bias."""
    mean, bias, _ = noise.centring.astype(float).view(complex)
    return frame.sketch.reshape(frame.counts.size, -1) - mean - np.outer(frame.step, bias)


def _tailed(measured: NDArray, omega: NDArray, period: float) -> tuple[IRF, NDArray[np.complex128]]:
    """The Gaussian with tails that fits a spectrum of unknown height and delay, and the spectrum without those two."""
    decays = np.geomspace(min(0.1 / omega.max(), period / 8), period / 8, _TAILS)
    ratios = np.concatenate([[0], np.exp(-1 / decays)])
    tails = (1 - ratios[:, None]) / (1 - np.outer(ratios, np.exp(1j * omega)))
    price = np.diag(_TAIL_PRICE * (ratios > 0))

    def core(size: float) -> IRF:
        sigma = min(math.exp(size), period / 4)
        times = np.arange(-math.ceil(5 * sigma), math.ceil(5 * sigma) + 1)
        return IRF(softmax(-0.5 * (times / sigma) ** 2), int(times[0]))

    def undelayed(lag: float) -> NDArray[np.complex128]:
        return measured * np.exp(-1j * omega * lag / omega.max())

    def mixture(guess: NDArray) -> tuple[NDArray[np.float64], float]:
        columns = (tails * core(guess[0]).spectrum(omega)).view(np.float64).T
        return nnls(np.vstack([columns, price]), np.pad(undelayed(guess[1]).view(np.float64), (0, ratios.size)))

    starts = [np.array([math.log(width / omega.max()), lag]) for width in (0.2, 0.5, 1, 2, 5) for lag in (-2, -1, 0)]
    start = min(starts, key=lambda guess: mixture(guess)[1])
    simplex = start + np.array([[0, 0], [0.3, 0], [0, 0.3]])
    best = minimize(
        lambda guess: mixture(guess)[1], start, method="Nelder-Mead", options={"initial_simplex": simplex}
    ).x
    parts, gaussian = mixture(best)[0], core(best[0])
    padded = np.pad(gaussian.weights, (0, math.ceil(period)))[: math.ceil(period)]
    shape = parts @ np.array([lfilter([1 - ratio], [1, -ratio], padded) for ratio in ratios])
    first, last = np.flatnonzero(shape > _FAINTEST * shape.max())[[0, -1]]
    kept = shape[first : last + 1]
    return IRF(kept / kept.sum(), gaussian.start + int(first)), undelayed(best[1]) / kept.sum()


def _closest(prior: NDArray, terms: NDArray, mean: NDArray, variance: float) -> NDArray[np.float64]:
    """The distribution nearest to `prior`, in relative entropy, under which `terms` have `mean` within its variance."""
    with np.errstate(divide="ignore"):
        logs = np.log(prior)
    slack = math.sqrt(variance) / 10  # a mean that is off by its standard deviation buys a tilt of 10

    def dual(tilt: NDArray) -> tuple[float, NDArray]:
        exponent = logs + terms @ tilt
        value = np.logaddexp.reduce(exponent) - tilt @ mean + slack * (tilt @ tilt) / 2
        return value, softmax(exponent) @ terms - mean + slack * tilt

    tilt = minimize(dual, np.zeros(mean.size), jac=True, method="BFGS", options={"gtol": slack / 10}).x
    return softmax(logs + terms @ tilt)
