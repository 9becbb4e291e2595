"""Looking after every repeat, in seeded simulations whose truth is known."""

import math
from collections import Counter

import numpy as np
import pytest

from harness.analysis.statistics.fixed import Tally
from harness.analysis.statistics.sequential import (
    Samples,
    outlook,
    part_of_risk,
)
from tests.harness.analysis.statistics.looks import a_p99, a_share, a_wild_p99, endings


def test_the_looks_together_use_no_more_than_the_whole_risk():
    assert 0.99 < sum(map(part_of_risk, range(10_000))) <= 1


@pytest.mark.parametrize("repeat", [a_p99, a_wild_p99, a_share])
def test_a_figure_at_its_limit_is_seldom_called_either_way(repeat):
    found = Counter(status for status, _ in endings(repeat, 1.0, 200))
    assert max(found["met"], found["missed"]) <= 0.05 * found.total()


@pytest.mark.parametrize("repeat", [a_p99, a_share])
@pytest.mark.parametrize(("load", "wrong"), [(1.1, "met"), (0.9, "missed")])
def test_a_figure_near_its_limit_is_seldom_put_on_the_wrong_side(repeat, load, wrong):
    assert sum(status == wrong for status, _ in endings(repeat, load, 60)) <= 3


@pytest.mark.parametrize("repeat", [a_p99, a_share])
@pytest.mark.parametrize(("load", "right"), [(0.3, "met"), (3, "missed")])
def test_a_figure_far_from_its_limit_is_clear_in_a_few_repeats(repeat, load, right):
    statuses, repeats = zip(*endings(repeat, load, 60), strict=True)
    assert set(statuses) == {right}
    assert np.mean(repeats) < 4


@pytest.mark.parametrize(
    ("samples", "status"),
    [
        (Samples([-3.0]), "unclear"),
        (Samples([-3.0, -3.0]), "unclear"),
        (Samples([-3.0, -3.0, -0.8]), "met"),
        (Samples([5.0]), "unclear"),
        (Samples([5.0, 2.0]), "missed"),
        (Samples([-3.0] * 3, Tally(0, 300), 0.01), "unclear"),  # too few operations for a p99
        (Samples([-3.0] * 3, Tally(0, 900), 0.01), "met"),
        (Samples([-2.0] * 3, Tally(0, 30), 0.0), "met"),
        (Samples([-2.0, 1.0], Tally(1, 3000), 0.0), "missed"),
        (Samples([-3.0] * 20 + [0.1], every=True), "unclear"),
        (Samples([0.0] * 3, every=True), "met"),  # a limit of 0 that was kept
    ],
)
def test_the_status(samples, status):
    assert samples.status() == status


def test_the_forecast_grows_as_the_limit_nears():
    needs = [Samples([mean - 0.2, mean, mean + 0.2]).needed() for mean in (-2, -0.4, -0.1, 0)]
    assert needs[0] == 3 < needs[1] < needs[2] < needs[3] == math.inf


def test_one_miss_settles_several_objectives():
    near, far_under, far_over = Samples([-0.2]), Samples([-3.0]), Samples([3.0])
    assert outlook([near, far_over]) == (True, 2)
    assert outlook([near, far_under]) == (False, near.needed())
