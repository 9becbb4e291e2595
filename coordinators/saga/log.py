"""Saga state on the log server. A state and the command that it awaits are written together.

Each write names the version that it follows, so of two coordinators that move one saga, one wins
and the other adopts what was stored.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from coordinators.model import Operation, Transaction
from coordinators.runtime.pruning import SqlMemory
from coordinators.saga.machine import State
from coordinators.stores import codec
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.stores.inbox import Stale
from coordinators.stores.message import Message, Row

SCHEMA = (
    """CREATE TABLE indoubt_saga (
        op_id text COLLATE "C" PRIMARY KEY, version int NOT NULL, born_ms bigint NOT NULL,
        home text NOT NULL, phase text NOT NULL, body text NOT NULL)""",
    "CREATE INDEX ON indoubt_saga (born_ms)",
    "CREATE INDEX ON indoubt_saga (home) WHERE phase = 'open'",
    """CREATE FUNCTION indoubt_save(
        _op_id text, _version int, _born_ms bigint, _home text, _phase text, _body text,
        _relay text, _message text, OUT won bool, OUT stored text, OUT sent bigint)
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
    BEGIN
        IF _version = 1 THEN
            INSERT INTO indoubt_saga SELECT _op_id, 1, _born_ms, _home, _phase, _body
            FROM (SELECT closed_ms FROM indoubt_watermark FOR SHARE) AS watermark WHERE _born_ms >= closed_ms
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE indoubt_saga SET version = _version, phase = _phase, body = _body
            WHERE op_id = _op_id AND version = _version - 1;
        END IF;
        won := FOUND;
        IF NOT won THEN
            SELECT body INTO stored FROM indoubt_saga WHERE op_id = _op_id;
        ELSIF _message IS NOT NULL THEN
            INSERT INTO indoubt_outbox (op_id, born_ms, relay, body)
            VALUES (_op_id, _born_ms, _relay, _message) RETURNING seq INTO sent;
        END IF;
    END $$""",
)


class Saga(NamedTuple):
    operation: Operation
    state: State
    version: int
    home: str  # the coordinator that drives it, while that one lives
    trace: str
    deadline_ms: int
    expires_ms: int | None  # of the command that it awaits


def saga_memory(database: Database) -> SqlMemory:
    return SqlMemory(database, "indoubt_saga", ("indoubt_saga WHERE phase <> 'finished'",))


class SagaLog:
    def __init__(self, database: Database, group: GroupCommit, transactions: Sequence[Transaction]) -> None:
        self._database = database
        self._group = group
        self._transactions = transactions

    async def save(self, saga: Saga, staged: Sequence[tuple[str, Message]]) -> tuple[Saga, list[Row]]:
        """Store the next version, with at most one command.

        Returns what stands, which is `saga` itself if we won, and the command's row if this call wrote it.
        """
        operation, state = saga.operation, saga.state
        phase = "parked" if state.parked else "open" if state.awaiting else "finished"
        body = codec.dumps([operation.pack(), *saga[1:]])
        relay, command = (staged[0][0], staged[0][1].encode()) if staged else (None, None)
        row = (operation.id, saga.version, operation.created_ms, saga.home, phase, body)
        won, stored, seq = await self._group.write(operation.id, "indoubt_save", *row, relay, command)
        if won or stored == body:  # the same body is our own write, whose first answer was lost
            return saga, [Row(seq, relay, command)] if seq and relay and command else []
        if stored is None:
            raise Stale
        return self._decode(stored), []

    async def load(self, op_ids: Collection[str]) -> list[Saga]:
        return [self._decode(body) for (body,) in await self._select("body", op_ids, ())]

    async def versions(self, op_ids: Collection[str], homes: Collection[str]) -> dict[str, int]:
        """Of these sagas, and of every open one of these homes."""
        return dict(await self._select("op_id, version", op_ids, homes))

    async def _select(self, columns: str, op_ids: Collection[str], homes: Collection[str]) -> Any:
        async with self._database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT {columns} FROM indoubt_saga WHERE op_id IN {connection.values(None, *op_ids)}"
                f" OR phase = 'open' AND home IN {connection.values(None, *homes)}"
            )
            if result.rows and columns == "body":  # a version only says what to load
                await self._database.standby.catch_up(connection)
        return result.rows

    def _decode(self, body: str) -> Saga:
        operation, state, *rest = codec.loads(body)
        return Saga(Operation.unpack(operation, self._transactions), State.unpack(state), *rest)
