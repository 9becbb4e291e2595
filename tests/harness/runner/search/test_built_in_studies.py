"""The built-in studies, on a simulated machine."""

import io

import pytest
from rich.console import Console

from harness.analysis.decide.unfinished import still_open
from harness.runner.progress import RunProgress
from tests.harness.runner.search.simulated_study import TRUE_LIMITS, flips, shown, study


@pytest.fixture(scope="module")
def budgets():
    return list(study("study", seed=1))


def test_the_study_ends_in_time_with_each_flip_bracketed(budgets):
    last = budgets[-1]
    assert (last.decision.conclusion.chosen, last.decision.exit_status) == ("saga", 0)
    assert still_open(last.study) == []
    assert sum(last.took_s.values()) < 700
    assert len(flips(last.study)) == 3
    for limit in flips(last.study):
        meets, misses = shown(limit)  # of a skew, the hottest account's share
        assert meets < TRUE_LIMITS[limit.range.key] < misses < 1.51 * meets


def test_a_limit_of_the_machine_is_not_narrowed(budgets):
    capacity = budgets[-1].study.searches[0].candidates
    assert [limit.finding for limit in capacity] == ["machine", "machine"]
    for limit in capacity:
        last = limit.trials[-1].trial.search.value
        assert last in (limit.meets, limit.misses)


def test_a_design_that_no_lock_holds_back_goes_straight_to_the_hard_end(budgets):
    for search in budgets[-1].study.searches[1:]:
        assert list(search.limits["saga"].tried) == [search.range.easy, search.range.hard]


def test_the_conclusion_is_shown_once_as_soon_as_it_is_sure(budgets):
    output = io.StringIO()
    progress = RunProgress(Console(file=output, width=200))
    for number, budget in enumerate(budgets):
        progress.conclusion(budget.decision if budget.sure else None)
        progress.say(f"trial {number}")
    before, after = output.getvalue().split("Choose saga. It never missed the objectives")
    assert "trial 50" in before
    assert after.count("\ntrial ") > 3
    progress.conclusion(None)
    assert "opened the question again" in output.getvalue()


@pytest.mark.parametrize("speed", [1, 0.2])
def test_the_quick_study_concludes_on_a_slow_machine_too(speed):
    *_, last = study("quick-study", 1, speed)
    assert (last.decision.conclusion.chosen, last.decision.exit_status) == ("saga", 0)
