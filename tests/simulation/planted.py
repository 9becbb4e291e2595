"""Bugs that the simulation must find. Each is a few lines in place of the real ones."""

from typing import NamedTuple

from coordinators.model import Outcome, Reply, Verb
from coordinators.saga.machine import State
from coordinators.saga.participant import Participant
from coordinators.stores import standby
from coordinators.stores.inbox import Entry, Status
from coordinators.stores.local import SqlStore
from coordinators.twophase import calling, settling
from coordinators.twophase.calling import Calling
from coordinators.twophase.recovery import Recovery
from tests.simulation.schedule import SHORT_RETENTION_S, Fault

_finish, _apply, _try = Recovery.finish, SqlStore.apply, Participant._try
_answer, _settle = State.answer.fget, Calling._settle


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


async def _void_only_before_a_crash(self, request, called, reply, prefix=""):
    if prefix:
        request, called = request._replace(returned=[]), 0
    return await _settle(self, request, called, reply, prefix)


async def _void_only_what_was_answered(request, called, call):
    await settling.undo_calls(request, len(request.returned), call)


class Bug(NamedTuple):
    protocol: str
    swap: tuple  # what `seams.swapped` takes
    violation: str
    # Most schedules cannot show it. So that a short search will do, each gets these faults beside its own.
    faults: tuple = ()
    features: tuple = ()


def at(point, kind="kill", lasts_s=0.1):
    return Fault(kind, 0, point, 0, lasts_s)


PLANTED = {
    "a rollback after a logged commit": Bug(
        "2pc", (Recovery, "finish", _always_roll_back), "partial", (at("half-done"),)
    ),
    "a step applied after its undo": Bug(
        "saga",
        (SqlStore, "apply", _forget_the_undone_step),
        "duplicate",
        (at("message", "repeated-message", 0.5)._replace(times=4),),
    ),
    "a cancel that does not bar its step": Bug(
        "saga-direct", (Participant, "_try", _cancel_without_barring), "partial"
    ),
    "a decision pruned before its branch ends": Bug(
        "2pc",
        (Recovery, "prepared_ms", _see_no_prepared_branch),
        "partial",
        (at("before-commit", "crash-store", 2 * SHORT_RETENTION_S), at("after-commit")),
        ("pruning",),
    ),
    "acting on a commit that the standby lacks": Bug(
        "saga-direct",
        (standby.Standby, "barrier", lambda self, connection: ()),
        "partial",
        (at("before-do-commit", "cancelled-failover"),),
        ("failover",),
    ),
    "no void after a crash": Bug(
        "2pc",
        (Calling, "_settle", _void_only_before_a_crash),
        "partial",
        (at("after-first-calls"),),
        ("calls-first",),
    ),
    "no void of a call whose answer was not logged": Bug(
        "2pc",
        (calling, "undo_calls", _void_only_what_was_answered),
        "partial",
        (at("after-call"),),
        ("calls-first",),
    ),
    "a parked operation answered as committed": Bug(
        "saga-direct", (State, "answer", property(_call_it_committed)), "parked"
    ),
}
