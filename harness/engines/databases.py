"""Scratch databases, and plain queries outside any protocol."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from coordinators.model import Address
from harness.engines.model import NoAnswer, QueryError
from harness.engines.mysql import server as mysql
from harness.engines.postgres import server as postgres
from harness.engines.redis import server as redis
from harness.engines.server import Server
from harness.errors import RunError
from workloads.errors import InputError
from workloads.model import SetupStatement

__all__ = ["QueryError", "create_database", "drop_database", "end_sessions", "existing", "fsyncs", "query"]

Admin = postgres.PostgresAdmin | mysql.MysqlAdmin | redis.RedisAdmin

ENGINES: dict[str, Callable[[Address], AbstractAsyncContextManager[Admin]]] = {
    "postgres": postgres.connect,
    "mysql": mysql.connect,
    "redis": redis.connect,
}
# Safe inside either server's quotes. PostgreSQL would cut a name past 63 bytes short, silently.
OUR_NAME = re.compile(r"indoubt_[\w-]+")
MAX_NAME_BYTES = 63
QUERY_TIMEOUT_S = 60.0
SETUP_TIMEOUT_S = 1800.0
DROP_TIMEOUT_S = 30


async def create_database(
    server: Server, name: str, setup: Sequence[SetupStatement], ours: Sequence[str], *, where: str
) -> Address:
    """Create the database and run the user's `setup` in it, then `ours`. If they fail, it is dropped."""
    _check_name(name)
    engine, address = server.kind.name, replace(server.address, database=name)
    try:
        async with _session(server.address, engine, QUERY_TIMEOUT_S) as session:
            await session.create_database(name)
    except QueryError as error:
        raise RunError(f"could not create the database {name} on {server}: {error}") from None
    try:
        async with _session(address, engine, SETUP_TIMEOUT_S) as session:
            await _run_setup(session, setup, where)
        # A dump changes its session, as by emptying search_path.
        async with _session(address, engine, QUERY_TIMEOUT_S) as session:
            if engine == "mysql":  # whatever the server's default, our tables must roll back
                await session.run("SET default_storage_engine = InnoDB")
            for sql in ours:
                await session.run(sql)
    except (InputError, QueryError) as error:
        with suppress(RunError):
            await drop_database(server, name)
        if isinstance(error, InputError):
            raise
        raise RunError(f"could not set up the database {name} on {server}: {error}") from None
    return address


async def drop_database(server: Server, name: str) -> None:
    """End the database's sessions and drop it, if it exists. A prepared branch in it is an error."""
    _check_name(name)
    try:
        async with _session(server.address, server.kind.name, DROP_TIMEOUT_S + 5) as session:
            await session.drop_database(name, DROP_TIMEOUT_S)
    except QueryError as error:
        raise RunError(f"could not drop the database {name} on {server}: {error}") from None


async def existing(server: Server, names: Collection[str]) -> set[str]:
    try:
        async with _session(server.address, server.kind.name, QUERY_TIMEOUT_S) as session:
            return await session.existing(names)
    except QueryError as error:
        raise RunError(f"could not list the databases on {server}: {error}") from None


async def end_sessions(server: Server, name: str) -> None:
    """Return once the database has none. A PREPARE or a commit can outlive the client that sent it."""
    _check_name(name)
    try:
        async with _session(server.address, server.kind.name, DROP_TIMEOUT_S) as session:
            while await session.end_sessions(name):
                await asyncio.sleep(0.005)
    except QueryError as error:
        raise RunError(f"could not end the sessions of {name} on {server}: {error}") from None


async def query(
    address: Address, engine: str, sql: str, *, timeout_s: float = QUERY_TIMEOUT_S
) -> list[tuple[Any, ...]]:
    """Run one statement, as written, on a connection of its own. Any failure is a QueryError."""
    async with _session(address, engine, timeout_s) as session:
        if isinstance(session, redis.RedisAdmin):
            return await session.run(sql, only_read=True)
        return await session.run(sql)


async def fsyncs(server: Server) -> int | None:
    """The server's running count of log fsyncs, for all its databases. A crash resets it.

    A PostgreSQL session adds its share when it ends, and until then up to 10 s late.
    """
    if server.kind.name in ENGINES:
        with suppress(QueryError):
            async with _session(server.address, server.kind.name, QUERY_TIMEOUT_S) as session:
                return await session.fsyncs()
    return None


async def _run_setup(session: Admin, setup: Sequence[SetupStatement], where: str) -> None:
    line, origin = 1, where
    try:
        for statement in setup:
            line, origin = statement.line, statement.origin or where
            await session.run(statement.sql, statement.copy_data)
        await session.commit()  # a script may end inside a transaction
    except NoAnswer:
        raise
    except QueryError as error:
        at = "" if isinstance(session, redis.RedisAdmin) else f", line {line}"  # Lua's errors have their own
        raise InputError(f"{origin}{at}: the server said: {error}") from None


@asynccontextmanager
async def _session(address: Address, engine: str, timeout_s: float) -> AsyncIterator[Admin]:
    try:
        async with asyncio.timeout(timeout_s), ENGINES[engine](address) as session:
            yield session
    except TimeoutError:
        raise NoAnswer(f"no answer in {timeout_s:g} s") from None


def _check_name(name: str) -> None:
    if not OUR_NAME.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{name!r} is not the name of a scratch database")
