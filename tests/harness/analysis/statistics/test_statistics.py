import math

import numpy as np
import pytest
import scipy

from harness.analysis.statistics.fixed import clear, estimate, p_value

DRAWS = {
    "ms": lambda chance, size: chance.lognormal(3, 0.5, size),
    "per_s": lambda chance, size: chance.normal(100, 10, size),
    "share": lambda chance, size: chance.binomial(200, 0.97, size) / 200,
}


def test_one_repeat_has_no_interval():
    found = estimate([4.0], "ms")
    assert (found.value, found.low, found.high) == (4, None, None)


def test_the_arithmetic_agrees_with_scipy():
    first, second = [90.0, 100.0, 115.0], [120.0, 150.0, 135.0, 160.0]
    found = estimate(first, "per_s")
    assert (found.low, found.high) == pytest.approx(scipy.stats.ttest_1samp(first, 0).confidence_interval())
    welch = scipy.stats.ttest_ind(np.log(first), np.log(second), equal_var=False)
    assert p_value(first, second, "ms") == pytest.approx(welch.pvalue)


def test_intervals_cover_the_truth_as_often_as_stated():
    found = [estimate(list(values), "ms") for values in DRAWS["ms"](np.random.default_rng(1), (2000, 3))]
    assert 0.935 < np.mean([one.low <= math.exp(3) <= one.high for one in found]) < 0.965


@pytest.mark.parametrize("repeats", [2, 3, 5])
@pytest.mark.parametrize("units", [["ms"], ["per_s"], ["share"], ["ms", "ms", "per_s", "share"]])
def test_one_distribution_is_called_different_at_most_one_time_in_twenty(units, repeats):
    chance, runs = np.random.default_rng(2), 1000

    def any_difference():
        return any(clear([p_value(*DRAWS[unit](chance, (2, repeats)).tolist(), unit) for unit in units]))

    # A true rate of 5% gives more than this in one seed of a thousand.
    assert sum(any_difference() for _ in range(runs)) <= scipy.stats.binom.ppf(0.999, runs, 0.05)


def test_a_real_difference_is_found_and_a_trifling_one_is_not():
    real = p_value([10, 11, 10.5], [20, 22, 21], "ms")
    trifling = p_value([5000, 5000, 5000], [5001, 5001, 5001], "ms")
    assert clear([real, trifling]) == [True, False]


def test_each_further_comparison_raises_the_bar():
    assert clear([0.03]) == [True]
    assert clear([0.03, 0.04]) == [False, False]
    assert clear([0.04, 0.02]) == [True, True]
