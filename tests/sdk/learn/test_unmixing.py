import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy.stats import ortho_group

from benchmarks.learn import exact_trial
from spadsketch import InputError, learn


def mixed(n, count, gaussian=0, seed=0):
    rng = np.random.default_rng(seed)
    mixing, sources = rng.standard_normal((n, n)), rng.uniform(-(3**0.5), 3**0.5, (count, n))
    sources[:, :gaussian] = rng.standard_normal((count, gaussian))
    return mixing, sources @ mixing.T


def test_the_amari_error_ignores_order_and_scale():
    mixing, _ = mixed(3, 1)
    assert learn.amari_error(mixing, mixing[:, ::-1] * [2, -1, 5]) < 1e-12
    assert learn.amari_error([[1, 0.5], [0.5, 1]], np.eye(2)) == pytest.approx(0.5)


@pytest.mark.parametrize("projection", ["gaussian", "srht"])
@pytest.mark.parametrize("solver", ["projected", "alternating"])
def test_exact_cumulants_give_the_exact_mixing(solver, projection):
    assert all(exact_trial(n, 2 * n * (n + 1), n, solver, projection) < 1e-6 for n in range(2, 9))


def test_below_the_transition_exact_cumulants_give_the_exact_mixing_or_none():
    errors = np.array([[exact_trial(6, size, seed) for seed in range(6)] for size in (21, 22, 36)])
    assert not (errors >= 1e-6).any()
    assert np.isnan(errors).sum(1)[[0, 2]].tolist() == [6, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_channel_is_not_mistaken_for_its_mirror_image(seed):
    rng = np.random.default_rng(seed)
    mixing = ortho_group.rvs(7, random_state=rng) * [0.01, 1, 1, 1, 1, 1, 1] @ ortho_group.rvs(7, random_state=rng)
    samples = rng.laplace(size=(30_000, 7)) @ mixing.T
    with pytest.raises(InputError, match="too faint"):
        learn.ica(learn.CumulantSketch(7, 112, seed).update(samples))
    assert learn.amari_error(mixing, learn.ica(learn.CumulantSketch(7, seed=seed).update(samples))) < 0.1


def test_a_few_samples_with_exact_cumulants_are_enough():
    mixing, _ = mixed(4, 1)
    sources = np.array(list(product([-1, 0, 0, 1], repeat=4)))
    assert learn.amari_error(mixing, learn.ica(learn.CumulantSketch(4).update(sources @ mixing.T + 9))) < 1e-6


def test_merged_pieces_far_from_zero_sketch_the_cumulants_of_the_whole():
    samples = np.sort(np.random.default_rng(0).exponential(size=(3000, 3)), 0)
    x = samples - samples.mean(0)
    c = np.cov(x.T, bias=True)
    cumulants = np.einsum("ni,nj,nk,nl->ijkl", x, x, x, x) / len(x)
    cumulants -= sum(np.einsum(f"{pairs}->ijkl", c, c) for pairs in ("ij,kl", "ik,jl", "il,jk"))

    first, second, third = np.split(samples + 1e6, [1, 1000])
    sketch = learn.CumulantSketch(3).update(first).update(second).merge(learn.CumulantSketch(3).update(third))
    covariance, projections = sketch.statistics()
    np.testing.assert_allclose(covariance, c, rtol=1e-8)
    np.testing.assert_allclose(projections, learn.CumulantSketch.from_cumulants(cumulants).statistics()[1], rtol=1e-7)


@pytest.mark.parametrize("gaussian", [0, 1])
@pytest.mark.parametrize("solver", ["projected", "alternating"])
def test_raw_samples_are_unmixed_into_sources_of_unit_variance(solver, gaussian):
    mixing, samples = mixed(5, 100_000, gaussian)
    found = learn.ica(learn.CumulantSketch(5).update(samples + 100), solver=solver)
    assert learn.amari_error(mixing, found) < 0.03
    np.testing.assert_allclose(found @ found.T, np.cov(samples.T), atol=1e-3)


def test_whitened_samples_need_only_the_projections():
    mixing, samples = mixed(5, 100_000)
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(samples.T)))
    sketch = learn.CumulantSketch(5, whitened=True).update((samples - samples.mean(0)) @ whitening.T)
    assert sketch.sums.size == 120
    assert learn.amari_error(whitening @ mixing, learn.ica(sketch)) < 0.03


def test_memory_does_not_grow_with_the_samples():
    _, samples = mixed(4, 500_000)
    tracemalloc.start()
    learn.CumulantSketch(4).update(samples)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < samples.nbytes / 8


@pytest.mark.parametrize(("n", "gaussian"), [(2, 2), (4, 4), (4, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_gaussian_sources_are_refused(n, gaussian, seed):
    with pytest.raises(InputError, match="Gaussian"):
        learn.ica(learn.CumulantSketch(n).update(mixed(n, 20_000, gaussian, seed)[1]))


def test_dependent_sources_are_refused():
    samples = np.random.default_rng(0).standard_normal((20_000, 5))
    with pytest.raises(InputError, match="did not converge"):
        learn.ica(learn.CumulantSketch(5).update(samples / np.linalg.norm(samples, axis=1, keepdims=True)))


def test_sketches_that_cannot_answer_are_refused():
    _, samples = mixed(5, 1000)
    with pytest.raises(InputError, match="too few for 5 sources; use a size of 120"):
        learn.ica(learn.CumulantSketch(5, 29).update(samples))
    with pytest.raises(InputError, match="empty"):
        learn.ica(learn.CumulantSketch(5))
    with pytest.raises(InputError, match="fewer than 5 directions"):
        learn.ica(learn.CumulantSketch(5).update(samples * [1, 1, 1, 1, 0]))
    with pytest.raises(InputError, match="same settings"):
        learn.CumulantSketch(5).merge(learn.CumulantSketch(5, seed=1))


@pytest.mark.parametrize("samples", [np.ones(3), np.ones((4, 2)), [[1, 2, np.nan]], [["a"] * 3], np.eye(3) * 1e99])
def test_bad_samples_leave_the_sketch_as_it_was(samples):
    sketch = learn.CumulantSketch(3)
    with pytest.raises(InputError):
        sketch.update(samples)
    assert sketch.count == 0
    assert not sketch.sums.any()
