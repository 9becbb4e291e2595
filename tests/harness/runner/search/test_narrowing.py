"""Whole searches, in seeded simulations whose truth is known."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.limits.bracket import CLOSE, Bracket, Point, ladder
from harness.runner.search.narrowing import FINE, next_step
from tests.harness.runner.search.simulated_search import one_lock, power_law, search

ENDS = st.lists(st.sampled_from([0, 0.001, 0.03, 0.8, 1, 4, 7, 97, 400]), min_size=2, max_size=2, unique=True)


def brackets(runs, system, budget_s, **options):
    chance = np.random.default_rng(1)
    return [search(chance, system, 4, 400, budget_s, **options)[0] for _ in range(runs)]


def holds(bracket, limit):
    return (bracket.meets or 0) <= limit <= (bracket.misses or math.inf)


def width(bracket):
    return (bracket.misses or math.inf) / (bracket.meets or 1e-9)


def without_noise(rungs, misses, factor=CLOSE, ceiling=None):
    points = {}
    while step := next_step(Bracket(rungs, list(points.values())), factor, ceiling):
        over = misses(step.value)
        repeats = 0 if step.short else 1 + (step.value in points and points[step.value].repeats)
        status = "unclear" if repeats < 3 else "missed" if over else "met"
        points[step.value] = Point(step.value, status, over, 1.5 if over else -1.5, 3, repeats)
    return Bracket(rungs, list(points.values()))


def test_ladders():
    assert ladder(10, 20) == (10, 11, 12, 13, 14, 15, 16, 18, 20)
    assert ladder(12, 0, whole=True) == tuple(range(12, -1, -1))
    assert ladder(0, 0.1)[:3] == (0, 0.002, 0.0022)
    assert ladder(-1, 1)[::16] == (-1, 0, 1)


@given(ENDS)
def test_rungs_with_one_between_them_are_within_a_quarter(ends):
    rungs = ladder(*ends)
    assert [rungs[0], rungs[-1]] == ends
    assert all((a < b) == (ends[0] < ends[1]) for a, b in pairwise(rungs))
    pairs = (sorted(pair) for pair in zip(rungs, rungs[2:], strict=False) if all(pair))
    assert all(high / low < 1.2501 for low, high in pairs)


@settings(max_examples=150)
@given(ENDS, st.booleans(), st.floats(0, 1), st.sampled_from([FINE, CLOSE]), st.none() | st.floats(0, 1))
def test_without_noise_the_bracket_is_tight_or_at_an_end(ends, whole, place, factor, guess):
    rungs = ladder(*ends, whole=whole)
    first = round(place * len(rungs))
    ceiling = None if guess is None else round(guess * (len(rungs) - 1))  # it may be quite wrong
    found = without_noise(rungs, lambda value: rungs.index(value) >= first, factor, ceiling)
    if first == 0:
        assert (found.meets, found.misses) == (None, rungs[0])
    elif first == len(rungs):
        assert (found.meets, found.misses) == (rungs[-1], None)
    else:
        low, high = rungs.index(found.meets), rungs.index(found.misses)
        assert low < first <= high
        assert high - low == 1 or max(width(found), 1 / width(found)) < factor * 1.006
    assert sum(point.repeats for point in found.tried) <= 12


def test_a_miss_at_the_easy_end_is_found_though_harder_values_meet():
    found = without_noise(ladder(4, 400), lambda value: not 10 < value < 100)
    assert not found.monotonic
    assert found.misses == 4


@pytest.mark.parametrize("slope", [1, 3])
@pytest.mark.parametrize("limit", [49.99, 52.5])  # on a rung, and between two
def test_the_true_limit_is_inside_the_bracket(limit, slope):
    found = brackets(40, power_law(limit, slope), 600)
    assert sum(holds(bracket, limit) and width(bracket) < math.inf for bracket in found) >= 0.9 * len(found)
    assert sum((bracket.meets or 0) > limit for bracket in found) <= 0.05 * len(found)


def test_of_two_like_protocols_one_seldom_outlasts_the_other():
    found = brackets(80, power_law(50, 3), 600)
    pairs = zip(found[::2], found[1::2], strict=True)
    assert sum(a.outlasts(b) or b.outlasts(a) for a, b in pairs) <= 0.05 * len(found) / 2


def test_a_growing_queue_is_not_met_although_the_objective_holds():
    found = brackets(40, one_lock(19), 400, limit_ms=10_000)
    assert sum(holds(bracket, 19) for bracket in found) >= 0.95 * len(found)
    assert np.median([width(bracket) for bracket in found]) <= CLOSE


def test_four_minutes_bracket_a_lock():
    found = brackets(40, one_lock(17.5), 240)
    assert sum(holds(bracket, 17.5) for bracket in found) >= 0.9 * len(found)
    assert np.median([width(bracket) for bracket in found]) <= 1.5


def test_a_search_goes_from_the_easy_end_to_the_ceiling():
    rungs = ladder(4, 400)
    assert next_step(Bracket(rungs, []), CLOSE) == (4, True)
    calm = Bracket(rungs, [Point(4, "unclear", False, -3, 3, 0)])
    assert next_step(calm, CLOSE) == (45, True)
    assert next_step(calm, CLOSE, rungs.index(120)) == (120, True)
    assert next_step(calm, CLOSE, len(rungs) - 1) == (400, False)


def test_a_value_at_the_limit_is_passed_over_for_one_on_each_side():
    tried = [Point(4, "unclear", False, -3, 3, 0), Point(50, "unclear", True, 0.01, 1000, 0)]
    first = next_step(Bracket(ladder(4, 400), tried), CLOSE)
    tried.append(Point(first.value, "unclear", True, 1.0, 3, 1))
    assert [first, next_step(Bracket(ladder(4, 400), tried), CLOSE)] == [(60, False), (40, False)]


def test_one_twentieth_too_much_shows_as_growth_and_a_busy_queue_does_not():
    chance, lock = np.random.default_rng(1), one_lock(20, spread=0)
    over, under = (np.median([lock(chance, rate, 15)[1] for _ in range(50)]) for rate in (21, 18))
    assert (0.03 < over < 0.07, under) == (True, 0)
