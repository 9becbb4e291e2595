"""Intents in the decision log. An intent says that an API store is about to be called, and with what.

It is the attempt's row, so it races recovery's abort for the same key, and it pins the operation's id.
Nothing but the provider's answer replaces it, and nothing prunes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coordinators.model import Operation, Params, Reply, Transaction
from coordinators.stores import codec
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.twophase.log import INTENT, INTENTS, Attempt, Decision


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
