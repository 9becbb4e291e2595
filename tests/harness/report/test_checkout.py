"""What the record says of a checkout: its branches, isolation levels, provider and broken orders."""

import pytest

from harness.analysis.evidence import EVIDENCE, branch_measure
from harness.analysis.figures import pool
from harness.report import write_report
from harness.report.explain import explain
from harness.runfolder.records import InvariantRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report import studies, synthetic
from tests.harness.report.reading import commands, figures, rows


@pytest.fixture
def report(reported):
    return reported(studies.checkout)


def test_each_branch_has_its_share_of_the_operations(report):
    trials = report.decision.study.trials
    shares = [pool(branch_measure("buy", when), trials).value for when in ("when card", "when gift")]
    assert shares == pytest.approx([0.75, 0.25])


def test_an_isolation_level_that_one_design_sets_is_given_as_that_designs(report):
    found = [
        (row["Isolation level"].text, "strict" in row["Step"].note)
        for row in rows(report, "steps")
        if row["Step"].text == "hold"
    ]
    assert found == [("read committed", False), ("serializable", True)]


def test_provider_errors_and_serialization_failures_are_counted_for_each_design(report):
    assert figures(report, "accepted-1", "At card: calls answered 429") == {"plain": 2, "strict": 0}
    label = EVIDENCE["serialization_failures"].label
    assert figures(report, "accepted-1", label) == {"plain": 0, "strict": 1}
    assert [row["Calls answered 429"].numbers[""] for row in rows(report, "providers")] == [2, 0]


def test_the_orders_that_break_an_invariant_are_named(report):
    (row,) = rows(report, "broken")
    assert all(name in row["What was left"].text for name in ("t1-1", "order 77", "t1-2"))
    assert [line.split()[-1] for line in commands(report)] == ["t1-1"]
    assert "violation invariant" in explain(report.path.parent, "t1-2")
    assert "violation invariant" not in explain(report.path.parent, "t1-0")


def test_an_earlier_run_that_saved_its_offending_rows_as_text_still_names_their_operations(tmp_path):
    planted = Planted().op("t1-1", did="do0 do1").op("t1-2", did="do0 do1")
    detail = "a: t1-2, -5; b: t9-1, x; y"
    planted.trial.evidence.invariants = [
        InvariantRecord(name="no debt", holds=False, detail=detail, amount=2)
    ]
    (invariant,) = write_report([synthetic.save(tmp_path, [planted])]).summary["trials"][0]["invariants"]
    assert [(row["store"], row["cells"], row["op_id"]) for row in invariant["rows"]] == [
        ("a", ["t1-2, -5"], "t1-2"),
        ("b", ["t9-1, x; y"], None),
    ]
