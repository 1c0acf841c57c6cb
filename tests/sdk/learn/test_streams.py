import numpy as np
import pytest
from sklearn.linear_model import Lasso

from benchmarks.learn import spiky_stream
from spadsketch import InputError, learn

MATRIX = np.random.default_rng(0).standard_normal((40, 100))


def decode(matrix, measurements, stride=1, **options):
    decoder = learn.RecursiveDecoder(matrix, stride, **options)
    return np.concatenate([*map(decoder.push, np.array_split(measurements, 3)), decoder.window()])


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_lasso_equals_scikit_learns(nonnegative):
    measured = np.random.default_rng(1).standard_normal(40)
    theirs = Lasso(2 / 40, fit_intercept=False, positive=nonnegative, tol=1e-12, max_iter=10**5).fit(MATRIX, measured)
    ours = learn.lasso(MATRIX, measured, 2, nonnegative=nonnegative, tolerance=1e-8)
    np.testing.assert_allclose(ours, theirs.coef_, atol=1e-6)


def test_a_lasso_that_does_not_converge_is_refused():
    with pytest.raises(InputError, match="did not converge"):
        learn.lasso(MATRIX, np.ones(40), 1, tolerance=1e-30)


@pytest.mark.parametrize("stride", [1, 7, 100])
def test_updates_equal_the_rotated_matrix_on_each_window(stride):
    stream, sampler = np.random.default_rng(1).standard_normal(450), learn.RecursiveSampler(MATRIX, stride)
    measured = np.vstack([sampler.push(piece) for piece in np.split(stream, [3, 3, 170])])
    expected = [np.roll(MATRIX, -start, 1) @ stream[start : start + 100] for start in range(0, 351, stride)]
    np.testing.assert_allclose(measured, expected, atol=1e-11)


def test_a_huge_sample_leaves_no_rounding_error_behind():
    assert not learn.RecursiveSampler(MATRIX).push(np.r_[1e17, 1, np.zeros(300)])[-1].any()


@pytest.mark.parametrize("stride", [1, 7, 100])
def test_a_noiseless_stream_comes_back_in_order(stride):
    stream = np.zeros(800)
    stream[::23] = np.linspace(-1, 2, 35)
    measurements = learn.RecursiveSampler(MATRIX, stride).push(stream)
    np.testing.assert_allclose(decode(MATRIX, measurements, stride, noise=0), stream, atol=1e-4)


def test_tones_are_recovered_in_the_fourier_basis():
    stream = sum(np.cos(2 * np.pi * turns * np.arange(500) / 100 + turns) for turns in (3, 17, 40))
    measurements = learn.RecursiveSampler(MATRIX).push(stream)
    measurements += np.random.default_rng(1).normal(0, 0.1, measurements.shape)
    np.testing.assert_allclose(decode(MATRIX, measurements, noise=0.1, basis="fourier"), stream, atol=0.03)


def test_voting_cuts_the_squared_error_tenfold():
    stream, matrix, measurements = spiky_stream(400, 1600, 0.01)
    single, voted = (
        np.mean((decode(matrix, measurements, noise=0.01, estimate=estimate) - stream)[400:-400] ** 2)
        for estimate in ("single", "voted")
    )
    assert voted < single / 10


def test_a_dense_stream_is_unknown():
    decoder = learn.RecursiveDecoder(MATRIX, 10, noise=0.01)
    recovered = decoder.push(learn.RecursiveSampler(MATRIX, 10).push(np.random.default_rng(1).standard_normal(300)))
    assert np.isnan(recovered).sum() == 200
    assert decoder.failures == 21


def random_spikes(seed, share, noise):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((50, 200))
    stream = (rng.random(1000) < share) * rng.choice([-1, 1], 1000) * rng.uniform(1, 2, 1000)
    return matrix, stream, rng.normal(learn.RecursiveSampler(matrix, 5).push(stream), noise)


@pytest.mark.parametrize("seed", range(5))
def test_near_the_limit_a_sample_is_right_or_unknown(seed):
    matrix, stream, measurements = random_spikes(seed, 0.08, 0.01)
    assert np.nanmax(abs(decode(matrix, measurements, 5, noise=0.01) - stream)) < 0.05


def test_noise_does_not_hide_that_most_windows_are_too_dense():
    matrix, _, measurements = random_spikes(0, 0.2, 1)
    decoder = learn.RecursiveDecoder(matrix, 5, noise=1)
    decoder.push(measurements)
    assert decoder.failures > 0.8 * len(measurements)


def test_silence_is_silence():
    assert not decode(MATRIX, np.zeros((5, 40)), noise=0).any()


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="stride"):
        learn.RecursiveSampler(MATRIX, 101)
    with pytest.raises(InputError, match="NaN"):
        learn.RecursiveSampler(MATRIX).push([np.nan])
    with pytest.raises(InputError, match="standard, fourier"):
        learn.RecursiveDecoder(MATRIX, noise=1, basis="wavelet")
    with pytest.raises(InputError, match=r"\(count, 40\)"):
        learn.RecursiveDecoder(MATRIX, noise=1).push(np.ones((2, 39)))
    with pytest.raises(InputError, match="over the limit"):
        learn.lasso(np.ones((1, 10_000)), [1], 1)
