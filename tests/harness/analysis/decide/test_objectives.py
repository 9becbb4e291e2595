"""Objectives are met only where the run shows it."""

import math

import pytest

from harness.analysis.decide.caveats import OfComparisons, OfTrials, Recorded
from harness.analysis.decide.unfinished import StoppedEarly
from harness.runfolder.records import Caveat, Cost
from tests.harness.analysis.decide.known import (
    P99,
    SLO,
    decided,
    fault,
    judgements,
    repeated,
    statuses,
    steady,
    timed,
    trials,
)
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([(390, 10), (10, 900)], ["met", "met", "missed"]),
        ([(320, 10), (80, 900)], ["met", "missed", "missed"]),
        ([(160, 10), (240, 1, "aborted")], ["missed", "missed", "missed"]),
        ([(58, 10)], ["met", "unclear", "unclear"]),
        ([(59, 10)], ["met", "met", "unclear"]),
    ],
)
def test_each_percentile_of_the_reply_has_its_own_allowance(parts, expected):
    slo = dict.fromkeys(("reply_p50", "reply_p95", "reply_p99"), 0.3)
    assert statuses(decided([timed("saga", parts, slo)])) == dict(zip(slo, expected, strict=True))


@pytest.mark.parametrize("outcome", ["unknown", "aborted"])
@pytest.mark.parametrize("name", ["reply_p95", "reply_p99", "settle_p99", "bystander_p99"])
def test_a_failed_operation_is_over_every_limit(name, outcome):
    kind = int(name == "bystander_p99")
    decision = decided([timed("saga", [(304, 10), (96, 1, outcome)], {name: 2.0}, kind, timeout_s=1)])
    found = judgements(decision)[name]
    assert (found.status, found.worst, found.failed, decision.exit_status) == ("missed", math.inf, 0.24, 1)
    assert decision.study.trials[0].summary.timing("bystander" if kind else "reply").p99 == 1000
    assert found.figure.on_failure


def test_failing_fast_wins_no_comparison():
    fields = {"slo": {"settle_p99": 9.0}, "timeout_s": 0.1}
    failing = repeated("2pc", *[[(10, 1), (290, 1, "aborted")]] * 3, **fields)
    decision = decided(failing + steady("saga", 500, 510, 520, **fields))
    (differences,) = decision.significance.differences.values()
    better = {found.measure: found.better for found in differences}
    assert [better[name] for name in ("reply_p50", "reply_p99", "settle_p99")] == ["saga"] * 3
    assert decision.conclusion.chosen == "saga"


@pytest.mark.parametrize(("aborted", "status"), [(10, "met"), (200, "unclear")])
def test_failing_fast_wins_nothing_on_a_longest_time(aborted, status):
    slo = {"exposed_max": 0.1}
    failing = repeated("2pc", *[[(90, 1), (aborted, 1, "aborted")]] * 3, slo=slo)
    decision = decided(failing + trials({"saga": 900}, slo=slo))
    assert (statuses(decision, "2pc"), decision.conclusion.chosen) == ({"exposed_max": status}, None)


def test_a_trial_with_no_operations_meets_nothing():
    assert statuses(decided([Planted(slo={"exposed_max": 1})])) == {"exposed_max": "unclear"}


def test_a_saga_is_never_in_doubt_but_an_unmeasured_objective_is_not_met():
    run = trials({"saga": 10}, repeats=1, slo={"in_doubt_max": 0.0, "torn_reads": 0.5})
    run[0].rows["reads"].clear()
    assert statuses(decided(run)) == {"in_doubt_max": "met", "torn_reads": "unclear"}


@pytest.mark.parametrize(
    ("parts", "slo", "status", "exit_status"),
    [
        ([(30, 10)], P99, "unclear", 3),
        ([(29, 10), (1, 900)], P99, "unclear", 3),
        ([(30, 900)], P99, "missed", 1),
        ([(30, 10)], {"success": 0.99}, "unclear", 3),
        ([(30, 10)], {"success": 0.9}, "met", 0),
        ([(297, 299), (3, 900)], P99, "met", 0),
        ([(296, 10), (4, 301)], P99, "missed", 1),
        ([(296, 10), (3, 1, "aborted")], {"success": 0.99}, "met", 0),
        ([(295, 10), (4, 1, "aborted")], {"success": 0.99}, "missed", 1),
    ],
)
def test_one_run_is_a_gate_if_it_has_enough_samples(parts, slo, status, exit_status):
    decision = decided([timed("saga", parts, slo)])
    (found,) = judgements(decision).values()
    assert (found.status, decision.exit_status, found.repeats, found.seconds) == (status, exit_status, 1, 10)
    kinds = {each.kind for each in decision.caveats if isinstance(each, OfComparisons)}
    assert kinds == ({"one-repeat", "too-few"} if status == "unclear" else {"one-repeat"})


@pytest.mark.parametrize(("aborted", "chosen"), [(15, None), (200, "2pc")])
def test_one_repeat_names_a_winner_on_success_only_if_the_gap_is_wide(aborted, chosen):
    slo = {"success": 0.99}
    run = [timed("2pc", [(300, 10)], slo), timed("saga", [(300 - aborted, 10), (aborted, 1, "aborted")], slo)]
    assert decided(run).conclusion.chosen == chosen


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(("aborted", "status"), [(0, "met"), (70, "unclear")])
def test_repeats_of_a_share_that_agree_exactly_are_not_taken_to_have_no_spread(adaptive, aborted, status):
    parts = [(1000 - aborted, 10), (aborted, 1, "aborted")]
    run = repeated("saga", *[parts] * 3, slo={"success": 0.9}, adaptive=adaptive)
    assert statuses(decided(run)) == {"success": status}


def test_repeats_on_both_sides_of_a_limit_are_unclear():
    decision = decided(
        [synthetic.trial(n, "saga", ms, repeat=n, slo=SLO) for n, ms in enumerate((40, 60, 120))]
    )
    assert statuses(decision) == {"reply_p99": "unclear"}
    assert (decision.conclusion.kind, decision.exit_status) == ("unclear", 3)


def test_repeats_that_all_miss_are_missed_however_much_they_differ():
    slow = repeated("saga", *([(300 - n, 50), (n, ms)] for n, ms in ((6, 488), (9, 616), (120, 2827))))
    decision = decided(slow + steady("2pc", 90, 100, 120))
    found = judgements(decision)["reply_p99"]
    assert (found.status, found.worst, decision.conclusion.chosen) == ("missed", 2827, "2pc")


def test_one_bad_repeat_among_many_is_not_met():
    assert statuses(decided(steady("saga", *[10] * 9, 900))) == {"reply_p99": "unclear"}


def test_the_gravest_caveat_is_first():
    run = [
        synthetic.trial(n, "saga", ops=4, settings={"skew": n}, faults=fault(False), warnings=["Delay."])
        for n in range(3)
    ]
    for planted in run:
        planted.trial.cost = Cost(machine_busy=0.99)
        planted.trial.caveats = [Caveat(text="Requests were resent.", unfair=True)]
    before = [Caveat(text="fsync is off."), Caveat(text="Of another protocol.", protocols=["2pc"])]
    decision = decided(run, stopped="interrupted", caveats=before)
    every, settings = tuple(decision.study.trials), tuple(decision.study.comparisons)
    assert decision.caveats == [
        Recorded("Requests were resent.", every, unfair=True),
        StoppedEarly(decision.study.runs[0], 3),
        OfTrials("inconclusive", every, 3),
        Recorded("fsync is off.", every),
        OfComparisons("one-repeat", settings),
        OfTrials("saturated", every, 3),
        Recorded("Delay.", every),
    ]
