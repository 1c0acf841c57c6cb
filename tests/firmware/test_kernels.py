"""Every kernel against the integer model: as machine code on an emulated Cortex-M0, and on MicroPython's unix port."""

from array import array

import numpy as np
import pytest
from cobs import cobs

import spadsketch as ss
from boards import FREE_RUNNING, board_with, modelled, random_photons
from cortex_m0 import Chip
from spadsketch.photons import Histograms
from spadsketch.sketch.accuracy import first_difference
from spadsketch.stream.assembler import Assembler
from spadsketch.stream.packets import seal
from spadsketch.stream.runs import read_words
from spadsketch_board import kernels
from spadsketch_board.kernels import cobs as cobs_kernel
from spadsketch_board.kernels import phase
from spadsketch_board.kernels.choice import spare
from spadsketch_board.kernels.layout import Layout
from spadsketch_board.runs import Runs
from spadsketch_board.sketcher import Sketcher
from spadsketch_wire import config as wire_config
from spadsketch_wire import packet

DESIGNS = {
    "default": {"bins": 4613},
    "q14": {"bins": 4613, "word_bits": 12},
    "planned": {"bins": 4613, "harmonics": (1, 4, 11, 25, 46), "word_bits": 6},
    "unordered": {"bins": 16384, "phase_bits": 0, "harmonics": (8191, 2, 3, 7000), "table_bits": 16, "word_bits": 16},
    "longest scaled": {"bins": 8192, "harmonics": (4095, 1, 2048, 3000)},
    "accumulated": {"bins": 65536, "harmonics": (1, 2, 32767), "rounding": "dither", "word_bits": 3},
    "fractional": {"bins": 133, "period": 132.17, "harmonics": 3, "word_bits": 16, "rounding": "truncate"},
    "short gate": {"bins": 90, "period": 250, "harmonics": 7, "table_bits": 4, "word_bits": 2},
    "longest": {"bins": 256, "harmonics": 64},
    "longest q14": {"bins": 256, "harmonics": range(1, 128, 2), "word_bits": 9, "rounding": "dither"},
    "odd bytes": {"bins": 300, "harmonics": 5, "word_bits": 15},
    "whole bytes": {"bins": 300, "harmonics": 4, "word_bits": 13},
    "square": {"bins": 1000, "harmonics": (1, 2, 3, 9), "sine": "square"},
    "triangle": {"bins": 1000, "harmonics": (1, 2, 5), "sine": "triangle", "phase_bits": 9, "word_bits": 10},
}


def configured(design, pixels=6):
    return ss.Config(rows=1, cols=pixels, **DESIGNS[design])


class Wire:
    """Takes the place of the firmware's Sender."""

    def __init__(self, config):
        self.packets = [seal(packet.CONFIG, wire_config.encode(config.wire), sequence=0)]

    def send(self, kind, buffer, size):
        self.packets.append(seal(kind, bytes(buffer[packet.HEADER_BYTES : size]), sequence=len(self.packets)))


def words_from(sketcher, config):
    wire = Wire(config)
    runs = Runs(wire)
    runs.begin(wire_config.identify(config.wire), 7, 0)
    runs.add(sketcher, config.pixels)
    runs.end(0, 0, 0)
    (packed,) = Assembler().feed(b"".join(wire.packets), 0)
    return read_words(packed)[0]


def add(sketcher, pixels, times):
    pairs = np.column_stack([times, pixels]).astype(np.uint16)
    for part in np.array_split(pairs, 4):
        sketcher.add_stamps(array("H", part.tobytes()), len(part))


def on_chip(config, *, thumb, rows, offset=0):
    """`rows=False` leaves no byte to spare."""
    free = 10**7 if rows else -spare(Layout(config.wire, config.pixels, 0, True), 0)
    with Chip().running(thumb=thumb, free_bytes=free):
        return Sketcher(config.wire, config.pixels, offset)


