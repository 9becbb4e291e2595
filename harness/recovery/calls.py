"""Confirms or undoes the calls of two-phase commit once its processes are gone.

The witnesses show which operations have a call that is still open. Once no branch is prepared they also
show whether each has committed, so the log is needed only for the columns that its steps returned.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from coordinators.messaging import follow_ups
from coordinators.model import (
    Failed,
    Invalid,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    Step,
    Transaction,
    Verb,
)
from coordinators.runtime.resources import Resources
from coordinators.stores.message import new_id
from coordinators.twophase.coordinator import ABANDONED
from coordinators.twophase.intents import Request
from coordinators.twophase.log import COMMITTED
from coordinators.twophase.mixed import MIXED
from coordinators.twophase.settling import confirm_calls, undo_calls
from coordinators.twophase.steps import first_calls, settles_calls
from harness.recovery.leftovers import StoppedTrial
from harness.recovery.mixed import has_committed
from harness.recovery.providers import answer_intent, stopped_providers
from harness.recovery.sagas import Done, Sagas, Unfinished, standing, stands
from harness.systems.system import has_follow_ups


class StoppedCalls(Sagas):
    """Its after_commit steps are finished as a saga's are."""

    def __init__(self, trial: StoppedTrial, resources: Resources, in_doubt: bool) -> None:
        """While a branch is `in_doubt`, no call is settled."""
        super().__init__(trial.replayed_workload, trial.start, trial.stores, resources, replays=False)
        self._log = trial.log
        self._in_doubt = in_doubt
        self._providers = stopped_providers(self._workload, trial.stores, resources)
        self._refused: dict[str, str] = {}  # why, by operation

    async def unfinished(self) -> list[Unfinished]:
        found, parked, followed = {}, await self._parked(), await self._followed()
        for op_id, transaction, done in self._unsettled(await standing(self._databases.values()), parked):
            steps = ", ".join(step.name for step in transaction.steps if stands(step, done))
            if reason := self._refused.get(op_id) or parked.get(op_id):
                found[op_id] = Unfinished(op_id, f"parked: {reason}", "retry")
            elif op_id in followed or has_committed(transaction, done):
                found[op_id] = Unfinished(op_id, f"committed; in effect: {steps}", "confirm its calls")
            else:
                action = "undo its calls, or confirm them if it commits"
                found[op_id] = Unfinished(op_id, f"open; in effect: {steps}", action)
        if has_follow_ups(self._workload):  # otherwise no store has an outbox
            found |= {each.op_id: each for each in await super().unfinished()}
        return list(found.values())

    async def finish(self) -> None:
        witnessed = {} if self._in_doubt else await standing(self._databases.values())
        parked, followed = await self._parked(), await self._followed()
        for op_id, transaction, done in self._unsettled(witnessed, parked):
            committed = op_id in followed or has_committed(transaction, done)
            try:
                await self._settle(Request(self._operation(op_id, transaction), []), done, committed)
            except (Refused, Invalid) as refusal:
                self._refused[op_id] = str(refusal)
            else:
                if self._log and op_id in parked:
                    await self._log.unpark(op_id)
        if has_follow_ups(self._workload):
            await super().finish()

    async def _parked(self) -> dict[str, str]:
        """Why, by operation. With no log, only the witnesses are left to show them."""
        with suppress(Failed, Invalid):
            return await self._log.parked() if self._log else {}
        return {}

    async def _followed(self) -> set[str]:
        """The operations with an after_commit step that waits or is parked. So they have committed."""
        if not has_follow_ups(self._workload):
            return set()
        parked = {letter.op_id for database in self._own.values() for letter in await database.letters()}
        return parked | {message.key async for _, _, message in self._follow_ups()}

    async def _settle(self, request: Request, done: Done, committed: bool) -> None:
        """`committed` is what the stores show."""
        transaction = request.operation.transaction
        reply = await self._outcome(request.operation.id, committed)
        if reply.outcome is Outcome.COMMITTED:
            if not all(stands(step, done) for step in transaction.steps if not step.api):
                raise Refused(MIXED.reason)
            operation, returned = await confirm_calls(request, reply, self._call)
            if messages := follow_ups.messages(operation, returned, new_id()):
                await self._stores[next(iter(self._own))].send(messages)
        elif committed:
            raise Refused(MIXED.reason)
        else:
            called = sum((step.index, Verb.DO) in done for step in first_calls(transaction))
            await undo_calls(request, called, self._call)

    async def _outcome(self, op_id: str, committed: bool) -> Reply:
        """The log is written first, so that a coordinator that lives meets it."""
        reply = COMMITTED if committed else ABANDONED
        if not self._log:
            return reply
        while (decision := await self._log.conclude(op_id, reply)).open:  # an intent with no branch
            await answer_intent(self._log, decision.attempt, self._workload, self._databases)
        return decision.reply

    async def _call(self, operation: Operation, step: Step, verb: Verb) -> Params:
        return await self._providers[step.store].call(operation, step, verb)

    def _unsettled(
        self, witnessed: Mapping[str, tuple[int, Done]], parked: Collection[str]
    ) -> Iterator[tuple[str, Transaction, Done]]:
        """The operations with a step in effect that lack a confirm, an undo or an after_commit step.

        Those that are `parked` may only look complete: the call that is witnessed may have had other values.
        """
        for op_id, (kind, done) in witnessed.items():
            transaction = self._transactions[kind]
            begun = any(stands(step, done) for step in transaction.steps)
            whole = all((step.index, verb) in done for step, verb in transaction.path)
            whole &= all(stands(step, done) for step in (*transaction.steps, *transaction.follow_ups))
            if op_id in parked or (settles_calls(transaction) and begun and not whole):
                yield op_id, transaction, done
