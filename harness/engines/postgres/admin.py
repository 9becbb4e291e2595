"""PostgreSQL: databases and plain queries, outside any protocol."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from coordinators.model import Address
from coordinators.stores.postgres.options import postgres_options
from harness.engines.model import NoAnswer, QueryError

# Lost connection, out of resources, shutting down, I/O error.
SERVER_FAULTS = ("08", "53", "57P", "58")


class PostgresAdmin:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection
        self.encrypted = connection.pgconn.ssl_in_use

    async def run(self, sql: str, copy_data: str | None = None) -> list[tuple[Any, ...]]:
        try:
            async with self._connection.cursor() as cursor:
                if copy_data is not None:
                    async with cursor.copy(sql.encode()) as copy:
                        await copy.write(copy_data.encode())
                    return []
                await cursor.execute(sql.encode(), prepare=False)
                return await cursor.fetchall() if cursor.description is not None else []
        except psycopg.Error as error:
            lost = self._connection.broken or (error.sqlstate or "").startswith(SERVER_FAULTS)
            raise (NoAnswer if lost else QueryError)(str(error).strip()) from None

    async def query(self, sql: str) -> list[tuple[Any, ...]]:
        return await self.run(sql)

    async def commit(self) -> None:
        if self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            await self.run("COMMIT")

    async def create_database(self, name: str) -> None:
        await self.run(f"CREATE DATABASE {_quoted(name)} TEMPLATE template0 ENCODING 'UTF8'")

    async def existing(self, names: Collection[str]) -> set[str]:
        return {name for (name,) in await self.run("SELECT datname FROM pg_database") if name in names}

    async def end_sessions(self, name: str) -> bool:
        ours = f"datname = '{name}' AND usename = current_user"
        return bool(await self.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}"))

    async def drop_database(self, name: str, timeout_s: int) -> None:
        await self.run(f"SET statement_timeout = '{timeout_s}s'")
        # FORCE would end these too, but it then looks only every 100 ms to see if they have gone.
        for _ in range(50):
            if not await self.end_sessions(name):
                break
            await asyncio.sleep(0.002)
        drop = f"DROP DATABASE IF EXISTS {_quoted(name)}"
        try:
            await self.run(f"{drop} WITH (FORCE)")
        except NoAnswer:
            raise
        except QueryError:  # FORCE may not end autovacuum for a plain role, though a drop without it does
            await self.run(drop)

    async def fsyncs(self) -> int | None:
        [(method,)] = await self.run("SHOW wal_sync_method")
        if method.startswith("open_"):  # the write itself is synchronous, and nothing counts it
            return None
        if self._connection.info.server_version >= 180000:
            [(count,)] = await self.run("SELECT sum(fsyncs) FROM pg_stat_io WHERE object = 'wal'")
        else:
            [(count,)] = await self.run("SELECT wal_sync FROM pg_stat_wal")
        return int(count)


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[PostgresAdmin]:
    try:
        connection = await psycopg.AsyncConnection.connect(**postgres_options(address))
    except psycopg.Error as error:
        raise NoAnswer(" ".join(str(error).split())) from None
    try:
        yield PostgresAdmin(connection)
    finally:
        await connection.close()


def _quoted(name: str) -> str:
    return f'"{name}"'
