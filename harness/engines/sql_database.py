"""A store's scratch database on PostgreSQL or MySQL."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from coordinators.points import Points
from coordinators.runtime import pruning
from coordinators.stores import branches, fence, outbox, standby, tail
from coordinators.stores.branches import Branches
from coordinators.stores.connection import NoSuchBranch
from coordinators.stores.database import Database
from coordinators.stores.local import inbox_schema
from harness.engines.databases import create_database, drop_database, invariant_query
from harness.engines.engine import Place
from harness.engines.model import PATIENT, Letter, Witness, Work
from workloads import witness


class SqlDatabase:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.address = replace(place.server.address, database=place.database)
        self._engine = place.store.engine
        self._database = Database(self._engine, self.address, PATIENT, Points(), site=place.server.name)
        self._branches = Branches(place.store.name, place.number, self._database, place.namespace)
        self._wire = place.server.storage.wire
        self._inbox = self._outbox = False

    async def create(
        self, source: str, *, inbox: bool, outbox: bool, tailed: bool, fenced: bool = False
    ) -> None:
        store = self.place.store
        if store.api:  # no protocol has a table there; the inbox is the provider's, for its keys
            inbox, outbox, fenced = True, False, False
        self._inbox, self._outbox = inbox, outbox
        where = f"{source}: store.{store.name}.setup"
        await create_database(
            self.place.server, self.place.database, store.setup, self._ours(tailed, fenced), where=where
        )

    def _ours(self, tailed: bool, fenced: bool) -> list[str]:
        dialect = self._database.dialect
        statements = [*witness.SCHEMA[self._engine], *branches.schema(dialect), *dialect.schema]
        if self.place.synchronous:
            statements += standby.SCHEMA
        if self._inbox:
            statements += *inbox_schema(dialect), *pruning.SCHEMA, *outbox.schema(dialect)
        if self._outbox and tailed:
            statements += tail.schema(self._engine)
        if fenced:
            statements += fence.SCHEMA
        return statements

    async def drop(self) -> None:
        self.close()
        await drop_database(self.place.server, self.place.database)

    def close(self) -> None:
        self._database.close()

    async def witnesses(
        self, *, after: int | None = None, ids: Collection[int] = (), op_ids: Collection[str] = (), limit: int
    ) -> list[Witness]:
        async with self._database.session(chore=True) as connection:
            conditions = [f"id > {after}"] if after is not None else []
            conditions += [
                f"{column} IN {connection.values(*values)}"
                for column, values in (("id", ids), ("op_id", op_ids))
                if values
            ]
            # A union, since either planner may answer an OR by walking the whole primary key.
            select = f"SELECT id, op_id, kind, step, verb FROM {witness.TABLE} WHERE"
            union = " UNION ".join(f"{select} {condition}" for condition in conditions)
            (result,) = await connection.call(f"{union} ORDER BY id LIMIT {limit}")
        return list(map(Witness._make, result.rows))

    async def prepared(self) -> list[str]:
        if self.place.store.api:
            return []
        if self.place.xids is None or not self._wire:
            return await self._branches.prepared()
        listed = map(self._wire.listed, await self._database.rows(self._wire.listing))
        return [xid for xid in listed if self._wire.lists_one_database or xid in self.place.xids]

    async def finish(self, attempt: str, commit: bool) -> bool:
        async with self._database.session(chore=True) as connection:
            statement = connection.dialect.commit if commit else connection.dialect.rollback
            if self.place.xids is None or not self._wire:
                xid = connection.literal(self._branches.xid(attempt))
            else:
                xid = self._wire.literal(attempt)
            try:
                for become in connection.dialect.become_owner:  # a service may have prepared it in any role
                    await connection.call(become.format(xid))
                await connection.write(statement.format(xid))
            except NoSuchBranch:
                return False
            finally:
                if connection.dialect.become_owner:
                    connection.close()
        return True

    async def work(self) -> Work:
        undelivered = await self._database.rows("SELECT op_id FROM indoubt_outbox") if self._outbox else ()
        ((count,),) = await self._database.rows(f"SELECT count(*) FROM {witness.TABLE}")
        return Work(await self.prepared(), {op_id for (op_id,) in undelivered}, count)

    async def parked(self) -> dict[str, str]:
        return {letter.op_id: letter.reason for letter in await self.letters()} if self._inbox else {}

    async def letters(self) -> list[Letter]:
        sql = "SELECT op_id, step, verb, reason, letter FROM indoubt_inbox WHERE status = 'parked'"
        return list(map(Letter._make, await self._database.rows(sql)))

    async def unpark(self, letter: Letter) -> None:
        async with self._database.session(chore=True) as connection:
            await connection.write(
                "DELETE FROM indoubt_inbox WHERE (op_id, step, verb, status) = "
                + connection.values(letter.op_id, letter.step, letter.verb, "parked")
            )

    async def query(self, text: str) -> Sequence[Sequence[Any]]:
        return await invariant_query(self.address, self.place.server.storage, text)
