import numpy as np
import pytest

import spadsketch as ss
from lidar import draw, pulses

OMEGA = 2 * np.pi * np.arange(1, 11) / 256
GAUSSIAN = np.exp(-0.5 * (3 * OMEGA) ** 2)


def test_the_spectrum_is_the_fourier_transform_about_the_highest_bin():
    counts = np.array([1, 7, 4, 2, 1])
    expected = np.exp(1j * np.outer(OMEGA, np.arange(-1, 4))) @ counts / 15
    assert ss.IRF.from_histogram(counts).spectrum(OMEGA) == pytest.approx(expected)


@pytest.mark.parametrize("depth", [100, 0, 255], ids=["inside", "wrapped", "wrapped-before"])
def test_a_noisy_floor_is_no_part_of_the_pulse(depth):
    irf = ss.IRF.from_histogram(draw(pulses(depth, 256, 3) + 2 / 256, 10**6))
    assert irf.spectrum(OMEGA) == pytest.approx(GAUSSIAN, abs=0.02)
    assert irf.spectrum(OMEGA / 7) == pytest.approx(GAUSSIAN ** (1 / 49), abs=0.02)
    assert irf.width == pytest.approx(3, rel=0.03)


def test_a_floor_can_be_given():
    assert ss.IRF.from_histogram([5, 6, 8, 5], floor=5) == ss.IRF.from_histogram([1, 3])


def test_a_pulse_lands_in_the_bins_around_its_depth():
    assert ss.IRF.gaussian(3).histogram(256, [0.5, 77]) == pytest.approx(pulses([0.5, 77], 256, 3), abs=1e-9)


def test_equal_pulses_are_one_key_and_cannot_change():
    counts = np.array([1.0, 3, 2])
    irf = ss.IRF(counts)
    counts[0] = 9
    assert len({irf, ss.IRF(np.array([1, 3, 2])), ss.IRF.gaussian(2), ss.IRF.gaussian(2.0)}) == 2
    assert not irf.weights.flags.writeable


@pytest.mark.parametrize("counts", [[], [0, 0], [1, -1], [1, np.nan], np.ones((2, 2)), np.ones(64)])
def test_a_histogram_without_a_pulse_is_refused(counts):
    with pytest.raises(ss.InputError):
        ss.IRF.from_histogram(counts)


@pytest.mark.parametrize("sigma", [0, -1, np.nan, np.inf, "3"])
def test_a_width_that_is_none_is_refused(sigma):
    with pytest.raises(ss.InputError, match="positive number of bins"):
        ss.IRF.gaussian(sigma)
