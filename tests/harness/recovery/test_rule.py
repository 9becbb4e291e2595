"""The rule for a prepared branch, and the reading of the events that it rests on."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from coordinators.marks import Mark
from coordinators.model import Outcome
from coordinators.points import Points, Subject
from harness.recovery.rule import Action, Facts, Providers, rule
from harness.runfolder.tables import EVENTS
from harness.runfolder.trail import Trail, read_trail

STORES = frozenset("abc")
some_stores = st.frozensets(st.sampled_from(sorted(STORES)))


@seed(1)
@given(st.data(), st.booleans(), some_stores)
def test_no_loss_of_evidence_splits_a_transaction(data, log_lost, unread):
    """Each operation has an attempt that failed, and one that may have begun to commit."""
    prepared, trail, owed, half = {}, Trail(), {}, set()
    for op_id in "123":
        committed = data.draw(some_stores)
        prepared[f"{op_id}-failed"] = data.draw(some_stores) - unread
        prepared[f"{op_id}-last"] = (STORES - committed if committed else data.draw(some_stores)) - unread
        half |= {f"{op_id}-last"} if committed else set()
        if committed - unread and STORES - committed - unread:
            owed[op_id] = STORES - committed - unread
        for attempt in (f"{op_id}-failed", f"{op_id}-last"):
            if data.draw(st.booleans()):
                trail.op_ids[attempt] = op_id
                if attempt in half and data.draw(st.booleans()):
                    trail.commits_sent.add(attempt)
    prepared = {attempt: stores for attempt, stores in prepared.items() if stores}
    facts = Facts(prepared, trail, None, log_lost, owed, all_seen=not unread)
    for attempt in prepared:
        assert rule(facts, attempt).action in (
            Action.LEAVE,
            Action.COMMIT if attempt in half else Action.ROLL_BACK,
        )


@pytest.mark.parametrize(
    ("known", "logged", "log_lost", "owed", "all_seen", "action"),
    [
        (True, None, False, {}, True, Action.ROLL_BACK),
        (False, None, False, {}, True, Action.LEAVE),  # its coordinator's file is missing
        (True, None, False, {}, False, Action.LEAVE),
        (True, None, True, {}, True, Action.LEAVE),
        (True, None, True, {"op": {"b"}}, False, Action.COMMIT),
        (False, {}, False, {}, False, Action.ASK_LOG),
        (False, {}, False, {"op": {"b"}}, True, Action.LEAVE),  # an old copy of the log
        (False, {"x": Outcome.ABORTED}, False, {"op": {"b"}}, True, Action.ROLL_BACK),
    ],
)
def test_the_action_for_each_kind_of_evidence(known, logged, log_lost, owed, all_seen, action):
    facts = Facts({"x": {"b"}}, Trail({"x": "op"} if known else {}), logged, log_lost, owed, all_seen)
    assert rule(facts, "x").action is action


@pytest.mark.parametrize(
    ("answered", "confirms", "action"),
    [
        ([], False, Action.DROP),
        (["do"], False, Action.COMMIT),
        (["do"], True, Action.DROP),
        (["do", "confirm"], True, Action.COMMIT),
    ],
)
def test_with_the_provider_gone_a_commit_needs_all_its_answers(tmp_path, answered, confirms, action):
    (tmp_path / "events").mkdir()
    with (tmp_path / "events/0-coordinator.tsv").open("wb") as file:
        for verb in answered:
            Points(file.write).note("after-call", Subject("op", "card", 1, verb, "x"), Mark.APPLIED)
    intent = {"x": Outcome.UNKNOWN}
    facts = Facts({"x": {"b"}}, read_trail(tmp_path), intent, False, {}, True, Providers.GONE, confirms)
    assert rule(facts, "x").action is action


def test_damaged_events_are_named_and_the_rest_are_read(tmp_path):
    for name in ("events", "logs"):
        (tmp_path / name).mkdir()
    (tmp_path / "logs/coordinator-2.log").touch()
    with (tmp_path / "events/0-coordinator.tsv").open("wb") as file:
        Points(file.write).note("before-commit", Subject("op", "a", attempt="x"), Mark.COMMIT_SENT)
        file.write(b"12\tbefore-commit\tcommit-sent\t\xff")
    (tmp_path / "events.parquet").write_bytes(b"PAR1" + EVENTS.serialize().to_pybytes())
    trail = read_trail(tmp_path)
    assert (trail.op_ids, trail.commits_sent) == ({"x": "op"}, {"x"})
    signs = "events.parquet cannot be read", "0-coordinator.tsv is damaged", "coordinator-2.tsv is missing"
    assert all(sign in damage for sign, damage in zip(signs, trail.damage, strict=True))
