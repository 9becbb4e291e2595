"""Objectives are met, and winners named, only where the run shows it."""

import pytest

from harness.analysis.judging.decision import decide
from harness.report import cells
from harness.report.sections import objectives, sweeps
from harness.runfolder.history import Caveat, Cost, FaultRecord
from tests.harness.analysis.judging.test_decision import judge, study_of, trials
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic

P99 = {"reply_p99": 0.3}


def timed(protocol, parts, slo=P99, kind=0, **fields):
    """`parts` are (how many, ms) or (how many, ms, outcome)."""
    planted = Planted(protocol, slo=slo, **fields).op("applied", at=0.5, did="do0 do1")
    for part, (count, ms, *told) in enumerate(parts):
        for n in range(count):
            planted.op(f"{part}-{n}", *(told or ["rejected"]), answered=2 + ms / 1000, kind=kind)
    return planted


def repeated(protocol, *repeats, **fields):
    return [timed(protocol, parts, repeat=n, **fields) for n, parts in enumerate(repeats)]


def steady(protocol, *times_ms, **fields):
    return repeated(protocol, *([(300, ms)] for ms in times_ms), **fields)


def statuses(summary, protocol="saga"):
    return summary["comparisons"][0]["protocols"][protocol]["objectives"]


def winner(summary):
    return summary["recommendation"]["protocol"]


def reason(summary):
    return summary["recommendation"]["reason"]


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
    assert statuses(judge([timed("saga", parts, slo)])) == dict(zip(slo, expected, strict=True))


@pytest.mark.parametrize("outcome", ["unknown", "aborted"])
@pytest.mark.parametrize("name", ["reply_p95", "reply_p99", "settle_p99", "bystander_p99"])
def test_a_failed_operation_is_over_every_limit(name, outcome):
    kind = int(name == "bystander_p99")
    summary = judge([timed("saga", [(304, 10), (96, 1, outcome)], {name: 2.0}, kind, timeout_s=1)])
    assert (statuses(summary), summary["exit_status"]) == ({name: "missed"}, 1)
    assert "24% unanswered or aborted" in reason(summary)
    assert summary["trials"][0]["bystander_ms" if kind else "reply_ms"]["p99"] == 1000


def test_the_tables_do_not_show_failing_fast_as_fast():
    study = study_of([timed("saga", [(1, 10), (400, 1, "aborted")], {"settle_p99": 2.0})])
    assert objectives.first(study, decide(study)).rows[1][1].text == "missed: 99.8% unanswered or aborted"
    assert cells.metric(study.groups[0][1], "settle_p99").note == "but 99.8% failed after warm-up"


def test_failing_fast_wins_no_comparison():
    fields = {"slo": {"settle_p99": 9.0}, "timeout_s": 0.1}
    failing = repeated("2pc", *[[(10, 1), (290, 1, "aborted")]] * 3, **fields)
    summary = judge(failing + steady("saga", 500, 510, 520, **fields))
    better = {found["metric"]: found["better"] for found in summary["comparisons"][0]["differences"]}
    assert [better[name] for name in ("reply_p50", "reply_p99", "settle_p99")] == ["saga"] * 3
    assert winner(summary) == "saga"


@pytest.mark.parametrize(("aborted", "status"), [(10, "met"), (200, "unclear")])
def test_failing_fast_wins_nothing_on_a_longest_time(aborted, status):
    slo = {"exposed_max": 0.1}
    failing = repeated("2pc", *[[(90, 1), (aborted, 1, "aborted")]] * 3, slo=slo)
    summary = judge(failing + trials({"saga": 900}, slo=slo))
    assert (statuses(summary, "2pc"), winner(summary)) == ({"exposed_max": status}, None)


def test_a_trial_with_no_operations_meets_nothing():
    assert statuses(judge([Planted(slo={"exposed_max": 1})])) == {"exposed_max": "unclear"}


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
    summary = judge([timed("saga", parts, slo)])
    assert (*statuses(summary).values(), summary["exit_status"]) == (status, exit_status)
    assert ("too few samples" in reason(summary)) == (status == "unclear")
    assert "provisional" in reason(summary)


def test_one_repeat_names_no_winner_on_timing():
    summary = judge(steady("2pc", 10) + steady("saga", 900))
    assert (winner(summary), summary["exit_status"]) == (None, 0)
    assert "2pc and saga are undecided" in reason(summary)
    assert "With one repeat" in reason(summary)


@pytest.mark.parametrize(("aborted", "chosen"), [(15, None), (200, "2pc")])
def test_one_repeat_names_a_winner_on_success_only_if_the_gap_is_wide(aborted, chosen):
    slo = {"success": 0.99}
    run = [timed("2pc", [(300, 10)], slo), timed("saga", [(300 - aborted, 10), (aborted, 1, "aborted")], slo)]
    assert winner(judge(run)) == chosen


