"""Whether a server's settings suit the trials that it is to serve."""

from collections.abc import Iterator, Mapping, Sequence

from coordinators.runtime.spec import LOG
from coordinators.stores.database import CHORE_CONNECTIONS
from harness.doctor.findings import Finding, Level
from harness.engines import Server
from harness.engines.databases import query
from harness.runner.deployment import roles as roles_of
from harness.scenario.model import Plan
from harness.systems.table import PROTOCOLS

# The values that make a commit durable; the first is the one to suggest.
DURABLE: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "postgres": {"fsync": ("on",), "synchronous_commit": ("on", "local", "remote_write", "remote_apply")},
    "mysql": {"innodb_flush_log_at_trx_commit": ("1",), "sync_binlog": ("1",)},
    "redis": {"appendonly": ("yes",), "appendfsync": ("always",)},
}
CHANGE = {
    "postgres": "ALTER SYSTEM SET {} = {}; SELECT pg_reload_conf();",
    "mysql": "SET PERSIST {} = {};",
    "redis": "CONFIG SET {} {}",
}
_FREE_CONNECTIONS = {
    "postgres": """
        SELECT least(
            current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
                - (SELECT sum(numbackends) FROM pg_stat_database),
            CASE WHEN rolconnlimit >= 0 AND NOT rolsuper THEN rolconnlimit END)
        FROM pg_roles WHERE rolname = current_user""",
    "mysql": """
        SELECT least(@@max_connections - variable_value, coalesce(nullif(@@max_user_connections, 0), 1e9))
        FROM performance_schema.global_status WHERE variable_name = 'Threads_connected'""",
}
_MORE_CONNECTIONS = {
    "postgres": "max_connections (with a restart) or the role's CONNECTION LIMIT",
    "mysql": "max_connections or the account's MAX_USER_CONNECTIONS",
}


def durability(server: Server, plans: Sequence[Plan]) -> Iterator[Finding]:
    engine, settings = server.kind.name, server.settings
    shown = {key: values for key, values in DURABLE.get(engine, {}).items() if key in settings}
    if settings.get("log_bin") == "OFF":
        del shown["sync_binlog"]
    weak = {key: values[0] for key, values in shown.items() if settings[key] not in values}
    users = [plan for plan in plans if server.role in roles_of(plan.protocol, plan.setting)]
    for key, value in weak.items():
        text = f"{server} has {key} = {settings[key]}: commits look faster, and a crash can lose them"
        yield _warning(text, CHANGE[engine].format(key, value), users, plans)
    if shown and not weak:
        yield Finding(Level.OK, f"{server.role}: commits are durable")


def prepared_slots(server: Server, plans: Sequence[Plan]) -> Iterator[Finding]:
    plans = [plan for plan in plans if PROTOCOLS[plan.protocol].prepares]
    needed = max(map(_peak_branches, plans), default=0)
    if server.role != "postgres" or not needed:
        return
    slots = int(server.settings["max_prepared_transactions"])
    text = f"{server} has max_prepared_transactions = {slots}"
    fix = f"ALTER SYSTEM SET max_prepared_transactions = {needed}; then restart the server"
    if slots < max(_stores(plan, "postgres") for plan in plans):
        yield Finding(Level.UNFIT, f"{text}, so two-phase commit cannot run", fix)
    elif slots < needed:
        text += f"; two-phase commit may need {needed}, and would then wait or abort"
        short = _protocols([plan for plan in plans if slots < _peak_branches(plan)])
        yield Finding(Level.WARNING, text, fix, short, unfair=True)
    else:
        yield Finding(Level.OK, f"postgres: max_prepared_transactions is {slots}")


async def connections(server: Server, roles: Sequence[str], plans: Sequence[Plan]) -> Finding:
    """`roles` are all that this server plays."""
    peaks = [sum(_peak_connections(plan, role) for role in roles) for plan in plans]
    needed = max(peaks)
    [(free,)] = await query(server.address, server.kind.name, _FREE_CONNECTIONS[server.kind.name])
    if free >= needed:
        return Finding(Level.OK, f"{server.role}: {free:.0f} free connections, for at most {needed}")
    return _warning(
        f"{server} has {free:.0f} free connections; in a stall the pools grow to {needed},"
        " and would shut out its other clients",
        f"lower tuning.pool_size in the scenario, or raise {_MORE_CONNECTIONS[server.kind.name]}",
        [plan for plan, peak in zip(plans, peaks, strict=True) if peak > free],
        plans,
    )


def _warning(text: str, fix: str, touched: Sequence[Plan], plans: Sequence[Plan]) -> Finding:
    some = len(_protocols(touched)) < len(_protocols(plans))
    return Finding(Level.WARNING, text, fix, _protocols(touched) if some else (), unfair=some)


def _protocols(plans: Sequence[Plan]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(plan.protocol for plan in plans))


def _peak_branches(plan: Plan) -> int:
    """A coordinator has at most a pool's worth of attempts, and a killed one leaves as many behind."""
    return 2 * plan.setting.tuning.pool_size * plan.setting.coordinators * _stores(plan, "postgres")


def _peak_connections(plan: Plan, role: str) -> int:
    setting, protocol = plan.setting, PROTOCOLS[plan.protocol]
    chores = CHORE_CONNECTIONS * (setting.coordinators + setting.relays + 1)  # the last is the harness
    if role == LOG:
        return chores + setting.coordinators if protocol.log is not None else 0
    kinds = setting.workload.kinds
    pools = (1 if protocol.messages else setting.coordinators) + any(kind.bystander for kind in kinds)
    pools += not protocol.messages and any(kind.transaction.follow_ups for kind in kinds)
    return _stores(plan, role) * (pools * setting.tuning.pool_size + chores)


def _stores(plan: Plan, engine: str) -> int:
    return sum(store.engine == engine for store in plan.setting.workload.stores.values())
