import numpy as np
import pytest
from scipy.stats import binomtest

from spadsketch.lab.results import mean, rms, rms_ratio, share


@pytest.mark.parametrize("events", [0, 3, 500, 1000])
def test_a_share_has_wilsons_interval(events):
    wanted = binomtest(events, 1000).proportion_ci(method="wilson")
    assert share(np.arange(1000) < events) == pytest.approx((events / 1000, wanted.low, wanted.high), abs=1e-6)


@pytest.mark.parametrize(
    ("interval", "truth"),
    [(lambda a, b: mean(a), 0), (lambda a, b: rms(a), 1), (lambda a, b: rms_ratio(a + 0.75 * b, a), 1.25)],
)
def test_intervals_hold_the_truth_19_times_in_20(interval, truth):
    draws = np.random.default_rng(0).standard_normal((1500, 2, 400))
    assert np.mean([low < truth < high for _, low, high in (interval(*draw) for draw in draws)]) == pytest.approx(
        0.95, abs=0.02
    )
