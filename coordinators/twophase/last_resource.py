"""The one step that can neither prepare nor go first: a call to an API store, once the rest have prepared.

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
from coordinators.twophase.intents import Call, Intents, Request
from coordinators.twophase.log import Attempt, Decision, Log, write_at
from coordinators.twophase.steps import first_calls

POINTS = around("log-intent", needs=Need.LAST_RESOURCE)


def last_step(transaction: Transaction) -> Step | None:
    """The transaction's last resource: the API step that is no first call, wherever it stands."""
    later = transaction.steps[len(first_calls(transaction)) :]
    return next((step for step in later if step.api), None)


def intended_step(request: Request) -> Step:
    """The step that an intent is about. In a log of release 0.2 it may be one that now goes first."""
    return [step for step in request.operation.transaction.steps if step.api][-1]


async def ask(request: Request, call: Call) -> Reply:
    """The provider's answer, as the operation's outcome."""
    operation, returned, step = request.operation, list(request.returned), intended_step(request)
    try:
        returned[step.index] = await call(operation.at(step, returned[: step.index]), step, Verb.DO)
    except Refused as refusal:
        return Reply(Outcome.REJECTED, str(refusal))
    return Request(operation, returned).commit()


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
        point = point or ("log-commit" if reply.outcome is Outcome.COMMITTED else "log-rejected")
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
