"""What faults can strike in one trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from coordinators.points import Point
from coordinators.runtime.spec import BYSTANDER
from harness.engines.engine import Server, StoreDatabase
from harness.errors import RunError
from harness.faults.network import API, Network
from harness.faults.outages import Breakable, Outages
from harness.processes.nodes import Nodes
from harness.scenario.model import Setting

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
    lost: dict[str, RunError] = field(default_factory=dict)  # the servers that could not be started again

    @property
    def processes(self) -> list[str]:
        return [name for name in self.nodes if name != BYSTANDER]

    @property
    def by_name(self) -> Mapping[str, Breakable]:
        return {**{name: self.nodes[name] for name in self.processes}, **self.servers}

    def stores_on(self, target: str) -> list[str]:
        """Those of a server, or the one of an API store's process."""
        stores = self.stores.items()
        return [name for name, store in stores if target in (store.place.server.name, f"{API}:{name}")]
