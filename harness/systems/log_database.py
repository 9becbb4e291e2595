"""A trial's database on the log server."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from coordinators.engines import LOG_ENGINE
from coordinators.model import Outcome, Reply, now_ms
from coordinators.points import Points
from coordinators.stores import outbox, standby, tail
from coordinators.stores.database import Database
from coordinators.twophase.call_log import CALLS, PARKED, UNSETTLED, Phase
from coordinators.twophase.log import INTENT, INTENTS, Attempt, Decision
from coordinators.twophase.recovery import PRESUMED
from harness.engines.databases import create_database, drop_database
from harness.engines.engine import Server
from harness.engines.model import PATIENT


@dataclass(frozen=True)
class LogTables:
    """What a system keeps on the log server."""

    schema: tuple[str, ...]
    unfinished: str = ""  # a query for the operations that it has yet to finish
    parked: str = ""  # and one for those that it has left for a person
    outbox: bool = False
    decisions: bool = False  # of two-phase commit

    @property
    def count(self) -> int:
        return sum(statement.startswith("CREATE TABLE") for statement in self.schema) + self.outbox


class LogDatabase:
    def __init__(self, server: Server, name: str, tables: LogTables) -> None:
        self.address = replace(server.address, database=name)
        self.server = server
        self._tables = tables
        self._database = Database(LOG_ENGINE, self.address, PATIENT, Points(), site="log")

    async def create(self, *, tailed: bool, synchronous: bool = False) -> None:
        ours = [*self._tables.schema, *standby.SCHEMA * synchronous]
        if self._tables.outbox:
            ours += *outbox.schema(self._database.dialect), *(tail.schema(LOG_ENGINE) if tailed else ())
        await create_database(self.server, self.address.database, (), ours, where="")

    async def drop(self) -> None:
        self.close()
        await drop_database(self.server, self.address.database)

    def close(self) -> None:
        self._database.close()

    async def unfinished(self) -> set[str]:
        query = self._tables.unfinished
        return {op_id for (op_id,) in await self._database.rows(query)} if query else set()

    async def parked(self) -> dict[str, str]:
        """The reason, by operation, where two-phase commit had a confirm or an undo refused."""
        return dict(await self._rows_if_kept(CALLS, f"SELECT op_id, reason FROM {PARKED}"))

    async def unpark(self, op_id: str) -> None:
        """Say that its calls are settled after all."""
        async with self._database.session(chore=True) as connection:
            await connection.write(
                f"SELECT indoubt_advance_calls{connection.values(op_id, Phase.SETTLED, '')}"
            )

    async def unsettled(self) -> list[str]:
        rows = await self._rows_if_kept(CALLS, f"SELECT op_id, phase FROM {UNSETTLED} ORDER BY 1")
        return [op_id for op_id, _ in rows]

    async def was_used(self) -> bool:
        """False of a database that was made again, whose lack of a decision means nothing."""
        used = "SELECT 1 FROM indoubt_lease UNION ALL SELECT 1 FROM indoubt_decision LIMIT 1"
        return bool(await self._database.rows(used))

    async def commits(self) -> dict[str, str]:
        """The operation of each attempt whose commit has not been pruned."""
        query = f"SELECT attempt, op_id FROM indoubt_decision WHERE outcome = '{Outcome.COMMITTED}'"
        return {attempt: str(op_id) for attempt, op_id in await self._database.rows(query)}

    async def mixed(self) -> list[tuple[str, str]]:
        """Each operation, with a store whose branch ended against the decision. Older logs keep none."""
        # An abort names no operation, and recovery may have known only the attempt.
        query = "SELECT coalesce(op_id, attempt), store FROM indoubt_mixed ORDER BY 1, 2"
        return await self._rows_if_kept("indoubt_mixed", query)

    async def _rows_if_kept(self, table: str, query: str) -> list[tuple[str, str]]:
        [(kept,)] = await self._database.rows(f"SELECT to_regclass('{table}') IS NOT NULL")
        return [(op_id, text) for op_id, text in await self._database.rows(query)] if kept else []

    async def decision(self, attempt: str) -> Outcome | None:
        """Unknown for an intent."""
        if not self._tables.decisions:
            return None
        async with self._database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT outcome FROM indoubt_decision WHERE attempt = {connection.literal(attempt)}"
            )
        return _outcome(result.rows[0][0]) if result.rows else None

    async def intent(self, attempt: str) -> str | None:
        """Its request, if it still stands."""
        async with self._database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT reason FROM {INTENTS} AND attempt = {connection.literal(attempt)}"
            )
        return str(result.rows[0][0]) if result.rows else None

    async def conclude(self, op_id: str, reply: Reply) -> Decision:
        """Write the operation's outcome unless it has one. Returns what stands."""
        attempt = Attempt(secrets.token_hex(4), now_ms(), 0)
        return Decision.of(await self._call("indoubt_decide", attempt.id, op_id, reply))

    async def settle(self, attempt: str) -> Outcome:
        """Write the attempt's abort unless it has a row. Returns what stands: unknown, for an intent."""
        if not self._tables.decisions:
            return Outcome.ABORTED
        return await self._write("indoubt_decide", attempt, None, PRESUMED)

    async def answer(self, attempt: str, op_id: str, reply: Reply) -> Outcome:
        """Put the provider's answer in place of an intent. Returns what stands."""
        return await self._write("indoubt_answer", attempt, op_id, reply)

    async def _write(self, function: str, attempt: str, op_id: str | None, reply: Reply) -> Outcome:
        _, _, outcome, *_ = await self._call(function, attempt, op_id, reply)
        return _outcome(outcome or Outcome.ABORTED)  # too old for a row, so it can never commit

    async def _call(self, function: str, attempt: str, op_id: str | None, reply: Reply) -> Sequence[Any]:
        async with self._database.session(chore=True) as connection:
            row = connection.values(attempt, op_id, *reply, Attempt.parse(attempt).born_ms)
            (result,) = await connection.write(f"SELECT * FROM {function}{row}")
        return result.rows[0]


def _outcome(stored: object) -> Outcome:
    return Outcome.UNKNOWN if stored == INTENT else Outcome(str(stored))
