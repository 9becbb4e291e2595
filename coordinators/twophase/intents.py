"""Intents in the decision log. An intent says that an API store is about to be called, and with what.

It is the attempt's row, so it races recovery's abort for the same key, and it pins the operation's id.
Nothing but the provider's answer replaces it, and nothing prunes it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coordinators.model import Operation, Outcome, Params, Reply, Step, Transaction, Verb
from coordinators.stores import codec
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.twophase.log import INTENT, INTENTS, Attempt, Decision
from coordinators.twophase.steps import settles_calls

Call = Callable[[Operation, Step, Verb], Awaitable[Params]]  # asks an API store until it answers


class Request(NamedTuple):
    """All that is needed to make the call again."""

    operation: Operation
    returned: Sequence[Params]  # by each step

    def encode(self) -> str:
        return codec.dumps([self.operation.pack(), self.returned])

    @classmethod
    def decode(cls, body: str, transactions: Sequence[Transaction]) -> "Request":
        operation, returned = codec.loads(body)
        return cls(Operation.unpack(operation, transactions), returned)

    def commit(self) -> Reply:
        """The commit to log. Where confirms may follow it, its reason keeps the columns for them."""
        settles = settles_calls(self.operation.transaction)
        return Reply(Outcome.COMMITTED, codec.dumps(self.returned) if settles else "")

    def as_committed(self, commit: Reply) -> "Request":
        return self._replace(returned=codec.loads(commit.reason))


@dataclass(frozen=True)
class Intents:
    database: Database
    group: GroupCommit
    transactions: Sequence[Transaction]

    async def write(self, attempt: Attempt, request: Request) -> Decision:
        """Returns what stands, which may be an abort, or another attempt's intent or outcome."""
        op_id, body = request.operation.id, request.encode()
        return Decision.of(
            await self.group.write(op_id, "indoubt_decide", attempt.id, op_id, INTENT, body, attempt.born_ms)
        )

    async def answer(self, attempt: Attempt, op_id: str, reply: Reply) -> Decision:
        """The first answer to be written stands."""
        return Decision.of(
            await self.group.write(op_id, "indoubt_answer", attempt.id, op_id, *reply, attempt.born_ms)
        )

    async def standing(self) -> dict[Attempt, Request]:
        rows = await self.database.lasting_rows(f"SELECT attempt, reason FROM {INTENTS}")
        return {Attempt.parse(attempt): Request.decode(body, self.transactions) for attempt, body in rows}