@pytest.mark.parametrize("rows", [True, False], ids=["large heap", "small heap"])
@pytest.mark.parametrize("thumb", [True, False], ids=["arm", "viper"])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_machine_code_equals_the_model(design, thumb, rows):
    config = configured(design)
    sketcher, last = on_chip(config, thumb=thumb, rows=rows), config.bins - 1
    # Pixel 0 stays dark. Pixels 1 and 2 fill their accumulators past a flush, at the largest and the smallest cosine.
    # Pixel 3 has the last bin, 4 a sweep of the gate, and 5 counts past 2^24 among its time stamps.
    full, sweep = 17_000 if config.table_bits > 8 else 700, np.unique(np.linspace(0, last, 8192).astype(int))
    pixels = np.repeat([1, 2, 3, 4, 5], [full, 600, 1, sweep.size, 300])
    times = np.concatenate([[0] * full, [min(int(config.period / 2), last)] * 600, [last], sweep, [last // 3] * 300])
    bright = np.zeros((1, config.bins), np.uint32)
    bright[0, [0, 5, last * 3 // 4, last]] = 2**24 + 1, 70_001, 2**28 + 12_345, 255
    model = modelled([ss.Photons(pixels, times, config.shape, config.bins), Histograms(bright, 5)], config)
    sketcher.bright = 2**30
    for _ in range(2):  # the second frame shows that packing leaves nothing behind
        add(sketcher, pixels, times)
        sketcher.add_histogram(5, array("I", bright.tobytes()), 0, config.bins)
        assert first_difference(words_from(sketcher, config), model.words(7)) is None
    assert sketcher.rejected == 0


@pytest.mark.parametrize(
    ("design", "thumb", "rows", "kernel"),
    [
        ("default", True, True, "arm-rows+histogram"),
        ("default", True, False, "arm"),
        ("default", False, True, "viper-rows+histogram"),
        ("accumulated", True, False, "arm"),
        ("square", True, False, "viper"),
    ],
)
def test_a_board_picks_the_fastest_kernel_that_it_can_run_and_hold(design, thumb, rows, kernel):
    assert on_chip(configured(design), thumb=thumb, rows=rows).kernel == kernel


@pytest.mark.parametrize("bright", [False, True], ids=["direct", "histogram first"])
@pytest.mark.parametrize("rows", [True, False], ids=["large heap", "small heap"])
@pytest.mark.parametrize("thumb", [True, False], ids=["arm", "viper"])
@pytest.mark.parametrize("offset", [0, 300, -20])
def test_a_pixel_or_time_out_of_range_is_counted_and_indexes_nothing(offset, thumb, rows, bright):
    config = ss.Config(rows=1, cols=3, bins=500, harmonics=4)
    sketcher = on_chip(config, thumb=thumb, rows=rows, offset=offset)
    sketcher.bright = -1 if bright and rows else 2**30
    pixels, times = (grid.ravel() for grid in np.meshgrid([0, 2, 3, 0x8000, 0xFFFF], [*range(900), 0x8000, 0xFFFF]))
    add(sketcher, pixels, times)
    for pixel in (1, 3, -1):
        sketcher.add_histogram(pixel, array("I", [2] * 900), 0, 900)
    inside = (pixels < 3) & (times >= offset) & (times < 500 + offset)
    histogram = 2 * (np.arange(500)[None] >= -offset)
    model = modelled(
        [ss.Photons(pixels[inside], times[inside] - offset, (1, 3), 500), Histograms(histogram, 1)], config
    )
    assert first_difference(words_from(sketcher, config), model.words(7)) is None
    assert sketcher.rejected == pixels.size + 3 * 1800 - model.counts.sum()


def test_a_bright_exposure_is_counted_first_and_gives_the_same_words():
    config = ss.Config(rows=1, cols=2, bins=50)
    chip, photons = Chip(counting=True), random_photons(config, 6000)
    with chip.running():
        sketcher = Sketcher(config.wire, 2, 0)
    costs = []
    for _ in range(2):
        chip.instructions.clear()
        add(sketcher, photons.pixels, photons.times)
        assert first_difference(words_from(sketcher, config), modelled([photons], config).words(7)) is None
        costs.append(chip.instructions["add_stamps"] + chip.instructions["count_stamps"])
    assert costs[1] < 0.6 * costs[0]


def test_counts_past_the_largest_are_counted_not_wrapped():
    config = ss.Config(rows=1, cols=1, bins=8, harmonics=1, table_bits=16)
    sketcher = on_chip(config, thumb=True, rows=False)
    sketcher.add_histogram(0, array("I", [2**30 - 2, 5, 1, 2**32 - 1]), 0, 4)
    model = modelled([Histograms(np.array([[2**30 - 2, 0, 1, 0, 0, 0, 0, 0]]), 0)], config)
    assert first_difference(words_from(sketcher, config), model.words(7)) is None
    assert sketcher.rejected == 2**30 - 1


@pytest.mark.parametrize("viper", [True, False], ids=["viper", "plain"])
def test_the_cobs_kernel_equals_the_cobs_package(viper):
    encode = (Chip().load if viper else kernels.load)(cobs_kernel.source(viper), "encode")
    rng = np.random.default_rng(0)
    samples = [b"\1" * size + tail for size in (1, 253, 254, 255, 508, 1022) for tail in (b"", b"\0", b"\0\7")]
    for data in [*samples, bytes(1024), *(rng.integers(top, size=1024, dtype=np.uint8).tobytes() for top in (3, 256))]:
        buffer, out = bytearray(data + b"\x55"), bytearray(packet.MAX_ENCODED_BYTES + 2)
        size = encode(len(data), buffer, out)
        assert (out[:size], buffer) == (b"\0" + cobs.encode(data) + b"\0", data + b"\x55")


@pytest.mark.parametrize("viper", [True, False], ids=["viper", "plain"])
def test_micropython_equals_the_model_in_every_design(viper):
    with board_with(FREE_RUNNING + f"\nfrom spadsketch_board import kernels; kernels.VIPER = {viper}") as board:
        for design in DESIGNS.values():
            outcome = ss.verify(board, seed=5, rows=3, cols=7, **design)
            assert outcome, (design, outcome)
        assert board.info["interpreter"].startswith("micropython")
        assert board.info["kernel"].startswith("viper" if viper else "plain")


@pytest.mark.parametrize(("bins", "period"), [(5, 5), (5, 16384), (997, 997), (4613, 4613), (16383, 16383)])
def test_the_phase_of_any_harmonic_is_exact_in_every_bin_and_within_30_bits(bins, period):
    time = np.arange(bins)
    for harmonic in {*range(2, min(period // 2, 130)), *range(2, period // 2, 61), (period - 1) // 2}:
        config = ss.Config(rows=1, cols=1, bins=bins, period=period, phase_bits=0, harmonics=(harmonic, 1))
        lines = phase.entries(Layout(config.wire, 1, 0, True))[0]
        names = {"time": time}
        exec("\n".join(lines[:3]), names)
        entry = names["entry"] + period * (names["entry"] < 0) * (len(lines) > 3)
        assert np.array_equal(entry, time * harmonic % period)
        assert int(lines[1].split()[4]) * (bins - 1) < 2**30
