"""Scratch databases, and plain queries outside any protocol."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from coordinators.model import Address, Failed, Invalid
from harness.engines.engine import Admin, Server, Storage
from harness.engines.model import NoAnswer, QueryError
from harness.errors import RunError
from workloads.errors import InputError
from workloads.model import SetupStatement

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
    storage, address = server.storage, replace(server.address, database=name)
    try:
        async with _session(server.address, storage, QUERY_TIMEOUT_S) as session:
            await session.create_database(name)
    except QueryError as error:
        raise RunError(f"could not create the database {name} on {server}: {error}") from None
    try:
        if setup:
            async with _session(address, storage, SETUP_TIMEOUT_S) as session:
                await _run_setup(session, setup, where, storage.sql)
        # A dump changes its session, as by emptying search_path.
        async with _session(address, storage, QUERY_TIMEOUT_S) as session:
            for sql in (*storage.before_our_tables, *ours):
                await session.run(sql)
    except (InputError, QueryError) as error:
        with suppress(RunError):
            await drop_database(server, name)
        if isinstance(error, InputError):
            raise
        raise RunError(f"could not set up the database {name} on {server}: {error}") from None
    return address


async def copy_database(server: Server, source: str, name: str) -> None:
    """Create a database with all that another holds. The other's sessions are ended first."""
    _check_name(name)
    assert server.storage.copy_database
    await end_sessions(server, source)
    try:
        async with _session(server.address, server.storage, SETUP_TIMEOUT_S) as session:
            await server.storage.copy_database(session, source, name)
    except QueryError as error:
        raise RunError(f"could not copy the database {source} on {server}: {error}") from None


async def drop_database(server: Server, name: str) -> None:
    """End the database's sessions and drop it, if it exists. A prepared branch in it is an error."""
    _check_name(name)
    try:
        async with _session(server.address, server.storage, DROP_TIMEOUT_S + 5) as session:
            await session.drop_database(name, DROP_TIMEOUT_S)
    except QueryError as error:
        raise RunError(f"could not drop the database {name} on {server}: {error}") from None


async def existing(server: Server, names: Collection[str]) -> set[str]:
    try:
        async with _session(server.address, server.storage, QUERY_TIMEOUT_S) as session:
            return await session.existing(names)
    except QueryError as error:
        raise RunError(f"could not list the databases on {server}: {error}") from None


async def end_sessions(server: Server, name: str) -> None:
    """Return once the database has none. A PREPARE or a commit can outlive the client that sent it."""
    _check_name(name)
    try:
        async with _session(server.address, server.storage, DROP_TIMEOUT_S) as session:
            while await session.end_sessions(name):
                await asyncio.sleep(0.005)
    except QueryError as error:
        raise RunError(f"could not end the sessions of {name} on {server}: {error}") from None


async def query(
    address: Address, storage: Storage, sql: str, *, timeout_s: float = QUERY_TIMEOUT_S
) -> list[tuple[Any, ...]]:
    """Run one statement, as written, on a connection of its own. Any failure is a QueryError."""
    async with _session(address, storage, timeout_s) as session:
        return await session.query(sql)


async def invariant_query(address: Address, storage: Storage, text: str) -> Sequence[Sequence[Any]]:
    try:
        return await query(address, storage, text)
    except NoAnswer as error:
        raise Failed(str(error)) from None
    except QueryError as error:
        raise Invalid(str(error)) from None


async def fsyncs(server: Server) -> int | None:
    """The server's running count of log fsyncs, for all its databases. A crash resets it.

    A PostgreSQL session adds its share when it ends, and until then up to 10 s late.
    """
    if server.engine.storage:
        with suppress(QueryError):
            async with _session(server.address, server.storage, QUERY_TIMEOUT_S) as session:
                return await session.fsyncs()
    return None


async def _run_setup(session: Admin, setup: Sequence[SetupStatement], where: str, sql: bool) -> None:
    line, origin = 1, where
    try:
        for statement in setup:
            line, origin = statement.line, statement.origin or where
            await session.run(statement.sql, statement.copy_data)
        await session.commit()  # a script may end inside a transaction
    except NoAnswer:
        raise
    except QueryError as error:
        at = f", line {line}" if sql else ""  # Lua's errors have their own
        raise InputError(f"{origin}{at}: the server said: {error}") from None


@asynccontextmanager
async def _session(address: Address, storage: Storage, timeout_s: float) -> AsyncIterator[Admin]:
    try:
        async with asyncio.timeout(timeout_s), storage.connect(address) as session:
            yield session
    except TimeoutError:
        raise NoAnswer(f"no answer in {timeout_s:g} s") from None


def _check_name(name: str) -> None:
    if not OUR_NAME.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{name!r} is not the name of a scratch database")
