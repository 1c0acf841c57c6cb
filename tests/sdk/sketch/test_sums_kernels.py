"""The tuned kernels against a matrix product, at the sizes where their blocks end."""

import numpy as np
import pytest

import spadsketch as ss
from spadsketch.sketch import sums
from spadsketch.sketch.basis import basis


def product(config, counts):
    return counts.astype(np.int64) @ basis(config).terms.view(np.float64).astype(np.int64)


@pytest.mark.parametrize("bins", [7, 32, 33, 1024, 1025, 2100])
def test_histograms_give_the_exact_integers(bins):
    config = ss.Config(rows=3, cols=3, bins=bins, harmonics=3, word_bits=16)
    counts = np.random.default_rng(0).integers(1 << 16, size=(9, bins), dtype=np.uint16)
    model = ss.Sums(config)
    model.add_histograms(counts)
    np.testing.assert_array_equal(model.values, product(config, counts))
    np.testing.assert_array_equal(model.counts, counts.sum(1))


@pytest.mark.parametrize("scanned", [False, True])
@pytest.mark.parametrize("per_thread", [100, 1 << 20])
def test_photons_give_the_exact_integers_in_any_order_on_any_threads(monkeypatch, scanned, per_thread):
    monkeypatch.setattr(sums, "_PHOTONS_A_THREAD", per_thread)
    config, rng = ss.Config(rows=25, cols=25, bins=50, harmonics=7, word_bits=16), np.random.default_rng(0)
    counts = rng.poisson(0.12, (625, 50))
    photons = np.repeat(np.argwhere(counts), counts[counts > 0], axis=0)
    model = ss.Sums(config)
    model.add_photons(*(photons if scanned else rng.permutation(photons)).T)
    np.testing.assert_array_equal(model.values, product(config, counts))
    np.testing.assert_array_equal(model.counts, counts.sum(1))
