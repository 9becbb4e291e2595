"""Runs whose answer is known."""

from pathlib import Path

import pytest

from harness.analysis.judging.decision import decide
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.run_summary import summarise
from harness.analysis.judging.study import Study
from harness.runfolder.history import FaultRecord, Run
from tests.harness.report import synthetic

SLO = {"reply_p99": 0.1}


def study_of(*runs, **fields):
    """Each run is its trials, or a command and its trials."""
    runs = [run if isinstance(run, tuple) else ("run", run) for run in runs]
    record = {"scenario": "known", "started": "2026-01-01"} | fields
    records = [Run(command=command, planned_trials=len(trials), **record) for command, trials in runs]
    entries = [
        Entry(index, Path(), planted.trial, found.summary, found.timeline, found.histograms)
        for index, (_, trials) in enumerate(runs)
        for planted in trials
        if (found := planted.analyse())
    ]
    return Study(records, entries)


def judge(*runs, **fields):
    study = study_of(*runs, **fields)
    return summarise(study, decide(study))


def trials(*cases, repeats=3, slo=SLO, **fields):
    """A case gives each protocol's time in ms, or its arguments."""
    cases = [
        (
            {"skew": index} if cases[1:] else {},
            {name: own if isinstance(own, dict) else {"ms": own} for name, own in case.items()},
        )
        for index, case in enumerate(cases)
    ]
    return synthetic.grid(cases, repeats, slo=slo, **{"ops": 100} | fields)


@pytest.mark.parametrize(
    ("cases", "protocol", "status", "words"),
    [
        ([{"2pc": 10, "saga": 300}], "2pc", 0, "saga misses reply p99"),
        ([{"2pc": 50, "saga": 10}], "saga", 0, "saga is clearly better on reply p99"),
        ([{"2pc": 20, "saga": 20}], None, 0, "no clear difference"),
        ([{"2pc": 300, "saga": 400}], None, 1, "Neither protocol meets"),
        ([{"2pc": {"ms": 5, "broken": True}, "saga": 50}], "saga", 1, "2pc is ruled out by a violation"),
        ([{"dual-write": 5, "saga": 50}], "saga", 0, "Choose saga"),
        ([{"dual-write": 5, "saga": 300}], None, 1, "No protocol meets"),
        ([{"dual-write": 5}], None, 0, "a control is never recommended"),
        ([{"2pc": 10, "saga": 300}, {"2pc": 300, "saga": 10}], None, 0, "It depends on the setting"),
        ([{"2pc": 10, "saga": 50}, {"2pc": 300, "saga": 50}], "saga", 0, "at all 2 settings"),
    ],
)
def test_the_recommendation(cases, protocol, status, words):
    summary = judge(trials(*cases))
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == (protocol, status)
    assert words in summary["recommendation"]["reason"]


def test_a_crossover_names_the_winner_on_each_side():
    summary = judge(trials({"2pc": 10, "saga": 300}, {"2pc": 300, "saga": 10}))
    assert [found["recommendation"]["protocol"] for found in summary["comparisons"]] == ["2pc", "saga"]
    assert (
        "At “skew = 1”, only saga clearly meets the objectives." in summary["recommendation"]["would_change"]
    )


def test_repeats_on_both_sides_of_a_limit_are_unclear():
    summary = judge([synthetic.trial(n, "saga", ms, repeat=n, slo=SLO) for n, ms in enumerate((40, 60, 120))])
    assert summary["comparisons"][0]["protocols"]["saga"]["objectives"] == {"reply_p99": "unclear"}
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == (None, 3)


def test_one_repeat_names_no_difference():
    summary = judge(trials({"2pc": 5, "saga": 50}, repeats=1))
    assert summary["recommendation"]["protocol"] is None
    assert "one repeat" in summary["recommendation"]["reason"]


def test_a_saga_is_never_in_doubt_but_an_unmeasured_objective_is_not_met():
    run = trials({"saga": 10}, repeats=1, slo={"in_doubt_max": 0.0, "torn_reads": 0.5})
    run[0].rows["reads"].clear()
    objectives = judge(run)["comparisons"][0]["protocols"]["saga"]["objectives"]
    assert objectives == {"in_doubt_max": "met", "torn_reads": "unclear"}


def test_a_violation_in_a_joined_crash_matrix_rules_out_the_winner():
    crash = [synthetic.trial(1, "2pc", broken=True, settings={"point": "half-done"})]
    summary = judge(trials({"2pc": 5, "saga": 50}), ("crash", crash))
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == ("saga", 1)


def test_an_unsafe_variant_does_not_count_against_its_protocol():
    summary = judge(trials({"saga": {"broken": True, "control": True}}, {"saga": 10}, repeats=1, ops=300))
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == ("saga", 0)


@pytest.mark.parametrize(("caught", "status"), [(True, 0), (False, 3)])
def test_a_crash_matrix_must_catch_each_control_once(caught, status):
    points = {"before": False, "half-done": caught}
    run = [synthetic.trial(1, "dual-write", broken=b, settings={"point": p}) for p, b in points.items()]
    assert judge(("crash", run))["exit_status"] == status


def test_a_run_that_proves_too_little_exits_with_3():
    unfired = [FaultRecord(kind="kill", target="broker", fired=False)]
    assert judge([synthetic.trial(1, "saga", faults=unfired)])["exit_status"] == 3
    assert judge([synthetic.trial(1, "saga")], stopped="interrupted")["exit_status"] == 3
    assert judge([synthetic.trial(1, "saga", broken=True)], stopped="interrupted")["exit_status"] == 1


def test_joined_runs_are_repeats_only_if_they_were_set_alike():
    def run(outage):
        return trials({"saga": 10}, repeats=1, scenario={"fault": [{"kind": "kill", "for": outage}]})

    found = judge(run("3s"), run("3s"), run("9s"))["comparisons"]
    assert [
        (one["settings"], one["protocols"]["saga"]["estimates"]["goodput"]["repeats"]) for one in found
    ] == [
        ({"fault": "kill for 3s"}, 2),
        ({"fault": "kill for 9s"}, 1),
    ]


def test_ratios_pair_each_repeat_with_its_own_baseline():
    sizes = [("2pc", 20), ("dual-write", 40), ("2pc", 30), ("dual-write", 40), ("2pc", 6), ("dual-write", 10)]
    run = [synthetic.trial(n, name, ops=ops, repeat=n // 2) for n, (name, ops) in enumerate(sizes)]
    (ratio,) = judge(run, baselines=["dual-write"])["ratios"]
    assert (ratio["median"], ratio["min"], ratio["max"]) == (0.6, 0.5, 0.75)
