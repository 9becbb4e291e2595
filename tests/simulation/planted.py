"""Bugs that the simulation must find. Each is a few lines in place of the real ones, and needs a fault."""

from typing import NamedTuple

from coordinators.model import Outcome, Reply, Verb
from coordinators.saga.machine import State
from coordinators.saga.participant import Participant
from coordinators.stores import standby
from coordinators.stores.inbox import Entry, Status
from coordinators.stores.local import SqlStore
from coordinators.twophase.recovery import Recovery

_finish, _apply, _try = Recovery.finish, SqlStore.apply, Participant._try
_answer = State.answer.fget


async def _always_roll_back(self, store, attempt, commit):
    await _finish(self, store, attempt, False)


async def _forget_the_undone_step(self, write):
    returned = await _apply(self, write)
    if write.verb is Verb.UNDO:
        key = f"op_id = '{write.operation.id}' AND step = {write.step.index} AND verb = 'do'"
        await self._database.write(f"DELETE FROM indoubt_inbox WHERE {key}")
    return returned


async def _cancel_without_barring(self, order):
    if order.command.verb is Verb.CANCEL and not order.step.api:
        return Entry(Status.CANCELLED)
    return await _try(self, order)


async def _see_no_prepared_branch(self):
    return []


def _call_it_committed(state):
    return Reply(Outcome.COMMITTED) if state.parked else _answer(state)


class Bug(NamedTuple):
    protocol: str
    swap: tuple  # what `seams.swapped` takes
    violation: str
    # Most schedules cannot show it, so a short search keeps to those that may.
    suits: object = lambda schedule: True
    feature: str | None = None


def has(schedule, *kinds):
    return any(fault.kind in kinds for fault in schedule.faults)


def killed_at(schedule, *points):
    return any(fault.kind == "kill" and fault.on in points for fault in schedule.faults)


def may_park(schedule):
    return any("may be refused" in transaction.name for transaction in schedule.transactions)


_DECIDED = ("after-log-commit", "before-commit", "half-done")
PLANTED = {
    "a rollback after a logged commit": Bug(
        "2pc", (Recovery, "finish", _always_roll_back), "partial", lambda each: killed_at(each, *_DECIDED)
    ),
    "a step applied after its undo": Bug(
        "saga",
        (SqlStore, "apply", _forget_the_undone_step),
        "duplicate",
        lambda each: has(each, "late-message", "repeated-message"),
    ),
    "a cancel that does not bar its step": Bug(
        "saga-direct", (Participant, "_try", _cancel_without_barring), "partial"
    ),
    "a decision pruned before its branch ends": Bug(
        "2pc",
        (Recovery, "prepared_ms", _see_no_prepared_branch),
        "partial",
        lambda each: each.prunes and killed_at(each, *_DECIDED),
    ),
    "acting on a commit that the standby lacks": Bug(
        "saga-direct",
        (standby.Standby, "barrier", lambda self, connection: ()),
        "partial",
        lambda each: has(each, "cancelled-failover"),
        "failover",
    ),
    "a parked operation answered as committed": Bug(
        "saga-direct",
        (State, "answer", property(_call_it_committed)),
        "parked",
        may_park,
    ),
}
