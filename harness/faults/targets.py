"""What faults can strike in one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from coordinators.points import Point
from coordinators.runtime.spec import BYSTANDER, LOG
from harness.engines.engine import Server, StoreDatabase
from harness.errors import RunError
from harness.faults.network import API, Network
from harness.faults.outages import Breakable, Outages
from harness.processes.nodes import Nodes
from harness.scenario.model import Setting
from workloads.generators import operation_number
from workloads.schedule import Draw

WHOEVER = ""  # as a target: the process that reaches the fault's point


@dataclass(frozen=True)
class Targets:
    setting: Setting
    namespace: str
    points: tuple[Point, ...]
    prepares: bool
    nodes: Nodes
    servers: Mapping[str, Server]
    stores: Mapping[str, StoreDatabase]
    network: Network
    outages: Outages
    own: bool = False  # the user's own service, of which only the database connections are read
    warm_up: set[str] = field(default_factory=set)  # the operations before the measured window
    committed_s: dict[int, float] = field(default_factory=dict)  # as in the load generator's Feed
    lost: dict[str, RunError] = field(default_factory=dict)  # the servers that could not be started again

    @property
    def processes(self) -> list[str]:
        return [name for name in self.nodes if name != BYSTANDER]

    @property
    def by_name(self) -> Mapping[str, Breakable]:
        return {**{name: self.nodes[name] for name in self.processes}, **self.servers}

    def transaction_of(self, op_id: str) -> str:
        workload = self.setting.workload
        kind, _ = Draw(workload, self.setting.seed, "").at(operation_number(op_id))
        return workload.kinds[kind].transaction.name

    def kinds_writing_on(self, server: str) -> list[int]:
        """The kinds of operation that write there, bystanders aside."""
        setting, found = self.setting, []
        for index, kind in enumerate(setting.workload.kinds):
            servers = {setting.server_of(step.store) for step in kind.transaction.steps if step.writes}
            if server in (LOG, *servers) and kind.weight > 0 and not kind.bystander:
                found.append(index)
        return found

    def last_commit_s(self, server: str) -> float | None:
        """When a recent operation was sent that wrote on this server, and whose client was told so."""
        kinds = self.committed_s.keys() & self.kinds_writing_on(server)
        return max((self.committed_s[kind] for kind in kinds), default=None)

    def stores_on(self, target: str) -> list[str]:
        """Those of a server, or the one of an API store's process."""
        stores = self.stores.items()
        return [name for name, store in stores if target in (store.place.server.name, f"{API}:{name}")]
