"""The record says what its trials showed: of the right design, at the right setting, and whole."""

import html
import shlex

import pandas as pd
import pytest

from harness.analysis.evidence import EVIDENCE
from harness.report import write_report
from harness.report.explain import explain
from harness.report.words.conditions import faults_text, load_text
from harness.report.words.figures import objectives_text
from harness.report.words.keys import key_phrase
from harness.report.words.violations import damage
from harness.runfolder.records import (
    ApiRecord,
    InvariantRecord,
    KindRecord,
    SearchPlace,
    SearchRange,
    StepRecord,
)
from tests.harness.analysis.planted import Planted
from tests.harness.report import studies, synthetic
from tests.harness.report.reading import chart, commands, figures, rows, table, untested


def record(report):
    return html.unescape(report.path.with_name("decision.md").read_text().replace("\\", ""))


def test_a_design_that_misses_in_an_outage_is_still_shown_in_that_outage(reported):
    report = reported(studies.study)
    outage = [each for each in report.summary["trials"] if each["settings"]["case"] == "outage"]
    assert report.summary["comparisons"][0]["protocols"]["2pc"]["slo"] == "missed"
    for measure, timing in (("exposed_max", "exposed_ms"), ("bystander_max", "bystander_ms")):
        assert figures(report, "accepted-1", EVIDENCE[measure].label) == {
            name: max(each[timing]["max"] for each in outage if each["design"] == name)
            for name in ("2pc", "saga")
        }


def test_each_case_has_its_load_distance_faults_and_objectives(reported):
    report = reported(studies.study)
    search, outage = rows(report, "objectives")
    far, near = (report.decision.study.trials[index] for index in (0, 9))
    assert search["Held fixed"].text.splitlines() == [
        load_text(far),
        key_phrase("server.mysql.rtt", "2ms", far),
    ]
    assert {load_text(near), faults_text([near])} <= set(outage["Held fixed"].text.splitlines())
    assert objectives_text({"in_doubt_max": 1000}) in outage["Case"].note
    assert "distance" not in untested(report)
    assert "distance" in untested(reported(studies.all_miss))


def test_safety_is_the_first_table_even_where_nothing_broke(reported):
    report = reported(studies.all_miss)
    _, options, objectives = report.document.answer.blocks
    assert (options.name, objectives.name) == ("options", "objectives")
    (invariant,) = (row for row in options.rows if "money is conserved" in row[0].text)
    assert [cell.tone for cell in invariant[1:]] == ["good", "good"]


def test_a_design_that_is_unsafe_without_a_countermeasure_has_a_row_for_that(reported):
    results = [row for row in rows(reported(studies.study), "options") if "conserved" in row[""].text]
    assert [(row["2pc"].tone, row["saga"].tone) for row in results] == [("good", "good"), ("good", "bad")]


def test_a_violation_is_given_to_its_own_case_and_design(reported):
    report = reported(studies.one_violation)
    assert [(row["Case"].text, row["2pc"].tone) for row in rows(report, "objectives")] == [
        ("near", "good"),
        ("far", "bad"),
    ]
    broken = [report.decision.study.trials[index] for index in (3, 5)]
    assert [each.summary.remains[0].steps for each in broken] == [
        {"debit": "stands", "credit": "missing"},
        {"debit": "repeated", "credit": "stands"},
    ]
    assert [
        (row["Design"].text, row["Where"].text, row["What was left"].text.splitlines())
        for row in rows(report, "broken")
    ] == [(each.design, "far", damage(each)) for each in broken]


def test_a_replayed_control_keeps_its_fault(tmp_path):
    trial = synthetic.trial(1, "dual-write", outage=True, broken=True, ops=10)
    report = write_report([synthetic.save(tmp_path, [trial])])
    assert "faults" not in untested(report)
    assert faults_text(report.decision.study.trials) in table(report, "accepted-1").title


def test_a_part_of_a_crash_matrix_is_not_passed_off_as_the_whole(reported):
    report = reported(studies.partial_crash)
    partly = [each.safety for each in report.decision.untested if each.kind == "some-points"]
    assert [(each.design, each.crashed, each.points) for each in partly] == [("2pc", 2, 3), ("saga", 1, 2)]
    assert [each.uncrashed for each in partly] == [("prepared",), ("sent",)]
    assert "speed" in untested(report)


