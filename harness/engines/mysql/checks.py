"""Whether a MySQL server suits a run."""

from collections.abc import AsyncIterator, Sequence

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
    if _may_crash_with_others_xids(server):
        server.kill_hazard = await _new_binary_log(server)
        if server.kill_hazard and any(demand.killed_in_doubt for demand in demands):
            yield server.kill_hazard


async def part_formats(server: Server, setting: Setting) -> None:
    """Before each trial of a scenario in which the user's own service may make xids."""
    if setting.services and server.can("kill"):
        await _new_binary_log(server)


def _may_crash_with_others_xids(server: Server) -> bool:
    return server.settings.get("log_bin") == "ON" and not server.local and server.can("kill")


async def _new_binary_log(server: Server) -> Finding | None:
    """Leave other managers' xids behind, or say why that cannot be done.

    In crash recovery, MySQL can drop a prepared branch if its log file has xids of two formats.
    """
    try:
        await query(server.address, server.storage, "FLUSH BINARY LOGS")
    except QueryError as refusal:
        return Finding(
            Level.UNFIT,
            f"a new binary log cannot be started on {server}: {refusal}. If another transaction manager has"
            " written to the present one, a kill makes MySQL lose prepared branches",
            f"GRANT RELOAD ON *.* TO {server.address.user};",
        )
    return None


async def check_recovery(store: StoreDatabase) -> Finding:
    server = store.place.server
    try:
        listed = await checks.lists_branches(store)
    except Invalid as refusal:
        fix = f"GRANT XA_RECOVER_ADMIN ON *.* TO {server.address.user};"
        return Finding(Level.UNFIT, f"{server} will not list prepared branches: {refusal}", fix)
    if _may_crash_with_others_xids(server):
        prepared = await query(server.address, server.storage, "XA RECOVER CONVERT XID")
        if any(form != 1 for form, *_ in prepared):
            return Finding(
                Level.WARNING,
                f"another transaction manager uses {server}. After a kill, MySQL itself can then lose"
                " a prepared branch, and two-phase commit would be blamed",
                "kill only a MySQL server that no other transaction manager uses",
            )
    return listed
