"""The right witnesses prove nothing in the wrong order or the wrong place."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.runfolder.records import KindRecord, StepRecord
from tests.harness.analysis.planted import Planted

ORDER = KindRecord(
    name="order",
    steps=[
        StepRecord(name="reserve", store="a", undo=True, confirm=True),
        StepRecord(name="hold", store="a", undo=True),
        StepRecord(name="pay", store="b"),
        StepRecord(name="mail", store="a", after_commit=True),
        StepRecord(name="ship", store="a", after_commit=True),
    ],
)
RIGHT = [
    ("committed", "do0 do1 do2 confirm0 do3 do4"),
    ("committed", "do2 do0 do1 confirm0 do4 do3"),
    ("rejected", "do0 do1 undo1 undo0"),
    ("aborted", "do0 undo0"),
]
WRONG = [
    ("aborted", "undo0 do0"),
    ("unknown", "undo0 do0"),
    ("rejected", "do0 undo1 do1 undo0"),
    ("rejected", "do0 undo0 do1 undo1"),
    ("rejected", "do0 do1 undo0 undo1"),
    ("rejected", "do0 do1 do2 undo2 undo1 undo0"),
    ("rejected", "do3 undo3"),
    ("rejected", "do0 confirm0 undo0"),
    ("committed", "confirm0 do0 do1 do2 do3 do4"),
    ("committed", "do0 confirm0 do1 do2 do3 do4"),
    ("committed", "do1 do0 do2 confirm0 do3 do4"),
    ("committed", "do0 do1 do2 do3 confirm0 do4"),
    ("committed", "do0 do1 do2 confirm0 confirm1 do3 do4"),
]


@pytest.mark.parametrize(("outcome", "did"), RIGHT + WRONG)
def test_order_within_a_store(outcome, did):
    summary = Planted(kinds=[ORDER]).op("x", outcome, did=did).analyse().summary
    assert summary.violation_examples == ({"partial": ["x"]} if (outcome, did) in WRONG else {})


@settings(max_examples=20)
@given(st.lists(st.sampled_from(RIGHT + WRONG), min_size=1, max_size=12), st.randoms(use_true_random=False))
def test_other_operations_in_between_change_nothing(operations, chance):
    planted, left = Planted(kinds=[ORDER]), {}
    for number, (outcome, did) in enumerate(operations):
        planted.op(str(number), outcome)
        left[str(number)] = did.split()
    while waiting := [op_id for op_id in left if left[op_id]]:
        op_id = chance.choice(waiting)
        planted.witness(op_id, left[op_id].pop(0))
    assert planted.analyse().operations["violation"].notna().tolist() == [op in WRONG for op in operations]


@pytest.mark.parametrize(
    "change", [{"store": "a"}, {"store": "elsewhere"}, {"kind": 1}, {"step": 2}, {"step": 99}, {"verb": "go"}]
)
def test_a_witness_that_the_step_could_not_have_written(change):
    planted = Planted().op("x", did="do0 do1")
    planted.rows["witnesses"][-1] |= change
    assert planted.analyse().summary.violation_examples == {"partial": ["x"]}


def test_two_stray_witnesses_are_not_one_action_twice():
    planted = Planted().op("x", did="do0 do1")
    for row in planted.rows["witnesses"]:
        row["kind"] = 1
    assert planted.analyse().summary.violation_examples == {"partial": ["x"]}