def test_a_kind_of_fault_that_struck_only_a_rival_is_untested_under_a_design(tmp_path):
    trials = synthetic.grid([({}, {"2pc": {}, "saga": {}})], 1, outage=True, ops=10)
    faults = trials[0].trial.faults
    faults.append(faults[0].model_copy(update={"kind": "drop-reply"}))
    found = untested(write_report([synthetic.save(tmp_path, trials)]))["others-faults"]
    assert (found.names, found.faults) == (("saga",), ("drop-reply",))


def test_a_controls_operations_are_not_counted_as_a_designs(reported):
    found = {
        row["Design"].text: row["Operations"].numbers[""]
        for row in rows(reported(studies.partial_crash), "audit")
    }
    assert found == {"2pc": 20, "saga": 10, "dual-write": 10}
    assert [cell.design for cell in table(reported(studies.partial_crash), "options").head[1:]] == [
        "2pc",
        "saga",
    ]


def test_two_workloads_of_one_name_are_both_described_and_never_pooled(reported):
    report = reported(studies.join)
    assert "Workload a." in record(report) and "Workload b." in record(report)
    tones = [(row["2pc"].tone, row["saga"].tone) for row in rows(report, "objectives")]
    assert tones == [("good", "bad"), ("bad", "good")]
    (differing,) = table(report, "workloads").rows
    assert [cell.text for cell in differing] == ["step.debit.do", "SELECT a", "SELECT b"]


def test_a_design_that_ran_at_one_setting_is_judged_at_one(tmp_path):
    trials = studies.cases({"near": {"2pc": 900, "saga": 10}, "far": {"saga": 10}}, repeats=1)
    report = write_report([synthetic.save(tmp_path, trials)])
    assert [row["2pc"].tone for row in rows(report, "objectives")] == ["bad", "quiet"]


def test_a_design_is_not_passed_off_as_safe_where_it_did_not_run_and_a_rival_broke(tmp_path, reported):
    trials = studies.cases({"near": {"2pc": 10, "saga": 10}, "far": {"2pc": {"broken": True}}}, repeats=1)
    report = write_report([synthetic.save(tmp_path, trials)])
    absent = untested(report)["where-broken"]
    assert (absent.names, [each.trial.settings for each in absent.trials]) == (("saga",), [{"case": "far"}])
    assert "saga" in report.document.answer.support  # beside the headline, and not only at the end
    assert "where-broken" not in untested(reported(studies.one_violation))


def test_designs_of_one_protocol_are_columns_of_their_own_and_one_that_cannot_run_says_why(tmp_path):
    fields = {"slo": studies.SLO, "ops": 60}
    trials = [
        synthetic.trial(1, "2pc", design="card first", **fields),
        synthetic.trial(2, "2pc", design="card last", broken=True, **fields),
        Planted("2pc", number=3, design="on Redis", not_applicable="Redis has no prepare", slo=studies.SLO),
    ]
    report = write_report([synthetic.save(tmp_path, trials)])
    recommendation = report.summary["recommendation"]
    assert [recommendation[key] for key in ("conclusion", "design", "protocol")] == [
        "choose",
        "card first",
        "2pc",
    ]
    assert list(report.summary["comparisons"][0]["protocols"]) == ["card first", "card last", "on Redis"]
    assert "Redis has no prepare" in [row["on Redis"].text for row in rows(report, "options")]


def test_a_refused_capture_leaves_the_order_and_takes_no_money(tmp_path):
    steps = [
        StepRecord(name="pay", store="card", undo=True, confirm=True),
        StepRecord(name="order", store="b"),
    ]
    planted = Planted(kinds=[KindRecord(name="buy", steps=steps)], apis={"card": ApiRecord()})
    planted.op("t1-1", "unknown", did="do0 do1").trial.evidence.parked = {"t1-1": "the capture was refused"}
    report = write_report([synthetic.save(tmp_path, [planted])])
    (trial,) = report.summary["trials"]
    (left,) = trial["remains"]
    assert (left["violation"], left["steps"]) == ("parked", {"pay": "unconfirmed", "order": "stands"})
    assert trial["apis"]["card"]["applied_partial"] == 0
    assert figures(report, "accepted-1", "At card: took effect, and was never confirmed") == {"saga": 1}


