"""The most that each trial of a run asks of one server."""

from collections.abc import Collection, Sequence

from coordinators.model import Tuning
from coordinators.runtime.spec import BYSTANDER, LOG
from coordinators.stores.pool import CHORE_CONNECTIONS
from harness.engines.model import Demand
from harness.scenario.model import Plan
from harness.systems.needs import layout_of, system_of
from harness.systems.system import Layout


def demands(plans: Sequence[Plan], server: str, names: Collection[str]) -> list[Demand]:
    """`names` are all those that stand for this server, since the user may give one URL for several."""
    found = []
    for plan in plans:
        layout, setting = layout_of(plan), plan.setting
        stores = sum(_stores(layout, name) for name in names) if _stores(layout, server) else 0
        # A coordinator has at most a pool's worth of attempts, and a killed one leaves as many behind.
        branches = 2 * setting.tuning.pool_size * setting.coordinators * stores * system_of(plan).prepares
        connections = sum(_connections(layout, name) for name in names)
        killed = setting.chaos_every_s or any(f.kind == "kill" and f.target in names for f in setting.faults)
        in_doubt = bool(killed and stores and (branches or layout.service))
        found.append(Demand(plan.protocol, server in layout.servers, stores, branches, connections, in_doubt))
    return found


def _connections(layout: Layout, server: str) -> int:
    setting = layout.setting
    chores = CHORE_CONNECTIONS * (setting.coordinators + setting.relays + 1)  # the last is the harness
    if server == LOG:
        return chores + setting.coordinators if layout.log else 0
    if server in layout.provider_servers:
        apis = list(map(setting.server_of, setting.workload.api_stores)).count(server)
        return apis * (Tuning().pool_size + 2 * CHORE_CONNECTIONS)
    pools = layout.messages + setting.coordinators * (not layout.services_run_steps)
    pools += BYSTANDER in layout.processes
    return _stores(layout, server) * (pools * setting.tuning.pool_size + chores)


def _stores(layout: Layout, server: str) -> int:
    return list(map(layout.setting.server_of, layout.own_stores)).count(server)
