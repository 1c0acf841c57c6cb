import numpy as np
import pytest

import spadsketch as ss
from lidar import draw, gap, pulses, rms, spread_over
from spadsketch.lab import baselines

BINS, SIGMA = 256, 3
IRF = ss.IRF.gaussian(SIGMA)
DEPTHS = spread_over(0, BINS, 500)
METHODS = {
    "peak": (baselines.peak, 0.51),
    "cross-correlation": (lambda counts: baselines.cross_correlation(counts, IRF), 0.01),
    "coarse": (lambda counts: baselines.coarse_binning(counts, IRF, 50), 0.6),
    "inverse FFT": (lambda counts: baselines.inverse_fft(ss.sketch_histograms(counts[None]))[0], 0.01),
    "EM": (lambda counts: baselines.expectation_maximisation(counts, IRF)[:, 0], 0.01),
}


@pytest.mark.parametrize("name", METHODS)
def test_each_baseline_finds_a_clean_pulse_and_gives_nan_without_photons(name):
    method, tolerance = METHODS[name]
    depth = method(np.vstack([np.rint(1e6 * pulses(DEPTHS, BINS, SIGMA) + 500), np.zeros(BINS)]))
    assert abs(gap(depth[:-1], DEPTHS, BINS)).max() < tolerance
    assert np.isnan(depth[-1])


def test_coarse_binning_puts_a_narrow_pulse_in_the_middle_of_its_bin():
    counts = draw(pulses(np.array([40.0, 48, 55]), BINS, 1), 100)
    assert baselines.coarse_binning(counts, ss.IRF.gaussian(1), 8) == pytest.approx(47.5, abs=1)


def test_em_reaches_the_bound_for_two_surfaces():
    depths = spread_over(10, 150, 500)[:, None] + [0, 60]
    counts = draw(10 * np.average(pulses(depths, BINS, SIGMA), 1, [1, 3]) + 1 / BINS, 1000)
    bound = ss.cramer_rao(IRF, bins=BINS, photons=1000, sbr=10, depths=[0, 60], reflectivity=[1, 3])
    assert rms(baselines.expectation_maximisation(counts, IRF, 2) - depths) == pytest.approx(bound.depth_std, rel=0.1)