def test_a_searched_skew_is_the_same_share_in_the_page_and_in_csv(reported):
    report = reported(studies.study)
    shown = [row["Value"].text for row in rows(report, "tried-1")]
    saved = pd.read_csv(report.path.parent / "tables/tried-1.csv")
    assert shown == [f"{share:.0%}" for share in saved["Value (fraction)"]] == ["23%", "34%", "34%"]
    assert saved["Value (skew)"].tolist() == [1.2, 1.4, 1.4]


def test_each_violation_has_commands_of_its_own_that_run_as_printed(tmp_path):
    trials = [Planted(number=n, repeat=n).op(f"t{n}-1", "unknown", did="do0") for n in range(1, 14)]
    run = synthetic.save(tmp_path / "run", trials)
    for folder in run.glob("trials/*"):
        (folder / "scenario.toml").touch()
    out = write_report([run], tmp_path / "out")
    words = [shlex.split(line) for line in commands(out)]
    assert [each[3] for each in words if each[1] == "explain"] == [f"t{n}-1" for n in range(1, 14)]
    assert len(words) == 26 and all((tmp_path / "out" / each[2]).exists() for each in words)
    assert "t13-1" in explain(tmp_path / "out" / words[-2][2], words[-2][3])
    assert "../run," in record(out)  # the folder that they need


def test_a_crash_that_broke_a_design_is_named_with_what_it_left(tmp_path):
    plans = [
        ({"point": point}, {"saga": {"point": point, "broken": point == "sent"}})
        for point in ("sent", "logged")
    ]
    run = synthetic.save(tmp_path, synthetic.grid(plans, 1, outage=True, ops=10), command="crash")
    report = write_report([run])
    left = damage(report.decision.study.trials[0])[0]
    (row,) = rows(report, "broken")
    assert "sent" in row["Where"].text and left in row["What was left"].text
    assert row["Where"].text in chart(report, "crashes").html and left in chart(report, "crashes").html


def test_crashes_of_two_transactions_at_one_point_are_told_apart(tmp_path):
    trials = [
        synthetic.trial(number, "saga", 10, True, broken, 5, settings={"point": "sent"}, transaction=name)
        for number, name, broken in ((1, "buy", False), (2, "refund", True))
    ]
    report = write_report([synthetic.save(tmp_path, trials, command="crash")])
    found = [(row["Point"].text, row["saga"].text) for row in rows(report, "crash-matrix-1")]
    assert found == [("sent (buy)", "consistent"), ("sent (refund)", "violated")]
    assert "sent (refund)" in rows(report, "broken")[0]["Where"].text


@pytest.mark.parametrize(
    ("key", "basis", "examples"), [("account/{account}", "overlap", ["t1-1", "t1-2"]), (None, "no-key", [])]
)
def test_a_broken_sum_names_the_operations_that_could_be_at_fault(key, basis, examples):
    planted = Planted(kinds=[KindRecord(name="add", steps=[StepRecord(name="add", store="a", key=key)])])
    for number, (at, account) in enumerate([(2.0, 1), (2.05, 1), (2.05, 2), (3.0, 1)], 1):
        planted.op(f"t1-{number}", at=at, did="do0", params={"account": account})
    planted.trial.evidence.invariants = [InvariantRecord(name="the sum", holds=False, amount=-1)]
    suspects = planted.analyse().summary.suspects
    assert (suspects.basis, suspects.examples) == (basis, examples)


def test_steps_faults_and_names_are_whole_and_as_the_user_wrote_them(tmp_path):
    steps = [StepRecord(name=f"step-{index}", store="ab"[index % 2]) for index in range(9)]
    trial = synthetic.trial(1, "saga", outage=True, ops=10, settings={"case": "iPhone"})
    trial.trial.kinds.append(KindRecord(name="long", steps=steps))
    words = trial.trial.faults[0].words = "the coordinator " + "waited and " * 20 + "was killed"
    text = record(write_report([synthetic.save(tmp_path, [trial])]))
    assert " → ".join(f"{step.name} ({step.store})" for step in steps) in text
    assert words in text and "iPhone" in text and "IPhone" not in text and "…" not in text


def test_waits_and_longest_times_have_one_window(tmp_path):
    planted = (
        Planted().op("t1-1", at=0.5, answered=4.0, did="do0 do1").op("t1-2", answered=3.5, did="do0 do1")
    )
    report = write_report([synthetic.save(tmp_path, [planted])])
    (row,) = rows(report, "clients")
    assert (row["Waited over 1 s"].numbers[""], row["Longest reply"].numbers["ms"]) == (1, 1500)


