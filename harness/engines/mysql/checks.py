"""Whether a MySQL server suits a run."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from coordinators.model import Invalid
from harness.engines import checks
from harness.engines.databases import query
from harness.engines.engine import Server, StoreDatabase
from harness.engines.findings import Finding, Level
from harness.engines.model import Demand, QueryError
from harness.scenario.model import Setting

_FREE_CONNECTIONS = """
    SELECT least(@@max_connections - variable_value, coalesce(nullif(@@max_user_connections, 0), 1e9))
    FROM performance_schema.global_status WHERE variable_name = 'Threads_connected'"""
_LIMITS = "max_connections or the account's MAX_USER_CONNECTIONS"


async def check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    durable = {"innodb_flush_log_at_trx_commit": ["1"]}
    if server.settings.get("log_bin") != "OFF":
        durable["sync_binlog"] = ["1"]
    for finding in (
        *checks.durability(server, demands, durable, "SET PERSIST {} = {};"),
        *await checks.connections(server, demands, _FREE_CONNECTIONS, _LIMITS),
    ):
        yield finding


async def part_formats(server: Server, setting: Setting) -> None:
    """Before each trial of a scenario in which the user's own service may make xids."""
    if setting.services and server.can("kill"):
        await _new_binary_log(server)


async def _new_binary_log(server: Server) -> None:
    """In crash recovery, MySQL can drop a prepared branch if its log file has xids of two formats."""
    with suppress(QueryError):  # it takes the RELOAD privilege
        await query(server.address, server.storage, "FLUSH BINARY LOGS")


async def check_recovery(store: StoreDatabase) -> Finding:
    server = store.place.server
    try:
        listed = await checks.lists_branches(store)
    except Invalid as refusal:
        fix = f"GRANT XA_RECOVER_ADMIN ON *.* TO {server.address.user};"
        return Finding(Level.UNFIT, f"{server} will not list prepared branches: {refusal}", fix)
    if server.settings.get("log_bin") == "ON" and not server.local and server.can("kill"):
        await _new_binary_log(server)
        if any(
            form != 1 for form, *_ in await query(server.address, server.storage, "XA RECOVER CONVERT XID")
        ):
            return Finding(
                Level.WARNING,
                f"another transaction manager uses {server}. After a kill, MySQL itself can then lose"
                " a prepared branch, and two-phase commit would be blamed",
                "kill only a MySQL server that no other transaction manager uses",
            )
    return listed
