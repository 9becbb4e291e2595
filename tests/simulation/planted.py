"""Bugs that the simulation must find. Each is a few lines in place of the real ones, and needs a fault."""

from coordinators.model import Verb
from coordinators.saga.participant import Participant
from coordinators.stores.inbox import Entry, Status
from coordinators.stores.local import SqlStore
from coordinators.twophase.recovery import Recovery

_finish, _apply, _try = Recovery.finish, SqlStore.apply, Participant._try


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


# Each is a protocol, and what `seams.swapped` takes.
PLANTED = {
    "a rollback after a logged commit": ("2pc", (Recovery, "finish", _always_roll_back)),
    "a step applied after its undo": ("saga", (SqlStore, "apply", _forget_the_undone_step)),
    "a cancel that does not bar its step": ("saga-direct", (Participant, "_try", _cancel_without_barring)),
    "a decision pruned before its branch ends": ("2pc", (Recovery, "prepared_ms", _see_no_prepared_branch)),
}
