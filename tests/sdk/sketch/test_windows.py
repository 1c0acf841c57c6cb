from dataclasses import replace

import numpy as np
import pytest

import spadsketch as ss
from spadsketch.sketch.windows import Window


def cubes(count, rate=0.2, seed=0):
    return np.random.default_rng(seed).poisson(rate, (count, 3, 4, 32))


def frames_of(stack, harmonics=4):
    return [
        replace(ss.sketch_histograms(cube, harmonics), sequence=k, time_ns=1000 * k, live_us=7)
        for k, cube in enumerate(stack)
    ]


def assert_holds(frame, cube):
    counts = cube.sum(-1)
    expected = np.fft.fft(cube)[..., 1 : 1 + len(frame.harmonics)].conj() / np.maximum(counts, 1)[..., None]
    np.testing.assert_array_equal(frame.counts, counts)
    np.testing.assert_allclose(frame.sketch, expected, atol=1e-6)


def test_a_merge_is_the_sketch_of_all_the_photons():
    stack = cubes(9, rate=0.02)
    merged = ss.merge(replace(frame, losses=ss.Losses(link=2)) for frame in frames_of(stack))
    assert_holds(merged, stack.sum(0))
    assert (merged.sequence, merged.time_ns, merged.live_us, merged.losses) == (8, 0, 63, ss.Losses(link=18))


def test_each_window_covers_the_last_frames():
    stack = cubes(12)
    windows = list(ss.sliding(frames_of(stack), 5))
    assert len(windows) == 12
    for k, window in enumerate(windows):
        first = max(0, k - 4)
        assert_holds(window, stack[first : k + 1].sum(0))
        assert (window.sequence, window.time_ns, window.live_us) == (k, 1000 * first, 7 * (k + 1 - first))


def test_a_flash_leaves_no_trace_once_it_is_out_of_the_window():
    dim = [ss.quantize(frame) for frame in frames_of(cubes(3, rate=0.03))]
    flashes = [ss.quantize(frame) for frame in frames_of(cubes(50, rate=1e6))]
    *_, last = ss.sliding(flashes * 20 + dim, 3)
    fresh = ss.merge(dim)
    for name in ("sketch", "counts", "step"):
        np.testing.assert_array_equal(getattr(last, name), getattr(fresh, name))


def test_a_pixel_is_unknown_only_while_every_frame_in_the_window_lost_it():
    stack = cubes(4, rate=1)
    frames = frames_of(stack)
    for frame in frames[1:3]:
        frame.received[0, 0] = False
    windows = list(ss.sliding(frames, 2))
    assert [window.received[0, 0] for window in windows] == [True, True, False, True]
    stack[1:3, 0, 0] = 0
    assert_holds(windows[1], stack[:2].sum(0))
    assert_holds(windows[2], stack[1:3].sum(0))


def test_windows_report_each_loss_once():
    frames = frames_of(cubes(6))
    frames[2] = replace(frames[2], losses=ss.Losses(link=3))
    assert sum(window.losses.link for window in ss.sliding(frames, 4)) == 3


def test_live_time_is_unknown_while_one_frame_does_not_know_it():
    frames = frames_of(cubes(4))
    frames[1] = replace(frames[1], live_us=0)
    assert [window.live_us for window in ss.sliding(frames, 2)] == [7, 0, 0, 14]


@pytest.mark.parametrize(("harmonics", "losses"), [(6, ss.Losses()), (4, ss.Losses(reboots=1))])
def test_a_window_starts_afresh_at_a_new_configuration_or_a_reboot(harmonics, losses):
    stack, window = cubes(4), Window(10)
    for frame in frames_of(stack[:3]):
        window.push(frame)
    assert_holds(window.push(replace(ss.sketch_histograms(stack[3], harmonics), losses=losses)), stack[3])
    assert len(window) == 1


@pytest.mark.parametrize(
    ("photons", "rounding"), [(200, "nearest"), (2e6, "nearest"), (2e6, "dither")], ids=["dim", "bright", "dithered"]
)
def test_the_step_of_a_merge_matches_its_rounding_error(photons, rounding):
    rng = np.random.default_rng(1)
    pulse = np.exp(-0.5 * ((np.arange(64) - rng.uniform(10, 54, (10, 10, 1))) / 2) ** 2) + 0.05
    exact = frames_of(rng.poisson(photons * pulse / pulse.sum(-1, keepdims=True), (36, 10, 10, 64)))
    merged = ss.merge(ss.quantize(frame, 5, rounding=rounding) for frame in exact)
    error = (merged.sketch - ss.merge(exact).sketch).view(np.float32) / merged.step[..., None]
    assert error.std() == pytest.approx(12**-0.5, rel=0.15)


def test_what_cannot_be_added_is_refused():
    (frame,) = frames_of(cubes(1))
    with pytest.raises(ss.InputError, match="no frames"):
        ss.merge([])
    with pytest.raises(ss.InputError, match="changes harmonics"):
        ss.merge([frame, *frames_of(cubes(1), 5)])
    with pytest.raises(ss.InputError, match="NaN"):
        ss.merge([replace(frame, sketch=frame.sketch * np.nan)])
    with pytest.raises(ss.InputError, match="add fewer frames"):
        ss.merge([replace(frame, counts=np.full(frame.shape, 1 << 29))] * 9)
    for length in (0, -1, 2.5):
        with pytest.raises(ss.InputError, match="whole number of frames"):
            ss.sliding([frame], length)
