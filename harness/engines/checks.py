"""Checks that several engines share: whether a server's settings suit the trials that it is to serve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness.engines.databases import query
from harness.engines.engine import Server, StoreDatabase
from harness.engines.findings import Finding, Level
from harness.engines.model import Demand, QueryError

PATIENCE_S = 15.0


def durability(
    server: Server, demands: Sequence[Demand], durable: Mapping[str, Sequence[str]], change: str
) -> Iterator[Finding]:
    """`durable` has the values that make a commit durable. The first is suggested, by way of `change`."""
    settings = server.settings
    shown = {key: values for key, values in durable.items() if key in settings}
    weak = {key: values[0] for key, values in shown.items() if settings[key] not in values}
    for key, value in weak.items():
        text = f"{server} has {key} = {settings[key]}: commits look faster, and a crash can lose them"
        yield _warning(text, change.format(key, value), (each for each in demands if each.uses), demands)
    if shown and not weak:
        yield Finding(Level.OK, f"{server.name}: commits are durable")


async def connections(server: Server, demands: Sequence[Demand], free_sql: str, limits: str) -> list[Finding]:
    needed = max(each.connections for each in demands)
    try:
        [(free,)] = await query(server.address, server.storage, free_sql)
    except QueryError:  # a hosted server may hide these figures
        return []
    if free >= needed:
        return [Finding(Level.OK, f"{server.name}: {free:.0f} free connections, for at most {needed}")]
    text = (
        f"{server} has {free:.0f} free connections; in a stall the pools grow to {needed},"
        " and would shut out its other clients"
    )
    fix = f"lower tuning.pool_size in the scenario, or raise {limits}"
    return [_warning(text, fix, (each for each in demands if each.connections > free), demands)]


async def lists_branches(store: StoreDatabase) -> Finding:
    """Raises Invalid if the server refuses."""
    await store.prepared()
    return Finding(Level.OK, f"{store.place.server.name}: recovery can list prepared branches")


def protocols(demands: Iterable[Demand]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.protocol for each in demands))


def _warning(text: str, fix: str, touched: Iterable[Demand], demands: Sequence[Demand]) -> Finding:
    names = protocols(touched)
    some = len(names) < len(protocols(demands))
    return Finding(Level.WARNING, text, fix, names if some else (), unfair=some)
