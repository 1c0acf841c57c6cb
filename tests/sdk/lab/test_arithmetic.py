import math
from fractions import Fraction

import numpy as np
import pytest

import spadsketch as ss
from boards import replay_board
from spadsketch.lab.arithmetic import frame_of, words_of
from spadsketch.lab.stimulus import sums_of
from spadsketch.stream.runs import read_words
from spadsketch_wire import sine

CONFIG = ss.Config(rows=1, cols=6, bins=50, harmonics=(1, 3), table_bits=6, word_bits=6)
AMPLITUDE = 31


def arrivals(seed=0):
    """Bursts in a few bins, so that sums climb and fall. The last pixel is empty."""
    rng = np.random.default_rng(seed)
    return tuple(rng.integers(high, size=60, dtype=np.int32) for high in (5, CONFIG.bins, 12))


def photon_by_photon(stamps, bits, overflow):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    counts, sums, stopped = [0] * CONFIG.pixels, [[0] * 4 for _ in range(CONFIG.pixels)], set()
    for pixel, time in np.repeat(np.transpose(stamps[:2]), stamps[2], 0).tolist():
        terms = [part for j in CONFIG.harmonics for part in sine.table_entry("polynomial", 5, 6, j * time % 50, 50)]
        new = [total + term for total, term in zip(sums[pixel], terms, strict=True)]
        if overflow == "stop" and (pixel in stopped or not low <= min(new) <= max(new) <= high):
            stopped.add(pixel)
            continue
        counts[pixel] += 1
        sums[pixel] = [(v - low) % 2**bits + low if overflow == "wrap" else min(max(v, low), high) for v in new]
    return counts, sums


@pytest.mark.parametrize("bits", [6, 9, 10, 20])
@pytest.mark.parametrize("overflow", ["wrap", "saturate", "stop"])
def test_accumulators_equal_a_register_that_takes_one_photon_at_a_time(bits, overflow):
    sums = sums_of(arrivals(), CONFIG, ss.lab.Datapath(accumulator_bits=bits, overflow=overflow))
    assert (sums.counts.tolist(), sums.values.tolist()) == photon_by_photon(arrivals(), bits, overflow)


@pytest.mark.parametrize(("scaling", "fraction_bits"), [("none", 5), ("thesis", 2)])
@pytest.mark.parametrize(("rounding", "rounded"), [("nearest", round), ("truncate", math.floor)])
def test_words_without_an_exponent_are_rounded_means(scaling, fraction_bits, rounding, rounded):
    datapath = ss.lab.Datapath(scaling=scaling)
    sums = sums_of(arrivals(), CONFIG.changed(rounding=rounding), datapath)
    wanted = [
        [rounded(Fraction(int(value) * 2**fraction_bits, max(int(count), 1) * AMPLITUDE)) for value in values]
        for count, values in zip(sums.counts, sums.values, strict=True)
    ]
    assert words_of(sums, datapath).words.tolist() == wanted
    frame = frame_of(sums, datapath)
    assert frame.step[0, 0] == pytest.approx(2.0**-fraction_bits, rel=0.01)
    assert frame.sketch.view(np.float32)[0] == pytest.approx(np.array(wanted) / 2**fraction_bits, abs=0.01)


def test_a_mean_of_one_is_clipped_and_does_not_wrap():
    datapath, stamps = ss.lab.Datapath(scaling="none"), tuple(np.array([[0], [0], [7]], np.int32))
    assert words_of(sums_of(stamps, CONFIG, datapath), datapath).words[0].tolist() == [31, 0, 31, 0]


def test_dither_without_an_exponent_has_no_bias():
    config, datapath = CONFIG.changed(cols=4000, rounding="dither"), ss.lab.Datapath(scaling="thesis")
    sums = sums_of(
        (np.arange(4000, dtype=np.int32), np.full(4000, 7, np.int32), np.ones(4000, np.int32)), config, datapath
    )
    assert words_of(sums, datapath).words.mean(0) == pytest.approx(sums.values[0] * 4 / AMPLITUDE, abs=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {"bits": 3, "sine": "cordic:5", "rounding": "dither"},
        {"bits": 12, "harmonics": (2, 7), "phase_bits": 6, "rounding": "truncate"},
        {"bits": 5, "sine": "square", "table_bits": 2},
    ],
)
def test_a_design_gives_the_words_that_the_firmware_sends(settings):
    trial, design = (
        ss.lab.Scene(irf=ss.IRF.gaussian(3), bins=200, photons=40, sbr=1, pixels=30).draw(),
        ss.lab.Design(**settings),
    )
    config, (pixels, times, _) = design.config(trial.image), trial.lit.arrivals
    with replay_board([ss.Photons(pixels.astype(int), times.astype(int), config.shape, 200)], config) as board:
        packed = next(board.packed())
    sent, ours = read_words(packed)[0], words_of(trial.lit.sums(config), design, packed.sequence)
    assert sent.words.any()
    for name in ("counts", "exponents", "words"):
        assert np.array_equal(getattr(sent, name), getattr(ours, name))
