"""A trial's database on the log server."""

from dataclasses import replace

from coordinators.model import Outcome
from coordinators.points import Points
from coordinators.stores import outbox, tail
from coordinators.stores.database import Database
from coordinators.twophase.log import Attempt
from coordinators.twophase.recovery import PRESUMED
from harness.engines import Server
from harness.engines.databases import create_database, drop_database
from harness.engines.sql_database import PATIENT
from harness.systems.table import Protocol


class LogDatabase:
    def __init__(self, server: Server, name: str, protocol: Protocol) -> None:
        self.address = replace(server.address, database=name)
        self._server = server
        self._protocol = protocol
        self._database = Database("postgres", self.address, PATIENT, Points(), site="log")

    async def create(self, *, tailed: bool) -> None:
        ours = list(self._protocol.log or ())
        if self._protocol.commands:
            ours += *outbox.schema(self._database.dialect), *(tail.schema("postgres") if tailed else ())
        await create_database(self._server, self.address.database, (), ours, where="")

    async def drop(self) -> None:
        self.close()
        await drop_database(self._server, self.address.database)

    def close(self) -> None:
        self._database.close()

    async def unfinished(self) -> set[str]:
        if peer := self._protocol.peer:
            return {op_id for (op_id,) in await self._database.rows(peer.unfinished)}
        sources = ["indoubt_saga WHERE phase = 'open'"] if self._has("indoubt_saga") else []
        sources += ["indoubt_outbox"] if self._protocol.commands else []
        if not sources:
            return set()
        rows = await self._database.rows(" UNION ".join(f"SELECT op_id FROM {source}" for source in sources))
        return {op_id for (op_id,) in rows}

    async def was_used(self) -> bool:
        """False of a database that was made again, whose lack of a decision means nothing."""
        used = "SELECT 1 FROM indoubt_lease UNION ALL SELECT 1 FROM indoubt_decision LIMIT 1"
        return bool(await self._database.rows(used))

    async def committed(self, op_id: str) -> bool:
        async with self._database.session(chore=True) as connection:
            row = connection.values(op_id, Outcome.COMMITTED)
            (result,) = await connection.call(
                f"SELECT 1 FROM indoubt_decision WHERE (op_id, outcome) = {row}"
            )
        return bool(result.rows)

    async def decision(self, attempt: str) -> Outcome | None:
        if not self._has("indoubt_decision"):
            return None
        async with self._database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT outcome FROM indoubt_decision WHERE attempt = {connection.literal(attempt)}"
            )
        return Outcome(str(result.rows[0][0])) if result.rows else None

    async def settle(self, attempt: str) -> bool:
        """Write the attempt's abort unless it has a decision. Returns whether what stands is a commit."""
        if not self._has("indoubt_decision"):
            return False
        async with self._database.session(chore=True) as connection:
            abort = connection.values(attempt, None, *PRESUMED, Attempt.parse(attempt).born_ms)
            (result,) = await connection.write(f"SELECT outcome FROM indoubt_decide{abort}")
        return result.rows[0][0] == Outcome.COMMITTED

    def _has(self, table: str) -> bool:
        return any(statement.startswith(f"CREATE TABLE {table} ") for statement in self._protocol.log or ())
