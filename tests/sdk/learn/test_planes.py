from contextlib import suppress

import numpy as np
import pytest

from benchmarks.learn import room, worst_degrees
from spadsketch import InputError, learn


def through_origin(normals, count, noise):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (len(normals), count, normals.shape[1]))
    points -= np.einsum("kni,ki,kj->knj", points, normals, normals)
    return rng.normal(np.vstack(points), noise)


@pytest.mark.parametrize(("dimension", "count"), [(2, 3), (3, 1), (3, 2), (3, 4), (6, 2)])
def test_planes_through_the_origin_are_found_exactly(dimension, count):
    normals = np.random.default_rng(1).standard_normal((count, dimension))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    found = learn.gpca(learn.VeroneseSketch(dimension, count).update(through_origin(normals, 300, 0)))
    assert found.shape == (count, dimension)
    np.testing.assert_allclose(abs(normals @ found.T).max(1), 1, atol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("noise", [0.03, 0.06])
def test_a_noisy_room_is_found_within_a_degree_in_any_unit_and_place(count, noise):
    cloud, planes = room(count, noise, seed=count)
    sketch, other = learn.VeroneseSketch(3, count), learn.VeroneseSketch(3, count)
    left, right = np.array_split(1000 * cloud[np.argsort(cloud[:, 0])] + 4e6, 2)
    found = learn.gpca(sketch.update(left).merge(other.update(right)), offsets=True)
    assert worst_degrees(planes, found) < 1
    distances = abs((1000 * cloud + 4e6) @ found[:, :3].T - found[:, 3]).min(1)
    assert distances.mean() < 800 * noise


@pytest.mark.parametrize(("there", "asked", "offsets"), [(2, 1, True), (3, 2, True), (3, 4, True), (3, 3, False)])
def test_the_wrong_planes_are_refused(there, asked, offsets):
    with pytest.raises(InputError, match=f"do not single out {asked} planes"):
        learn.gpca(learn.VeroneseSketch(3, asked).update(room(there, 0.02, 0)[0]), offsets=offsets)


@pytest.mark.parametrize("offsets", [False, True])
def test_a_ball_a_line_and_a_point_hold_no_planes(offsets):
    blob = np.random.default_rng(0).standard_normal((500, 3))
    for points in (blob, blob / np.linalg.norm(blob, axis=1)[:, None], blob * [1, 0, 0], blob * 0):
        with pytest.raises(InputError, match="do not single out"):
            learn.gpca(learn.VeroneseSketch(3, 2).update(points), offsets=offsets)


@pytest.mark.filterwarnings("ignore:The sketch is")
@pytest.mark.parametrize(("count", "strays", "noise"), [(1000, 30, 0.005), (4, 0, 0.02), (10, 0, 0.02)])
def test_stray_points_or_too_few_give_no_wrong_plane(count, strays, noise):
    for rng in map(np.random.default_rng, range(10)):
        normals = rng.standard_normal((3, 3))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        points = through_origin(normals, count, noise) + np.repeat(rng.uniform(0.5, 2, (3, 1)) * normals, count, 0)
        sketch = learn.VeroneseSketch(3, 3).update(points).update(rng.uniform(-1, 1, (strays, 3)))
        with suppress(InputError):
            assert worst_degrees(normals, learn.gpca(sketch, offsets=True)) < 6


def test_a_sketch_that_is_larger_than_its_points_says_so():
    sketch = learn.VeroneseSketch(3, 2).update(through_origin(np.eye(3)[:2], 5, 0))
    assert sketch.compression == 30 / 39
    with pytest.warns(UserWarning, match="1.3 times as large"):
        learn.gpca(sketch)


def test_a_sketch_past_the_limit_is_refused():
    with pytest.raises(InputError, match="fewer dimensions"):
        learn.VeroneseSketch(100, 5)
