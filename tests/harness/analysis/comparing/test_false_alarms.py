"""The whole gate, on pairs of runs drawn from known distributions."""

import math
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.comparing.gate import compare
from harness.analysis.comparing.shift import Shift
from harness.analysis.measures.figures import judged_percentile
from harness.analysis.statistics.fixed import p_value
from harness.analysis.study import Study
from harness.analysis.summary import PERCENTILES
from harness.runfolder.records import Run
from tests.harness.report import synthetic

OPS = 400
MEDIAN_MS = {"2pc": 10, "saga": 25}


@cache
def template(protocol, setting):
    planted = synthetic.trial(1, protocol, ops=4, settings={"skew": setting})
    summary = planted.analyse().summary
    enough = summary.reply_ms.model_copy(update={"too_few_for": []})
    return planted.trial, summary.model_copy(update={"reply_ms": enough, "scheduled": OPS})


def repeat(chance, protocol, setting, spread, factor, delay_ms):
    trial, summary = template(protocol, setting)
    slow, wide, lossy, busy = chance.lognormal(0, spread, 4)
    times_ms = MEDIAN_MS[protocol] * factor * slow * chance.lognormal(0, 0.4 * wide, OPS) + delay_ms
    failed = chance.binomial(OPS, 0.002 * lossy)
    times_ms[:failed] = np.inf
    judged = {f"reply_{p}": judged_percentile(times_ms, PERCENTILES[p][0], None) for p in PERCENTILES}
    counts = {name: 5 * chance.lognormal(0, 0.02) for name in ("round_trips", "commits", "messages")}
    own = {
        "success": 1 - failed / OPS,
        "goodput_per_s": (OPS - failed) / 10 * busy / factor,
        "judged": summary.judged | judged,
        "cost": summary.cost.model_copy(update={"counts_per_op": counts}),
    }
    return AnalysedTrial(0, Path(), trial, summary.model_copy(update=own), None, {})


def statuses(runs, repeats, *, settings=1, spread=0.2, factor=1.0, delay_ms=0):
    """The share of comparisons that end with each exit status."""
    chance = np.random.default_rng(1)

    def study(*change):
        plans = [(p, setting) for setting in range(settings) for p in MEDIAN_MS for _ in range(repeats)]
        run = Run(command="run", scenario="simulated", started="2026-01-01", planned_trials=len(plans))
        return Study([run], [repeat(chance, *plan, spread, *change) for plan in plans])

    found = Counter(compare(study(1, 0), study(factor, delay_ms), 0.2).exit_status for _ in range(runs))
    return {status: found[status] / runs for status in (0, 1, 3)}


@pytest.mark.parametrize(("repeats", "settings"), [(1, 1), (2, 1), (3, 1), (5, 1), (1, 10), (3, 10)])
def test_a_run_that_is_worse_by_just_the_tolerance_seldom_fails(repeats, settings):
    """This is the hardest case that must pass. A run that is no worse fails less often still."""
    assert statuses(150 if settings == 1 else 40, repeats, settings=settings, factor=1.2)[1] <= 0.05


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_same_run_repeated_passes_on_a_quiet_machine(repeats):
    found = statuses(100, repeats, spread=0.05)
    assert (found[1], found[0] >= 0.9) == (0, True)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_delay_of_60_ms_fails(repeats):
    found = statuses(100, repeats, delay_ms=60)
    assert (found[0], found[1] >= 0.95) == (0, True)


def test_the_interval_is_that_of_the_reports_own_test():
    base, new = [10.0, 10.4, 9.8], [12.1, 12.9, 12.4, 12.0]
    shift = Shift([*map(math.log, base)], [*map(math.log, new)], 0.01, wide_spread=10)
    for end in shift.bounds(0.05):
        assert p_value(base, [ms / math.exp(end) for ms in new], "ms") == pytest.approx(0.05)


POINTS = st.lists(st.floats(-5, 10), min_size=1, max_size=6)


@settings(max_examples=60)
@given(POINTS, POINTS)
def test_an_interval_holds_its_change_and_mirrors_when_the_runs_swap(base, new):
    shift = Shift(base, new, 0.01, 0.25)
    low, high = shift.bounds(0.01)
    assert low < shift.size < high
    assert Shift(new, base, 0.01, 0.25).bounds(0.01) == pytest.approx((-high, -low), abs=1e-9)
