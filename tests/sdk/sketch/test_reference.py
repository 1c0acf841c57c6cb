"""The float reference, the quantiser and the simulator."""

import numpy as np
import pytest
from phasorpy.phasor import phasor_from_signal

import spadsketch as ss
from boards import modelled, random_photons
from spadsketch.photons import Histograms
from spadsketch.sketch.accuracy import error_bound

CUBE = np.random.default_rng(0).poisson(2.0, (5, 7, 300)).astype(np.uint16)


def test_the_float_reference_is_phasorpys_phasor():
    _, real, imaginary = phasor_from_signal(CUBE, axis=-1, harmonic=[4, 1, 11])
    frame = ss.sketch_histograms(CUBE, harmonics=(4, 1, 11))
    assert frame.sketch == pytest.approx(np.moveaxis(real + 1j * imaginary, 0, -1), abs=1e-6)
    assert np.array_equal(frame.counts, CUBE.sum(-1))


def test_photons_and_their_histograms_give_the_same_frame():
    pixels, times = np.divmod(np.repeat(np.arange(CUBE.size), CUBE.ravel()), 300)
    frame = ss.sketch_photons(pixels[::-1], times[::-1], shape=(5, 7), bins=300)
    assert frame.sketch == pytest.approx(ss.sketch_histograms(CUBE).sketch, abs=1e-6)
    assert frame.harmonics == tuple(range(1, 11))


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, lambda a: a.astype(">i4"), lambda a: a.astype(np.float16)]
)
def test_the_layout_and_type_of_a_cube_do_not_matter(form):
    assert ss.sketch_histograms(form(CUBE)).sketch == pytest.approx(ss.sketch_histograms(CUBE).sketch, abs=1e-6)


def test_a_photon_sits_at_its_bin_of_a_fractional_period_and_a_dark_pixel_is_zero():
    frame = ss.sketch_photons([1], [40], shape=(1, 2), bins=133, harmonics=2, period=132.17)
    assert frame.sketch[0] == pytest.approx(np.array([[0, 0], np.exp(2j * np.pi * 40 / 132.17 * np.array([1, 2]))]))


def test_flat_background_leaves_the_sketch_at_zero_even_through_an_8_bit_table():
    config = ss.Config(rows=1, cols=1, bins=135, harmonics=(1, 4, 9, 15, 27))
    sums = modelled([Histograms(np.full((1, 135), 10_000), 0)], config)
    assert abs(sums.values).max() / (127 * 1_350_000) > 2e-4
    assert abs(sums.frame().sketch).max() < 2e-5


@pytest.mark.parametrize(
    ("value", "reason"),
    [(-1, "one is -1"), (np.nan, "NaN"), (np.inf, "one is inf"), (0.5, "whole"), (2**31, "must lie")],
)
def test_bad_counts_and_time_stamps_are_refused_with_the_cause(value, reason):
    cube = CUBE.astype(float)
    cube[4, 6, 299] = value
    with pytest.raises(ss.InputError, match=reason):
        ss.sketch_histograms(cube)
    with pytest.raises(ss.InputError, match=reason):
        ss.sketch_photons([0, 0], [3, value], shape=(1, 1), bins=300)


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(ss.InputError, match=r"\(rows, cols, bins\)"):
        ss.sketch_histograms(CUBE[0])
    with pytest.raises(ss.InputError, match="2 pixel indices for 1 time"):
        ss.sketch_photons([0, 0], [3], shape=(1, 1), bins=300)
    with pytest.raises(ss.InputError, match="pixel indices must lie from 0 to 3"):
        ss.sketch_photons([4], [3], shape=(2, 2), bins=300)


@pytest.mark.parametrize("bits", [3, 8, 12])
def test_quantize_rounds_without_bias_to_words_that_fill_their_range(bits):
    config = ss.Config(rows=40, cols=50, bins=1000, sine="exact", word_bits=0)
    exact = modelled([random_photons(config, 400_000)], config).frame()
    before, rounded = exact.sketch.copy(), ss.quantize(exact, bits=bits)
    step = rounded.step[..., None]
    words, error = rounded.sketch.view(np.float32) / step, (rounded.sketch - exact.sketch).view(np.float32) / step
    assert words == pytest.approx(np.rint(words), abs=1e-2)
    assert 0.85 * (2 ** (bits - 1) - 1) < abs(words).max(-1).min() <= abs(words).max() < 2 ** (bits - 1) - 0.5
    assert (error.mean(), error.std()) == pytest.approx((0, 12**-0.5), abs=0.01)
    assert np.array_equal(exact.sketch, before)


@pytest.mark.parametrize("sine", ["polynomial", "cordic", "triangle", "square"])
@pytest.mark.parametrize("rounding", ["nearest", "truncate", "dither"])
def test_the_error_bound_holds_and_is_not_slack(sine, rounding):
    config = ss.Config(rows=50, cols=50, bins=400, sine=sine, rounding=rounding, word_bits=5)
    photons = random_photons(config, 4000)
    frame, exact = (modelled([photons], c).frame() for c in (config, config.changed(sine="exact", word_bits=0)))
    assert 0.6 < (abs((frame.sketch - exact.sketch).view(np.float32)).max(-1) / error_bound(frame)).max() <= 1


def test_the_simulator_gives_the_photons_the_sbr_and_the_pulse_asked_for():
    depth = np.where(np.arange(2000).reshape(40, 50) < 1000, 300.5, np.nan)
    photons = ss.simulate(depth, bins=1000, sigma=4, photons=200, sbr=3)
    lit, sky = photons.times[photons.pixels < 1000], photons.times[photons.pixels >= 1000]
    assert (lit.size / 1000, sky.size / 1000) == pytest.approx((200, 50), rel=0.02)
    pulse = lit[abs(lit - 300.5) < 16]
    assert (pulse.mean(), pulse.std()) == pytest.approx((300.5, 4.1), abs=0.1)
