"""The one step of a transaction that cannot prepare: a call to an API store, made once the rest have.

What is durable at each stage, and so what a crash there means:

1. Every branch is prepared. The log has no row, so recovery aborts, and no call was sent.
2. The log has the intent. The call may have been sent, so nobody may abort: recovery asks again.
3. The log has the provider's answer, which is the decision. Recovery commits or rolls back by it.

The branches keep their locks until then, however long the provider takes or stays away.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from coordinators.model import Operation, Outcome, Params, Refused, Reply, Step, Transaction, Verb
from coordinators.points import Need, Points, Subject, around
from coordinators.retry import until_done
from coordinators.stores.api.client import Api
from coordinators.twophase.intents import Intents, Request
from coordinators.twophase.log import COMMITTED, Attempt, Decision, Log, write_at
from coordinators.unable import Unable

POINTS = around("log-intent", needs=Need.LAST_RESOURCE)


def last_step(transaction: Transaction) -> Step | None:
    """The step that is the transaction's last resource, wherever it stands among the others."""
    return next((step for step in transaction.steps if step.api), None)


async def ask(request: Request, call: Callable[[Operation, Step, Verb], Awaitable[Params]]) -> Reply:
    """The provider's answer, as the operation's outcome."""
    operation, returned = request.operation, list(request.returned)
    step = last_step(operation.transaction)
    assert step
    try:
        returned[step.index] = await call(operation.at(step, returned[: step.index]), step, Verb.DO)
    except Refused as refusal:
        return Reply(Outcome.REJECTED, str(refusal))
    if step.confirm:  # under the same intent, so that a crash cannot lose it
        try:
            await call(operation.at(step, returned), step, Verb.CONFIRM)
        except Refused as refusal:
            raise Unable(
                f'store "{step.store}" took a step and then refused its confirm ({refusal}), and'
                " two-phase commit has no way back from a call. Let the step's do make that check"
            ) from None
    return COMMITTED


@dataclass(frozen=True)
class LastResource:
    apis: Mapping[str, Api]
    intents: Intents
    log: Log
    points: Points

    async def intend(self, attempt: Attempt, request: Request) -> Decision:
        write = partial(self.intents.write, attempt, request)
        return await self._write("log-intent", attempt, request, write)

    async def settle(self, attempt: Attempt, request: Request, point: str = "") -> Decision:
        """Ask the provider until it answers, and log that. Only for an attempt whose intent stands."""
        reply = await ask(request, partial(self._call, attempt))
        point = point or ("log-commit" if reply is COMMITTED else "log-rejected")
        write = partial(self._record, attempt, request.operation.id, reply)
        return await self._write(point, attempt, request, write)

    async def _record(self, attempt: Attempt, op_id: str, reply: Reply) -> Decision:
        return await self.intents.answer(attempt, op_id, reply)

    async def _call(self, attempt: Attempt, operation: Operation, step: Step, verb: Verb) -> Params:
        call = partial(self.apis[step.store].call, operation, step, verb, attempt.id)
        return await until_done(
            call, self.points, Subject(operation.id, step.store, step.index, verb, attempt.id)
        )

    async def _write(
        self, point: str, attempt: Attempt, request: Request, write: Callable[[], Awaitable[Decision]]
    ) -> Decision:
        subject = Subject(request.operation.id, attempt=attempt.id)
        return await write_at(self.points, point, subject, self.log.mark, write)