def test_repeats_that_all_miss_are_missed_however_much_they_differ():
    slow = repeated("saga", *([(300 - n, 50), (n, ms)] for n, ms in ((6, 488), (9, 616), (120, 2827))))
    summary = judge(slow + steady("2pc", 90, 100, 120))
    assert (statuses(summary), winner(summary)) == ({"reply_p99": "missed"}, "2pc")
    assert "allowed reply p99 of 2.83 s" in summary["recommendation"]["would_change"][0]


def test_one_bad_repeat_among_many_is_not_met():
    assert statuses(judge(steady("saga", *[10] * 9, 900))) == {"reply_p99": "unclear"}


def test_an_unclear_rival_is_undecided_overall_and_on_the_map():
    run = [
        planted
        for settings in ({"skew": skew, "rtt": rtt} for skew in (1, 2) for rtt in (1, 2))
        for protocol, times_ms in (("2pc", (200, 210, 220)), ("saga", (180, 220, 330)))
        for planted in steady(protocol, *times_ms, settings=settings)
    ]
    study = study_of(run)
    decision = decide(study)
    assert {choice.protocol for choice in (decision.choice, *decision.by_setting.values())} == {None}
    assert "2pc and saga are undecided" in decision.choice.reason
    cell = sweeps.winner(study, decision).blocks[0].rows[0][1]
    assert (cell.text, cell.note) == ("undecided", "2pc, saga")


def test_an_unclear_rival_that_is_clearly_worse_loses():
    summary = judge(steady("2pc", 10, 11, 12) + steady("saga", 270, 290, 310))
    assert (statuses(summary), winner(summary)) == ({"reply_p99": "unclear"}, "2pc")
    assert "2pc is clearly better on reply p99" in reason(summary)


def fault(fired, kind="pause"):
    return [FaultRecord(kind=kind, target="mysql", point="half-done", fired=fired)]


@pytest.mark.parametrize("slo", [{}, {"reply_p99": 0.1}])
@pytest.mark.parametrize("harm", [{"ms": 900}, {"broken": True, "expect_violation": True}])
def test_a_fault_that_struck_one_protocol_picks_no_winner_and_is_said(harm, slo):
    run = trials({"2pc": harm | {"faults": fault(True)}, "saga": {"faults": fault(None)}}, slo=slo)
    decision = decide(study_of(run))
    said = "pause of mysql at half-done struck 2pc but not saga"
    assert (decision.choice.protocol, decision.exit_status) == (None, 0)
    assert said in decision.choice.reason
    assert said in decision.caveats[0]


def test_a_violation_from_an_uneven_fault_picks_no_winner_at_another_setting():
    struck = {"broken": True, "expect_violation": True, "faults": fault(True, "heuristic")}
    uneven = {"2pc": struck, "saga": {"faults": fault(None, "heuristic")}}
    decision = decide(study_of(trials({"2pc": 10, "saga": 10}, uneven)))
    assert {choice.protocol for choice in (decision.choice, *decision.by_setting.values())} == {None}
    assert decision.caveats[0].startswith("At “skew = 1”, the heuristic")


@pytest.mark.parametrize("rival_fired", [True, None])
def test_a_protocol_that_took_the_fault_can_win(rival_fired):
    run = trials({"2pc": {"faults": fault(True)}, "saga": {"ms": 900, "faults": fault(rival_fired)}})
    assert winner(judge(run)) == "2pc"


@pytest.mark.parametrize(("second_fired", "chosen"), [(None, "saga"), (True, None)])
def test_one_uneven_fault_among_even_ones_is_found(second_fired, chosen):
    slow = {"ms": 900, "faults": fault(True) + fault(second_fired)}
    assert winner(judge(trials({"2pc": slow, "saga": {"faults": fault(True) + fault(None)}}))) == chosen


@pytest.mark.parametrize("of_run", [True, False])
@pytest.mark.parametrize(("unfair", "chosen"), [(True, None), (False, "saga")])
def test_an_unfair_caveat_picks_no_winner(unfair, chosen, of_run):
    caveats = [Caveat(text="max_prepared_transactions is 1.", protocols=["2pc"], unfair=unfair)]
    run = trials({"2pc": {"ms": 900, "caveats": caveats * (not of_run)}, "saga": 10})
    decision = decide(study_of(run, caveats=caveats * of_run))
    assert (decision.choice.protocol, decision.caveats) == (chosen, [caveats[0].text])
    assert (caveats[0].text in decision.choice.reason) == unfair


def test_caveats_are_few_and_the_gravest_is_first():
    run = [
        synthetic.trial(n, "saga", ops=4, settings={"skew": n}, faults=fault(False), warnings=[f"Delay {n}."])
        for n in range(12)
    ]
    for n, planted in enumerate(run):
        planted.trial.cost = Cost(machine_busy=0.99)
        planted.trial.caveats = [Caveat(text=f"{n} requests were resent.", unfair=True)]
    before = [Caveat(text="fsync is off."), Caveat(text="Of another protocol.", protocols=["2pc"])]
    found = decide(study_of(run, stopped="interrupted", caveats=before)).caveats
    words = ["resent", "stopped", "12 of 12 trials", "fsync", "provisional", "saturated", "Delay"]
    assert len(found) == len(words)
    assert all(word in text for word, text in zip(words, found, strict=True))
