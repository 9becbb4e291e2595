import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.runfolder.records import Branch, FaultRecord, InvariantRecord, KindRecord, StepRecord
from tests.harness.analysis.planted import Planted

RESERVATION = KindRecord(
    name="reservation",
    steps=[
        StepRecord(name="reserve", store="a", undo=True, confirm=True),
        StepRecord(name="pay", store="b"),
        StepRecord(name="mail", store="b", after_commit=True),
    ],
)


def healthy(**fields):
    return Planted(**fields).op("fine", did="do0 do1")


def found(planted):
    return {name: count for name, count in planted.analyse().summary.violations.items() if count}


@pytest.mark.parametrize(
    ("outcome", "did", "violation"),
    [
        ("committed", "do0 do1", None),
        ("rejected", "", None),
        ("rejected", "do0 undo0", None),
        ("aborted", "do0 undo0", None),
        ("unknown", "", None),
        ("unknown", "do0 do1", None),
        ("unknown", "do0", "partial"),
        ("committed", "do1", "partial"),
        ("committed", "do0 do1 undo0", "partial"),
        ("rejected", "undo0", "partial"),
        ("committed", "do0 do0 do1", "duplicate"),
        ("rejected", "do0 undo0 undo0", "duplicate"),
        ("committed", "", "lost"),
        ("committed", "do0 undo0", "lost"),
        ("rejected", "do0 do1", "phantom"),
        ("aborted", "do0 do1", "phantom"),
    ],
)
def test_witnesses_against_what_the_client_was_told(outcome, did, violation):
    summary = healthy().op("x", outcome, did=did).analyse().summary
    assert summary.verdict == ("violated" if violation else "consistent")
    assert summary.violation_examples == ({violation: ["x"]} if violation else {})
    assert sum(summary.violations.values()) == bool(violation)
    assert summary.applied == 1 + (did == "do0 do1")


@pytest.mark.parametrize(
    ("outcome", "did", "violations"),
    [
        ("committed", "do0 do1 confirm0 do2", {}),
        ("committed", "do0 do1 do2", {"partial": 1}),
        ("committed", "do0 do1 confirm0", {"partial": 1}),
        ("rejected", "do0 undo0 do2", {"partial": 1}),
    ],
)
def test_a_confirm_and_a_follow_up_belong_to_the_effect(outcome, did, violations):
    assert found(Planted(kinds=[RESERVATION]).op("x", outcome, did=did)) == violations


def test_two_errors_that_cancel_in_the_total_are_both_found():
    planted = healthy().op("debit only", "unknown", did="do0").op("credit only", "unknown", did="do1")
    planted.trial.evidence.invariants = [InvariantRecord(name="money is conserved", holds=True)]
    assert found(planted) == {"partial": 2}


def test_what_the_servers_still_hold():
    planted = healthy().op("prepared", "unknown").op("open", "unknown", did="do0").op("refused", did="do0")
    evidence = planted.trial.evidence
    evidence.prepared = [Branch(store=s, attempt="1", op_id="prepared") for s in "ab"]
    evidence.prepared += [Branch(store=s, attempt="2", op_id=None) for s in "ab"]
    evidence.unfinished, evidence.parked = ["open", "refused"], {"refused": "the account is closed"}
    evidence.invariants = [InvariantRecord(name=str(holds), holds=holds) for holds in (True, False, None)]
    assert found(planted) == {"stuck": 3, "parked": 1, "invariant": 1}


def test_an_operation_that_no_client_sent_is_a_phantom():
    planted = healthy().witness("stranger", "do0 do1")
    assert found(planted) == {"phantom": 1}
    assert planted.analyse().summary.scheduled == 1


def test_the_audit_believes_no_coordinator():
    planted = healthy().op("x").action("x", "do0", applied=2.01).action("x", "do1", applied=2.02)
    assert found(planted) == {"lost": 1}


def test_a_bystander_is_audited_but_counted_apart():
    summary = healthy().op("b1", kind=1).op("b2", "aborted", kind=1).analyse().summary
    assert (summary.scheduled, summary.success, summary.bystander_success) == (1, 1, 0.5)
    assert summary.violation_examples == {"lost": ["b1"]}


def kill(fired):
    return [FaultRecord(kind="kill", target="coordinator", fired=fired)]


@pytest.mark.parametrize(
    ("planted", "verdict", "expected"),
    [
        (healthy(faults=kill(None)), "consistent", True),
        (healthy(faults=kill(False)), "inconclusive", False),
        (healthy(faults=kill(False)).op("x"), "violated", False),
        (Planted().op("x", "rejected"), "inconclusive", False),
        (Planted(), "inconclusive", False),
        (healthy(control=True), "consistent", True),
        (healthy(control=True).op("x"), "violated", True),
        (healthy(expect_violation=True), "consistent", False),
        (healthy(expect_violation=True).op("x"), "violated", True),
        (Planted("2pc", not_applicable="Redis has no prepare"), "not-applicable", True),
    ],
)
def test_verdicts(planted, verdict, expected):
    summary = planted.analyse().summary
    assert (summary.verdict, summary.expected) == (verdict, expected)


OPERATIONS = st.tuples(
    st.sampled_from(["committed", "rejected", "aborted", "unknown"]),
    st.lists(st.sampled_from(["do0", "do1", "undo0"]), max_size=4),
)


@settings(max_examples=25)
@given(st.lists(OPERATIONS, min_size=1, max_size=30))
def test_only_the_whole_effect_or_none_passes(operations):
    planted = Planted()
    for index, (outcome, did) in enumerate(operations):
        planted.op(str(index), outcome, did=" ".join(did))
    whole, none = [["do0", "do1"]], [[], ["do0", "undo0"]]
    allowed = {"committed": whole, "rejected": none, "aborted": none, "unknown": whole + none}
    passed = planted.analyse().operations["violation"].isna().tolist()
    by_store = [(outcome, sorted(did, key=lambda action: action[-1])) for outcome, did in operations]
    assert passed == [did in allowed[outcome] for outcome, did in by_store]


def test_applied_unknown_counts_what_took_effect_with_no_answer():
    planted = healthy().op("unheard", "unknown", did="do0 do1").op("warm-up", "unknown", 0.5, did="do0 do1")
    planted.op("undone", "unknown", did="do0 undo0").op("half", "unknown", did="do0").op("never", "unknown")
    summary = planted.op("bystander", "unknown", did="do0", kind=1).analyse().summary
    assert (summary.applied, summary.applied_unknown, summary.outcomes["unknown"]) == (3, 2, 5)
