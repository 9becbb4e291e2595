"""The log's record of the calls that an operation's outcome must still confirm or undo.

A call's key names its operation and no attempt, so the record is the operation's, and outlasts the attempts
at its branches. Only the request that wrote it first may add calls to it, and none may once it is closed.
Nothing prunes it until it is settled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from coordinators.marks import Mark
from coordinators.model import Transaction
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.twophase.intents import Request
from coordinators.twophase.log import Attempt


class Phase(StrEnum):
    """A record only moves down this list, which the log knows as the order of the alphabet."""

    CALLING = "calling"
    CLOSED = "closed"  # by recovery, which is to settle it
    PARKED = "parked"
    SETTLED = "settled"


CALLS = "indoubt_calls"
OPEN = f"{CALLS} WHERE phase < '{Phase.PARKED}'"
PARKED = f"{CALLS} WHERE phase = '{Phase.PARKED}'"
UNSETTLED = f"{CALLS} WHERE phase < '{Phase.SETTLED}'"
SCHEMA = (
    f"""CREATE TABLE {CALLS} (
        op_id text COLLATE "C" PRIMARY KEY, attempt text NOT NULL, phase text COLLATE "C" NOT NULL,
        called int NOT NULL, request text NOT NULL, reason text NOT NULL, born_ms bigint NOT NULL)""",
    f"CREATE INDEX ON {CALLS} (born_ms)",
    f"CREATE INDEX ON {CALLS} (born_ms) WHERE phase < '{Phase.SETTLED}'",
    f"""CREATE FUNCTION indoubt_intend_call(
        _op_id text, _attempt text, _called int, _request text, _born_ms bigint)
    RETURNS {CALLS} LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE stored {CALLS};
    BEGIN
        INSERT INTO {CALLS} SELECT _op_id, _attempt, '{Phase.CALLING}', _called, _request, '', _born_ms
        FROM (SELECT closed_ms FROM indoubt_watermark FOR SHARE) AS watermark WHERE _born_ms >= closed_ms
        ON CONFLICT DO NOTHING;
        UPDATE {CALLS} SET called = _called, request = _request
        WHERE op_id = _op_id AND attempt = _attempt AND phase = '{Phase.CALLING}' AND called < _called;
        SELECT * INTO stored FROM {CALLS} WHERE op_id = _op_id;
        RETURN stored;
    END $$""",
    f"""CREATE FUNCTION indoubt_advance_calls(_op_id text, _phase text, _reason text)
    RETURNS {CALLS} LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE stored {CALLS};
    BEGIN
        UPDATE {CALLS} SET phase = _phase, reason = _reason WHERE op_id = _op_id AND phase < _phase;
        SELECT * INTO stored FROM {CALLS} WHERE op_id = _op_id;
        RETURN stored;
    END $$""",
)


class Calls(NamedTuple):
    attempt: str  # stands for the request that owns it, and has no branch
    phase: Phase
    called: int  # how many of the first steps may have been called
    request: Request  # with the answers to all but the last of those
    reason: str  # why it is parked


class CallLog(Protocol):
    mark: Mark  # what a write means to the measures

    async def intend(self, attempt: Attempt, request: Request, called: int) -> bool:
        """Say that so many steps may be called. False if the record is another's, closed, or too old."""

    async def advance(self, op_id: str, phase: Phase, reason: str = "") -> Calls | None:
        """Move the record on, unless it is further already. Returns what stands."""

    async def standing(self) -> dict[Attempt, Request]:
        """The records that are neither settled nor parked."""

    async def is_mixed(self, op_id: str) -> bool:
        """Whether a branch of the operation is known to have ended against its decision."""


@dataclass
class SqlCallLog:
    database: Database
    group: GroupCommit
    transactions: Sequence[Transaction]
    mark = Mark.LOGGED

    async def intend(self, attempt: Attempt, request: Request, called: int) -> bool:
        op_id = request.operation.id
        _, owner, phase, *_ = await self.group.write(
            op_id, "indoubt_intend_call", op_id, attempt.id, called, request.encode(), attempt.born_ms
        )
        return (owner, phase) == (attempt.id, Phase.CALLING)

    async def advance(self, op_id: str, phase: Phase, reason: str = "") -> Calls | None:
        return self._read(await self.group.write(op_id, "indoubt_advance_calls", op_id, phase, reason))

    async def standing(self) -> dict[Attempt, Request]:
        rows = await self.database.lasting_rows(f"SELECT attempt, request FROM {OPEN}")
        return {Attempt.parse(attempt): Request.decode(body, self.transactions) for attempt, body in rows}

    async def is_mixed(self, op_id: str) -> bool:
        async with self.database.session(chore=True) as connection:
            (found,) = await connection.call(
                f"SELECT store FROM indoubt_mixed WHERE op_id = {connection.literal(op_id)}"
            )
        return bool(found.rows)

    def _read(self, row: Sequence[Any]) -> Calls | None:
        _, attempt, phase, called, body, reason, _ = row
        if attempt is None:
            return None
        return Calls(attempt, Phase(phase), called, Request.decode(body, self.transactions), reason)
