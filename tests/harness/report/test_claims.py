"""A report says what weakens it, and claims no more than its run showed."""

import shutil

import pyarrow.parquet as pq
import pytest

from harness.report import write_report
from harness.report.explain import explain
from harness.runfolder.records import Caveat, FaultRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic
from tests.harness.report.reading import rows, table
from tests.harness.report.synthetic import everywhere


def pair(repeats=1, **fields):
    return synthetic.grid([({}, {"2pc": {"ms": 5}, "saga": {"ms": 50}})], repeats, ops=10, **fields)


def test_a_warning_stands_beside_the_result_and_in_each_trial_that_it_concerns(tmp_path):
    trials = pair()
    trials[1].trial.caveats = [Caveat(text="The broker is slow.")]
    trials[1].trial.warnings = [f"The {word} is odd." for word in ("link", "disk")]
    caveats = [Caveat(text="Few branches fit.", protocols=["2pc"]), Caveat(text="Nothing is synced.")]
    report = write_report([synthetic.save(tmp_path, trials, caveats=caveats)])
    for text in ("Few branches fit.", "Nothing is synced.", "The broker is slow.", "The disk is odd"):
        assert everywhere(report, text)
    first, second = (trial["warnings"] for trial in report.summary["trials"])
    assert first == ["Few branches fit.", "Nothing is synced."]
    assert second[2:] == ["The broker is slow.", "Nothing is synced."]


def test_an_inconclusive_trial_is_not_said_to_have_no_violation(tmp_path):
    trials = pair()
    trials[1].trial.unjudged = ["the invariants were not read"]
    trials[1].trial.evidence.invariants[0].holds = None
    report = write_report([synthetic.save(tmp_path, trials)])
    promises = rows(report, "options")[-2:]
    assert [(row["2pc"].tone, row["saga"].tone) for row in promises] == [("good", "unsure")] * 2
    assert report.document.answer.tone == "unsure"
    assert "the invariants were not read" in explain(tmp_path, "t2-3")


def test_an_operation_under_a_broken_invariant_is_not_cleared(tmp_path):
    story = explain(synthetic.save(tmp_path, pair(broken=True)), "t1-3")
    assert "the trial broke “money is conserved”" in story
    assert "no violation" not in story


@pytest.mark.parametrize(
    ("did", "told", "why"),
    [
        ("undo0 do0", "undo debit in a; do debit in a", "debit took effect after its own undo"),
        ("do1 undo1", "do credit in b; undo credit in b", "credit was undone, though it has no undo"),
    ],
)
def test_a_misplaced_witness_is_told_in_its_order_and_named(tmp_path, did, told, why):
    story = explain(synthetic.save(tmp_path, [Planted().op("t1-1", "aborted", did=did)]), "t1-1")
    assert told in story
    assert f"violation partial ({why})" in story


def test_a_fault_that_struck_one_side_is_named_wherever_the_two_are_compared(tmp_path):
    protocols = {"2pc": {"outage": True}, "saga": {}}
    trials = synthetic.grid([({}, protocols)], 2, ops=20, slo={"exposed_max": 1.0})
    for planted in trials[1::2]:
        planted.trial.faults = [FaultRecord(kind="kill", target="coordinator", fired=None)]
    report = write_report([synthetic.save(tmp_path, trials, baselines=["saga"])])
    fault = trials[0].trial.faults[0].name
    assert report.summary["recommendation"]["conclusion"] == "unclear"
    assert everywhere(report, fault)
    assert fault in rows(report, "objectives")[0]["Why"].text
    assert fault in rows(report, "ratios")[0]["But"].text
    assert fault in rows(report, "differences")[0]["Pair"].note
    assert [bool(cell.note) for cell in table(report, "accepted-1").head[1:]] == [False, True]
    for name in ("comparison", "clients", "readers"):
        assert [bool(row["Design"].note) for row in rows(report, name)] == [False, True]


def test_the_faster_design_is_marked_as_violated_beside_its_figures(tmp_path):
    trials = pair(2)
    trials[0].trial.evidence.invariants[0].holds = False
    report = write_report([synthetic.save(tmp_path, trials)])
    assert [row["Design"].note for row in rows(report, "comparison")] == ["violated", ""]
    assert (report.decision.conclusion.designs, report.document.answer.tone) == (("saga",), "bad")


def test_a_protocol_that_could_not_carry_out_the_workload_is_reported_at_each_repeat(tmp_path):
    caveats = [Caveat(text="It cannot prepare.", protocols=["2pc"], unfair=True)]
    trials = [Planted("2pc", number=n, repeat=n, unjudged=["it failed"], caveats=caveats) for n in (1, 2)]
    report = write_report([synthetic.save(tmp_path, [*trials, synthetic.trial(3, "saga")])])
    assert [trial["verdict"] for trial in report.summary["trials"]] == [*["inconclusive"] * 2, "consistent"]
    assert everywhere(report, "It cannot prepare.")


def cut(path, share):
    table = pq.read_table(path)
    pq.write_table(table.slice(0, int(len(table) * share)), path)


@pytest.mark.parametrize(
    ("names", "share"),
    [(["events"], 0), (["events"], 0.5), (["witnesses"], 0), (["clients", "witnesses"], 0.5)],
)
def test_a_table_that_lost_rows_is_named_and_gives_no_clean_verdict(tmp_path, names, share):
    folder = tmp_path / "run"
    synthetic.save(folder, pair())
    for name in names:
        cut(folder / "trials/002-saga" / f"{name}.parquet", share)
    report = write_report([folder])
    first, second = (trial["verdict"] for trial in report.summary["trials"][:2])
    assert first == "consistent" != second
    assert report.exit_status != 0
    assert everywhere(report, f"{names[0]}.parquet has")


def test_a_removed_trial_cannot_make_a_winner(tmp_path):
    trials = pair(3, slo={"exposed_max": 10.0})
    for planted in (trials[0], trials[1]):
        planted.trial.evidence.invariants[0].holds = False
    shutil.rmtree(synthetic.save(tmp_path, trials) / "trials/002-saga")
    report = write_report([tmp_path])
    assert everywhere(report, "(by number: 2)")
    assert report.summary["recommendation"]["protocol"] is None
