"""What the answer says of an outside provider."""

from harness.report.answer import calls
from harness.runfolder.records import Evidence
from tests.harness.analysis.measures.test_apis import customers, planted
from tests.harness.report.answer.answered import answered, entries_of, findings


def test_a_second_charge_is_given_with_its_cause():
    found = answered([customers()])
    assert "“charge” at card took effect twice or more for 2 customers" in found.headline
    assert "ignores idempotency keys" in found.headline
    assert "took effect for 5 customers, 2 of whom got no answer" in findings(found)["saga"]


def test_a_record_that_was_not_read_gives_no_count():
    entries = entries_of([customers(evidence=Evidence(unread={"card": "it does not answer"}))])
    assert calls.unanswered(entries) == "The record of “charge” at card could not be read."


def test_only_a_protocol_that_prepares_pays_with_its_locks():
    saga = planted().op("t1-1", did="do0 do1 do2")
    two_phase = planted("2pc").op("t1-1", did="do0 do1 do2")
    two_phase.event(2.0, "wrote", "t1-1", store="shop", step=0, verb="do", attempt="t1-1/x1")
    two_phase.branch("t1-1", "shop", prepare_sent=2.0, prepared=2.01, commit_sent=2.49, committed=2.5)
    assert calls.locks_held(entries_of([saga])) == ""
    assert "while the provider works: 500 ms" in calls.locks_held(entries_of([two_phase]))
    assert "and each got an answer" in calls.unanswered(entries_of([saga]))
