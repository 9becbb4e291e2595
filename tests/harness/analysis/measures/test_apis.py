"""What a trial says of an API store, from histories in which every fact is planted."""

import pytest

from harness.report.explain import explain
from harness.runfolder.records import ApiRecord, Evidence, KindRecord, StepRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic

CHECKOUT = KindRecord(
    name="checkout",
    steps=[
        StepRecord(name="order", store="shop", undo=True),
        StepRecord(name="charge", store="card", undo=True),
        StepRecord(name="ship", store="shop"),
    ],
)


def planted(protocol="saga", idempotent=True, **fields):
    return Planted(protocol, [CHECKOUT], apis={"card": ApiRecord(idempotent=idempotent)}, **fields)


def customers(**fields):
    trial = planted(idempotent=False, **fields)
    trial.op("t1-1", did="do0 do1 do2").action("t1-1", "do1", called=2.0)
    trial.op("t1-2", "unknown", did="do0 do1 do2")  # served, and never told
    trial.op("t1-3", "unknown", did="do1")  # charged, with no order
    trial.op("t1-4", did="do0 do1 do1 do2").action("t1-4", "do1", called=[2.0, 6.0], withheld=2.1)
    trial.op("t1-5", "unknown", did="do0 do1 undo1 undo0")  # refunded
    trial.op("t1-6", "rejected", did="do0 do1 do1 undo1 undo0")  # one of two charges was refunded
    return trial.op("t1-7", "unknown", did="do0 undo0")  # declined


def test_charges_are_counted_from_the_providers_own_record():
    summary = customers().analyse().summary
    assert summary.apis["card"].model_dump() == {
        "steps": ["charge"],
        "idempotent": False,
        "calls": 3,
        "lost_replies": 1,
        "repeats": 1,
        "errors": {},
        "mismatched": 0,
        "failing": {},
        "applied": 5,
        "applied_unknown": 2,
        "applied_partial": 2,
        "applied_twice": 2,
    }
    assert (summary.applied_unknown, summary.violations["partial"], summary.violations["duplicate"]) == (
        1,
        1,
        2,
    )


def test_errors_are_counted_by_status_and_an_action_that_only_met_errors_by_their_cause():
    trial, call = planted(), {"store": "card", "step": 1, "verb": "do"}
    trial.op("t1-1", did="do0 do1 do2").action("t1-1", "do1", applied=2.5, mismatched=2.6)
    trial.op("t1-2", "unknown", did="do0")
    for op_id, status, cause in (("t1-1", 429, "busy"), ("t1-2", 429, "busy"), ("t1-2", 503, "try again")):
        trial.event(2.1, "erred", op_id, value=status, detail=cause, **call)
    card = trial.analyse().summary.apis["card"]
    assert (card.errors, card.mismatched, card.failing) == ({"429": 2, "503": 1}, 1, {"try again": 1})


@pytest.mark.parametrize(("unread", "counts"), [("card", (None, None, None)), ("shop", (5, None, 2))])
def test_what_an_unread_store_would_decide_is_not_counted_as_zero(unread, counts):
    card = customers(evidence=Evidence(unread={unread: "it does not answer"})).analyse().summary.apis["card"]
    assert (card.applied, card.applied_partial, card.applied_twice) == counts


def test_a_lost_answer_counts_as_time_in_the_call_and_its_effect_shows_from_the_commit():
    trial = planted().op("t1-1", answered=5.4, did="do0 do1 do2")
    trial.action("t1-1", "do0", started=2.0, wrote=2.01, apply_sent=2.01, applied=2.02)
    trial.action("t1-1", "do1", started=[2.02, 5.12], apply_sent=[2.02, 5.12], failed=5.02, applied=5.32)
    trial.action("t1-1", "do1", called=[2.03, 5.13], served=2.1, withheld=2.1, repeated=5.2)
    trial.event(3.0, "published", "t1-1")  # a resend, which the operation was not waiting for
    trial.action("t1-1", "do2", started=5.32, wrote=5.33, apply_sent=5.33, applied=5.4)
    summary = trial.analyse().summary
    parts_ms = {name: round(ms) for name, ms in summary.time_split.typical.parts_ms.items() if round(ms)}
    assert parts_ms == {"steps": 20, "commit": 80, "api": 3200, "waiting": 100}
    assert summary.locked_ms.max == pytest.approx(70)

    last = planted().op("t1-1", "unknown", did="do0 do1 do2")
    last.action("t1-1", "do0", applied=2.0).action("t1-1", "do2", applied=2.05)
    assert last.action("t1-1", "do1", served=2.1, applied=9).row("t1-1").exposed_ms == pytest.approx(100)


def test_explain_tells_a_call_from_a_commit_and_says_what_stands(tmp_path):
    trial = customers().action("t1-4", "do1", apply_sent=2.0, served=[2.1, 6.1], failed=5.0, applied=6.2)
    folder = synthetic.save(tmp_path, [trial])
    twice = explain(folder, "t1-4")
    for words in ("call sent", "call received", "took effect", "answer lost", "no answer", "call answered"):
        assert f"do charge in card: {words}" in twice
    assert "took effect 2 times, since that API ignores keys" in twice
    assert "do charge in card stands, and no database can roll it back" in explain(folder, "t1-3")
