import numpy as np
import pytest

import spadsketch as ss
from spadsketch.files.captures.live_range import live_range
from spadsketch.photons import Histograms

BINS = 1000
TIME = np.arange(BINS)


def scene(*, background=0.0, live=(0, BINS), signal=0.0, depths=(500, 500), sigma=10.0, pixels=400):
    """Each pixel's expected photons in each bin: a tilted wall over gated background."""
    pulse = np.exp(-0.5 * ((TIME - np.linspace(*depths, pixels)[:, None]) / sigma) ** 2)
    gate = np.clip(TIME - live[0] + 1, 0, 1) * (live[1] > TIME)
    return signal * pulse / pulse.sum(1, keepdims=True) + background * gate / gate.sum()


def found(rate):
    """The same from histograms and from time stamps."""
    counts = np.random.default_rng(0).poisson(rate)
    live = live_range(Histograms(counts, 0), range(BINS))
    if counts.sum() < 300_000:
        pixels, times = np.repeat(np.argwhere(counts), counts[counts > 0], axis=0).T
        assert live_range(ss.Photons(pixels, times, (1, len(counts)), BINS), range(BINS)) == live
    return live.start, live.stop


@pytest.mark.parametrize("live", [(20, BINS), (0, 980), (10, 990)])
def test_blind_bins_do_not_turn_background_into_surfaces(tmp_path, live):
    rate = scene(background=10_000, live=live, pixels=1024)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).poisson(rate).reshape(32, 32, -1))
    capture = ss.open_capture(tmp_path / "a.npy")
    assert f"{live[0]}:{live[1]}" in capture.notes[0]
    assert ss.detect(capture.frame(), pfa=1e-3).mean() < 0.01
    assert ss.detect(ss.open_capture(tmp_path / "a.npy", live=(0, BINS)).frame(), pfa=1e-3).mean() > 0.9


@pytest.mark.parametrize("live", [(0, BINS), (1, BINS), (20, 970), (100, 900), (400, 550)])
@pytest.mark.parametrize("signal", [0, 100, 10_000])
@pytest.mark.parametrize("tilted", [False, True])
def test_a_gate_is_found_under_any_scene(live, signal, tilted):
    depths = (live[0] + 8, (live[0] + live[1]) // 2) if tilted else (480, 480)
    assert found(scene(background=200, live=live, signal=signal, depths=depths, sigma=1.5)) == live


def test_a_gate_that_opens_slowly_is_live_where_it_is_fully_open():
    rate = np.clip(np.minimum(TIME - 75, 925 - TIME) / 50, 0, 1)
    assert found(np.tile(10 * rate, (400, 1))) == pytest.approx((125, 876), abs=2)


@pytest.mark.parametrize(
    ("gate", "options"),
    [
        (np.clip(np.minimum(TIME - 40, 950 - TIME) / 12, 0, 1), {}),
        (np.clip(np.minimum(TIME - 40.3, 950.7 - TIME), 0, 1), {}),
        (np.clip(np.minimum(TIME - 40, 950 - TIME), 0.01, 1), {}),
        ((TIME > 42) & (TIME < 955), {"bin_size": 10}),
        (np.clip(132.17 - TIME[:133], 0, 1), {"period": 132.17}),
        (np.ones(BINS), {"live": "100:900"}),
    ],
    ids=["slow edges", "edges inside ticks", "a leak", "edges inside bins", "a fractional period", "given"],
)
def test_light_outside_the_live_bins_does_not_pass_for_a_surface(tmp_path, gate, options):
    cube = np.random.default_rng(0).poisson(1e5 * gate / gate.sum(), (16, 16, gate.size))
    np.save(tmp_path / "a.npy", cube)
    capture = ss.open_capture(tmp_path / "a.npy", **options)
    assert ss.detect(capture.frame(), ss.IRF.gaussian(2)).sum() <= 2
    assert cube.sum() == capture.read > capture.kept > 0.79 * capture.read


def test_a_leak_through_the_gate_does_not_hide_it():
    assert found(scene(background=300, live=(50, 900)) + scene(background=1)) == (50, 900)


def test_a_sloping_floor_with_a_bright_decay_on_it_ends_where_its_photons_do():
    decay = np.where(TIME > 100, 100 * np.exp(-(TIME - 100) / 300), 1) * (TIME >= 40) * (TIME < 950)
    assert found(np.tile(decay, (100, 1))) == (40, 950)


@pytest.mark.parametrize(
    "rate",
    [
        scene(background=1e5),
        scene(background=100, signal=10_000, depths=(100, 400)),
        np.tile(np.where(TIME > 100, 100 * np.exp(-(TIME - 100) / 300), 1), (100, 1)),
    ],
    ids=["flat", "a near scene", "a decay"],
)
def test_only_a_floor_is_taken_for_sloping_background(tmp_path, rate):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).poisson(rate)[None])
    assert ss.open_capture(tmp_path / "a.npy").background is None


def test_weak_background_around_a_deep_bright_scene_is_live():
    assert found(scene(background=100, signal=10_000, depths=(100, 900), sigma=2)) == (0, BINS)


@pytest.mark.parametrize("signal", [1, 30, 100_000])
@pytest.mark.parametrize("sigma", [0.3, 3, 30, 70])
@pytest.mark.parametrize("depths", [(500, 500), (480, 520), (300, 600)])
def test_a_scene_without_background_is_not_a_gate(signal, sigma, depths):
    assert found(scene(signal=signal, depths=depths, sigma=sigma)) == (0, BINS)


@pytest.mark.parametrize("background", [0, 0.01, 0.3, 3])
def test_chance_gaps_in_sparse_background_are_not_blind(background):
    assert found(scene(background=background)) == (0, BINS)
