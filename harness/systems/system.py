"""The interface of this folder: something that can be put under load and faults."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from coordinators.engines import LOCK_SERVER, traits
from coordinators.model import Coordinator, Locking, Transaction
from coordinators.points import Point
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import BYSTANDER, LOG
from harness.engines.engine import StoreDatabase
from harness.engines.table import ENGINES
from harness.faults.network import API
from harness.runfolder.records import Caveat
from harness.scenario.model import Service, Setting
from harness.systems.host import Ground, Host, ProtocolHost
from harness.systems.log_database import LogDatabase, LogTables
from workloads.errors import InputError
from workloads.model import Workload

BROKER = "broker"


@dataclass(frozen=True)
class Layout:
    """What one trial of a system consists of."""

    setting: Setting
    log: LogTables | None = None
    inbox: bool = False  # in each store, even with no messages
    messages: bool = False  # a broker, and for each store a service, an outbox and an inbox
    lock: Locking | None = None
    services_run_steps: bool = False  # rather than the coordinators
    service: Service | None = None  # the user's own, in place of any process of ours

    @property
    def wired(self) -> bool:
        """Whether its database connections are read."""
        return bool(self.service or self.setting.wire)

    @property
    def servers(self) -> dict[str, str]:
        """The engine of each, by name."""
        names = [*map(self.setting.server_of, self.setting.workload.stores)]
        names += [store.server for store in self.setting.workload.outside.values()]
        names += [LOG] * bool(self.log) + [BROKER] * self.messages + [LOCK_SERVER] * bool(self.lock)
        return {name: self.setting.engine_of(name) for name in names}

    @property
    def own_stores(self) -> list[str]:
        return self.setting.workload.own_stores

    @property
    def calling_store(self) -> str | None:
        """It keeps the inbox and outbox rows of steps on API stores, and its service makes their calls."""
        stores = self.setting.workload.stores
        return next((name for name in self.own_stores if traits(stores[name].engine).language == "sql"), None)

    @property
    def providers(self) -> list[str]:
        """The processes of API stores. They are no part of the system, and so not among `processes`."""
        return [f"{API}:{name}" for name in self.setting.workload.api_stores]

    @property
    def provider_servers(self) -> set[str]:
        return set(map(self.setting.server_of, self.setting.workload.api_stores))

    @property
    def coordinators(self) -> tuple[str, ...]:
        return ("coordinator", "coordinator:2")[: self.setting.coordinators]

    @property
    def extra_relays(self) -> tuple[str, ...]:
        return tuple(f"relay:{n}" for n in range(2, self.setting.relays + 1) if self.messages)

    @property
    def own_processes(self) -> list[str]:
        """The system's. A bystander's is not among them."""
        if self.service:
            return list(self.service.programs)
        services = [f"service:{name}" for name in self.own_stores if self.messages]
        return [*services, *self.extra_relays, *self.coordinators]

    @property
    def processes(self) -> list[str]:
        has_bystanders = any(kind.bystander for kind in self.setting.workload.kinds)
        return [*self.own_processes, BYSTANDER] if has_bystanders else self.own_processes

    @property
    def unfinished_query(self) -> str:
        if self.log:
            return self.log.unfinished
        return "SELECT op_id FROM indoubt_outbox" * (self.messages and all_sql(self.setting.workload))

    @property
    def tailed(self) -> bool:
        """Whether relays follow the transaction logs."""
        return self.messages and self.setting.relay == "log"

    @property
    def fenced(self) -> bool:
        return bool(self.lock and self.lock.fencing)


class Finishing(Enum):
    """What `recover` can finish once the processes are gone, beyond prepared branches."""

    NOT_OURS = auto()
    NOTHING_LEFT = auto()
    FOLLOW_UPS = auto()
    CALLS = auto()  # the confirms and undos of two-phase commit, and then after_commit steps
    SAGAS = auto()


@dataclass(frozen=True, kw_only=True)
class System(ABC):
    about: str
    points: tuple[Point, ...]
    log: LogTables | None = None
    prepares: bool = False
    control: bool = False  # broken on purpose
    recovers: bool = True  # whether it finishes its work after a crash
    crash_at: tuple[str, ...] | None = None  # the points that the crash matrix visits; None is all
    lose_vote_at: str = "before-prepare"  # where a lost answer makes it roll a prepared branch back
    libraries: tuple[str, ...] = ()  # that only it needs
    module: str = ""  # that imports them, and so is loaded in its processes alone

    @abstractmethod
    def layout(self, setting: Setting) -> Layout: ...

    @abstractmethod
    def assemble(self, resources: Resources) -> Coordinator | None:
        """Runs in each of its processes. Returns what answers that one's clients, if it has any."""

    def host(self, ground: Ground) -> Host:
        return ProtocolHost(ground)

    def prepares_for(self, transaction: Transaction) -> bool:
        return self.prepares

    def check(self, name: str, setting: Setting, source: str) -> None:
        """Raises InputError for what the scenario at `source` lacks to run it."""
        workload = setting.workload
        for store in workload.outside.values():
            raise InputError(
                f"{workload.source}: store.{store.name}: only a service of your own can use a {store.engine}"
                f" store, and {name} is built in. Name only your own systems in protocols"
            )
        for step in (step for kind in workload.kinds if kind.weight > 0 for step in kind.steps_without_do):
            raise InputError(
                f'{workload.source}: step "{step.name}" has no do, which {name} needs.'
                " Give it one, or name only your own systems in protocols"
            )

    def obstacle(self, setting: Setting) -> str | None:
        """Why it cannot run this workload, if it cannot."""
        return "Redis has no prepare" if self.prepares and not all_sql(setting.workload) else None

    def caveats(self, name: str, setting: Setting) -> list[Caveat]:
        """What in the setting holds this system back, and no other."""
        return []

    def finishing(self, workload: Workload) -> Finishing:
        return Finishing.NOT_OURS

    async def tables(
        self, layout: Layout, log: LogDatabase | None, stores: Collection[StoreDatabase]
    ) -> int | None:
        """How many of its own it has, once it has started. No API store is among `stores`."""
        in_store = 2 * (layout.inbox or layout.messages)  # the inbox and its watermark
        in_store += bool(self.log and self.log.decisions)  # the branches' markers
        return (self.log.count if self.log else 0) + (in_store + layout.messages + layout.fenced) * len(
            stores
        )


def all_sql(workload: Workload) -> bool:
    return all(
        (storage := ENGINES[store.engine].storage) and storage.sql for store in workload.stores.values()
    )


def has_follow_ups(workload: Workload) -> bool:
    return any(kind.transaction.follow_ups for kind in workload.kinds)
