"""An operation that the crash matrix parks on purpose has one right end, and any other is a violation."""

import pytest

from coordinators.points import Need
from harness.runfolder.records import Evidence, KindRecord, StepRecord
from tests.harness.analysis.planted import TRANSFER, Planted


def kind(name=Need.PARKING.kind, writes=False, after_commit=False):
    first = StepRecord(name="nothing", store="a", writes=writes)
    last = StepRecord(name="refused", store="b", writes=False, after_commit=after_commit)
    return KindRecord(name=name, steps=[first, last])


PARKS, FOLLOW_UP = kind(), kind(Need.PARKED_FOLLOW_UP.kind, after_commit=True)


@pytest.mark.parametrize(
    ("kind", "outcome", "did", "left", "violation"),
    [
        (PARKS, "unknown", "do0", "parked", None),
        (PARKS, "aborted", "", "", None),
        (FOLLOW_UP, "committed", "do0", "parked", None),
        (PARKS, "unknown", "do0", "", "partial"),  # it was forgotten
        (PARKS, "unknown", "do0", "parked open", "stuck"),  # the log never learnt that it is parked
        (PARKS, "committed", "do0", "parked", "parked"),
        (PARKS, "rejected", "do0", "parked", "parked"),
        (PARKS, "unknown", "do0 do0", "parked", "parked"),
        (PARKS, "unknown", "do0 do1", "parked", "parked"),
        (PARKS, "unknown", "", "parked", "parked"),
        (kind("the user's own"), "unknown", "do0", "parked", "parked"),
        (kind(writes=True), "unknown", "do0", "parked", "parked"),
    ],
)
def test_only_the_arranged_end_is_consistent(kind, outcome, did, left, violation):
    evidence = Evidence(
        parked={"op": "refused"} if "parked" in left else {}, unfinished=["op"] * ("open" in left)
    )
    planted = Planted(kinds=(TRANSFER, kind), evidence=evidence).op("fine", did="do0 do1")
    summary = planted.op("op", outcome, did=did, kind=1).analyse().summary

    assert [name for name, count in summary.violations.items() if count] == [violation] * bool(violation)
    assert summary.verdict == ("violated" if violation else "consistent")