def test_a_varied_delay_is_not_listed_among_the_fixed_parameters(tmp_path):
    trials = [
        synthetic.trial(
            number,
            "saga",
            ops=10,
            settings={"step.credit.delay": delay},
            scenario={"transaction.pay.step.credit.delay": delay, "params.refuse.chance": 0.05},
        )
        for number, delay in enumerate(["45ms", "55ms"], 1)
    ]
    lines = record(write_report([synthetic.save(tmp_path, trials)])).splitlines()
    (parameters,) = (line for line in lines if "Parameters" in line)
    assert ("5%" in parameters, "45 ms" in parameters) == (True, False)


def test_the_calm_setting_that_is_shown_has_the_most_repeats(tmp_path):
    plans = [({"load.rate": 1}, 10), *[({"load.rate": 2}, 20)] * 2]
    trials = [synthetic.trial(n, "saga", ms, ops=10, settings=keys) for n, (keys, ms) in enumerate(plans, 1)]
    assert "2/s" in table(write_report([synthetic.save(tmp_path, trials)]), "accepted-1").title


def test_the_calm_setting_that_is_shown_is_one_where_the_objectives_are_met(tmp_path):
    trials = studies.cases({"light": {"saga": 10}}) + studies.cases({"heavy": {"saga": 900}}, repeats=3)
    for number, each in enumerate(trials, 1):
        each.trial.number = number
    assert "light" in table(write_report([synthetic.save(tmp_path, trials)]), "accepted-1").title


def searched(folder, brackets):
    """Returns the report of a search in which each protocol meets at one rate and misses at another."""
    span, trials = SearchRange(key="load.rate", easy=100, hard=800), []
    for protocol, rates in brackets.items():
        for rate, ms, repeat in (
            (rate, ms, n) for rate, ms in zip(rates, (10, 900), strict=True) for n in range(3)
        ):
            fields = {
                "settings": {span.key: rate},
                "search": SearchPlace(range=span, value=rate),
                "adaptive": True,
            }
            trials.append(
                synthetic.trial(len(trials) + 1, protocol, ms, repeat=repeat, slo=studies.SLO, **fields)
            )
    return write_report([synthetic.save(folder, trials, budget_s=60)])


@pytest.mark.parametrize(("saga", "too_close"), [((360, 550), True), ((450, 550), False)])
def test_limits_whose_brackets_overlap_are_too_close_to_rank(tmp_path, saga, too_close):
    report = searched(tmp_path, {"2pc": (400, 450), "saga": saga})
    assert [case.too_close for case in report.decision.cases] == [too_close]
    assert report.decision.conclusion.kind == ("either" if too_close else "choose")
    assert len(report.decision.study.at_limits) == len({400, 450, *saga})


def test_a_countermeasure_is_named_only_if_one_was_tried(tmp_path, reported):
    assert reported(studies.study).decision.safety["saga"].protected == []
    unsafe = {"control": True, "broken": True, "scenario": {"variant": "plain"}}
    trials = [
        synthetic.trial(1, "saga", settings={"variant": "plain"}, ops=5, **unsafe),
        synthetic.trial(2, "saga", settings={"variant": "guard"}, ops=5, scenario={"variant": "guard"}),
    ]
    (protected,) = write_report([synthetic.save(tmp_path, trials)]).decision.safety["saga"].protected
    assert protected.trial.number == 2


def test_an_asynchronous_standby_that_happened_to_lose_nothing_is_not_passed_off_as_safe(tmp_path):
    planted = synthetic.trial(1, "saga", outage=True, ops=10)
    planted.trial.faults[0].standby = "async"
    assert "lossy-failover" in untested(write_report([synthetic.save(tmp_path, [planted])]))


def test_a_delay_in_which_joined_runs_differ_is_named_once_and_not_as_fixed(tmp_path):
    runs = []
    for ms in (10, 200):
        keys = {f"transaction.{name}.step.credit.delay": f"{ms}ms" for name in ("there", "back")}
        runs.append(
            synthetic.save(tmp_path / str(ms), [synthetic.trial(1, "saga", ms, ops=5, scenario=keys)])
        )
    report = write_report(runs, tmp_path / "joined")
    phrase = key_phrase("step.credit.delay", "200ms", report.decision.study.trials[1])
    assert rows(report, "comparison")[1]["Setting"].text == phrase
    assert record(report).count(phrase) == 1
