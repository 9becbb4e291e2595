"""Whether a PostgreSQL server suits a run."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence

import psycopg

from coordinators.stores.connection import Lost
from coordinators.stores.postgres.driver import connect
from harness.engines import checks
from harness.engines.engine import Server
from harness.engines.findings import Finding, Level
from harness.engines.model import Demand
from harness.engines.urls import option

DURABLE = {"fsync": ("on",), "synchronous_commit": ("on", "local", "remote_write", "remote_apply")}
_CHANGE = "ALTER SYSTEM SET {} = {}; SELECT pg_reload_conf();"
_FREE_CONNECTIONS = """
    SELECT least(
        current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
            - (SELECT sum(numbackends) FROM pg_stat_database),
        CASE WHEN rolconnlimit >= 0 AND NOT rolsuper THEN rolconnlimit END)
    FROM pg_roles WHERE rolname = current_user"""
_LIMITS = "max_connections (with a restart) or the role's CONNECTION LIMIT"


async def check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    if not server.local and (pooled := await _pooler(server)):
        yield pooled._replace(unusable=True)
        return
    for finding in (
        *checks.durability(server, demands, DURABLE, _CHANGE),
        *_prepared_slots(server, [each for each in demands if each.branches]),
        *await checks.connections(server, demands, _FREE_CONNECTIONS, _LIMITS),
    ):
        yield finding


def _prepared_slots(server: Server, demands: Sequence[Demand]) -> Iterator[Finding]:
    if not demands:
        return
    needed, slots = max(each.branches for each in demands), int(server.settings["max_prepared_transactions"])
    text = f"{server} has max_prepared_transactions = {slots}"
    fix = f"ALTER SYSTEM SET max_prepared_transactions = {needed}; then restart the server"
    if slots < max(each.stores for each in demands):
        yield Finding(Level.UNFIT, f"{text}, so two-phase commit cannot run", fix)
    elif slots < needed:
        text += f"; two-phase commit may need {needed}, and would then wait or abort"
        short = checks.protocols(each for each in demands if slots < each.branches)
        yield Finding(Level.WARNING, text, fix, short, unfair=True)
    else:
        yield Finding(Level.OK, f"{server.name}: max_prepared_transactions is {slots}")


async def _pooler(server: Server) -> Finding | None:
    """Every connection asks for its lock timeout as it opens. A pooler refuses that, or silently drops it."""
    asked = "1234ms"  # odd, so that no setting of the server's or the role's passes for it
    try:
        async with (
            asyncio.timeout(checks.PATIENCE_S),
            await connect(server.address, str(server), {"lock_timeout": asked}) as connection,
        ):
            [(got,)] = await (await connection.execute("SHOW lock_timeout", prepare=False)).fetchall()
    except (Lost, psycopg.Error, TimeoutError) as error:
        if "startup parameter" not in str(error):
            text = f"could not read a setting back from {server}: {str(error) or 'no answer'}"
            return Finding(Level.UNFIT, text, "see the server's log, and try again")
        effect = "refuses a connection's settings"
    else:
        if got == asked:
            return None
        effect = f"drops a connection's settings (lock_timeout was set to {asked}, and reads {got})"
    return Finding(
        Level.UNFIT,
        f"{server} is a connection pooler, such as PgBouncer: it {effect}, so no lock timeout would hold",
        f"in {option(server.name)}, give the host and port of PostgreSQL itself; indoubt keeps its own pools",
    )
