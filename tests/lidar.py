"""Photons for the pixelwise estimators' tests, drawn without the package's own simulator or pulse model."""

import numpy as np

import spadsketch as ss


def gap(a, b, period):
    """Signed distance on the circular time axis."""
    return (a - b + period / 2) % period - period / 2


def rms(values):
    return np.sqrt(np.mean(np.square(values), 0))


def pulses(depths, bins, sigma, period=None):
    """(..., bins) Gaussian pulses that sum to 1."""
    heights = np.exp(-0.5 * (gap(np.arange(bins), np.asarray(depths)[..., None], period or bins) / sigma) ** 2)
    return heights / heights.sum(-1, keepdims=True)


def draw(rates, photons, seed=0):
    """(pixels, bins) histograms of exactly `photons` each."""
    return np.random.default_rng(seed).multinomial(photons, rates / rates.sum(-1, keepdims=True))


def spread_over(low, high, count=2000):
    return np.random.default_rng(1).uniform(low, high, count)


def sent(histograms, **settings):
    """One row of pixels, as a board with these settings would send it."""
    sums = ss.Sums(ss.Config(rows=1, cols=len(histograms), bins=histograms.shape[1], **settings))
    sums.add_histograms(histograms)
    return sums.frame()


def background(shape, photons, pixels, **settings):
    """A board's frame of background alone."""
    rng, shape = np.random.default_rng(photons), shape / shape.sum()
    if photons > shape.size:
        return sent(rng.multinomial(photons, shape, pixels), **settings)
    sums = ss.Sums(ss.Config(rows=pixels // 100, cols=100, bins=shape.size, **settings))
    sums.add_photons(np.repeat(np.arange(pixels), photons), rng.choice(shape.size, pixels * photons, p=shape))
    return sums.frame()
