"""The standbys of one trial: a fresh pair for each local server that has one, and what they can lose."""

from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from harness.engines.engine import Server
from harness.engines.local import LocalServer
from harness.engines.model import QueryError
from harness.errors import RunError
from harness.faults.network import rtt_s
from harness.faults.pair import Pair, open_pair
from harness.faults.table import FAULTS
from harness.processes.awaiting import together
from harness.scenario.model import Setting
from harness.systems.system import Layout


async def with_pairs(
    layout: Layout, servers: Mapping[str, Server], logs: Path, stack: AsyncExitStack, *, breakable: bool
) -> dict[str, Server]:
    """The servers of the trial. If it is `breakable`, any fault may come that the scenario does not list."""
    setting, found = layout.setting, {name: servers[name] for name in layout.servers}
    listed = {fault.target for fault in setting.faults if FAULTS[fault.kind].needs_standby}

    async def pair_up(name: str) -> None:
        replica, server = setting.replicas[name], found[name]
        if isinstance(server, LocalServer):
            found[name] = await open_pair(
                server, replica, logs, stack, may_fail_over=breakable or name in listed
            )
        if replica.mode == "sync":
            await _check_waiting(found[name])

    await together(map(pair_up, setting.replicas.keys() & found.keys()))
    return found


async def _check_waiting(server: Server) -> None:
    assert server.engine.replication
    try:
        async with server.storage.connect(server.address) as session:
            why = await server.engine.replication.why_not_waiting(session)
    except QueryError as error:
        raise RunError(f"could not ask {server} about its standby: {error}") from None
    if why:
        raise RunError(f'server.{server.name}.replica.mode is "sync", but {server} does not wait: {why}')


async def stalled_standbys(servers: Mapping[str, Server], lost: Collection[str]) -> list[str]:
    """A warning for each standby that no failover needed, and that could not have taken over."""
    pairs = (server for server in servers.values() if isinstance(server, Pair) and server.name not in lost)
    causes = {pair.name: await pair.why_stalled() for pair in pairs}
    return [f"The standby of {name} could not have taken over: {why}." for name, why in causes.items() if why]


def most_lost_s(setting: Setting, *, breakable: bool) -> float:
    """How far back a failover can take any server. Where its link can be cut, that is the whole trial."""
    whole_s = setting.load.warmup_s + setting.load.duration_s

    def behind_s(server: str) -> float:
        replica = setting.replicas.get(server)
        lag_s = replica.lag_s + rtt_s(setting, "coordinator", server) if replica else whole_s
        return lag_s + setting.tuning.call_timeout_s + whole_s * breakable

    return max((behind_s(name) for name, mode in setting.standbys.items() if mode != "sync"), default=0.0)
