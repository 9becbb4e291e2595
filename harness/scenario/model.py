"""A scenario, resolved: the list of trials that it asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from coordinators.model import Locking, Tuning
from harness.scenario.operations import Operation
from workloads.model import Workload
from workloads.reading import duration_text

Relay = Literal["poll", "log"]
Appendfsync = Literal["always", "everysec", "no", "off"]

REPLICA = "replica:"  # before a server's name: the link to its standby, as a fault's target
PROCESS = "process:"  # before the name of a further process of the user's service
COMMAND = "command"  # the name of the process that runs its `prepare`, or a request's `run`
DEFAULT_SERVERS = {
    "postgres": "postgres",
    "mysql": "mysql",
    "log": "postgres",
    "broker": "mosquitto",
    "redis": "redis",
}


def default_servers(workload: Workload) -> dict[str, str]:
    """The engine of each server that no scenario needs to declare. Each API or outside store adds one."""
    own = {store.default_server: store.engine for store in workload.stores.values() if store.api}
    return {**DEFAULT_SERVERS, **own, **{store.server: store.engine for store in workload.outside.values()}}


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    at_s: float = 0.0  # from the end of warm-up
    for_s: float | None = None  # None: until the load ends
    point: str | None = None
    by_s: float | None = None
    other_end: str | None = None  # the file's `from`: a target or "client"; None is everyone
    transaction: str | None = None  # at a point, it waits for an operation of this one
    for_others: bool = False  # its target exists only in other designs


@dataclass(frozen=True)
class Load:
    rate_per_s: float | None = 30.0  # None for a closed loop; of a replay, its mean over the duration
    clients: int | None = None
    duration_s: float = 15.0
    warmup_s: float = 2.0
    timeout_s: float = 5.0
    retries: int = 0
    changes: tuple[tuple[float, float], ...] = ()  # in order: a time from the end of warm-up, and a new rate
    speed: float | None = None  # of a replay. With None, a workload's recording gives only values

    @property
    def mean_rate_per_s(self) -> float | None:
        """Over the duration."""
        if not self.rate_per_s or not self.changes:
            return self.rate_per_s
        steps = pairwise([(0.0, self.rate_per_s), *self.changes, (self.duration_s, 0.0)])
        return sum(rate * (to_s - from_s) for (from_s, rate), (to_s, _) in steps) / self.duration_s


@dataclass(frozen=True)
class Replica:
    """A server's standby."""

    mode: Literal["sync", "async"]
    lag_s: float = 0.0


@dataclass(frozen=True)
class NamedServer:
    """One [server.NAME] table."""

    engine: str
    stores: tuple[str, ...] = ()
    rtt_s: float | None = None  # None: the network's
    replica: Replica | None = None


class Program(NamedTuple):
    words: tuple[str, ...]
    listens: bool = False  # it is then ready only once its port is open
    ready: str = ""  # a path that answers 2xx once it is up


@dataclass(frozen=True)
class Service:
    """One [system.NAME] table."""

    programs: Mapping[str, Program]  # by fault target, in the order in which they start
    folder: Path
    about: str = ""
    quiet_s: float = 5.0
    start_timeout_s: float = 60.0
    port: int = 0  # 0: it listens where it is told to
    env: Mapping[str, str] = field(default_factory=dict)
    prepare: tuple[tuple[str, ...], ...] = ()
    operations: tuple[Operation, ...] = ()
    accept: tuple[Path, ...] = ()
    ignore: tuple[str, ...] = ()  # each "table" or "table.column"
    origin: Path | None = field(default=None, compare=False)  # the user's file that declares it

    @property
    def commands(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each one that it may run, after its key."""
        found = [
            (
                f"process.{name.removeprefix(PROCESS)}.start" if name.startswith(PROCESS) else "start",
                each.words,
            )
            for name, each in self.programs.items()
        ]
        found += [("prepare", words) for words in self.prepare]
        for operation in self.operations:
            found += [(f"operation.{operation.name}", each.run) for each in operation.requests if each.run]
        return found

    @property
    def texts(self) -> list[str]:
        """Those of its values that could be, or could name, a secret."""
        requests = [request for operation in self.operations for request in operation.requests]
        return [
            *(word for _, words in self.commands for word in words),
            *self.env.values(),
            *(value for request in requests for value in request.headers.values()),
            *(f"${{{name}}}" for request in requests for name in request.variables),
        ]


@dataclass(frozen=True)
class Setting:
    """Everything that one trial depends on, but for its protocol."""

    workload: Workload
    seed: int = 1
    load: Load = Load()
    settle_timeout_s: float = 60.0
    rtt_s: float = 0.0
    local_rtt_s: float = 0.0
    coordinators: int = 1
    tuning: Tuning = field(default_factory=Tuning)
    relay: Relay = "poll"
    relays: int = 1
    lock: Locking | None = None
    appendfsync: Appendfsync | None = None  # None: "always" on a local Redis, and as it is on the user's own
    reader_rate_per_s: float = 20.0  # 0 turns the live reader off
    faults: tuple[Fault, ...] = ()
    chaos_every_s: float | None = None
    slo: Mapping[str, float] = field(default_factory=dict)
    # For servers that we did not start: server, then an action such as kill, then a command.
    commands: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    servers: Mapping[str, NamedServer] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    wire: bool | None = None  # whether the built-in protocols' connections are read too

    def server_of(self, store: str) -> str:
        claims = (name for name, server in self.servers.items() if store in server.stores)
        return next(claims, self.workload.stores[store].default_server)

    def engine_of(self, server: str) -> str:
        if server in self.servers:
            return self.servers[server].engine
        return default_servers(self.workload)[server]

    @property
    def replicas(self) -> dict[str, Replica]:
        return {name: server.replica for name, server in self.servers.items() if server.replica}

    @property
    def standbys(self) -> dict[str, str]:
        """The mode of each server that has one. It is unknown where only a failover command says so."""
        unknown = {name: "unknown" for name, commands in self.commands.items() if "failover" in commands}
        return unknown | {name: replica.mode for name, replica in self.replicas.items()}

    @property
    def synchronous(self) -> frozenset[str]:
        """The servers whose commits may wait for a standby."""
        return frozenset(name for name, mode in self.standbys.items() if mode != "async")


@dataclass(frozen=True)
class Plan:
    """One trial to run."""

    protocol: str
    repeat: int
    setting: Setting  # its seed is already this repeat's
    labels: Mapping[str, Any] = field(default_factory=dict)  # swept keys and "case", as the file wrote them
    expect_violation: bool = False
    adaptive: bool = False  # it belongs to a Question, whose trials the runner chooses as it goes
    probe: "Probe | None" = None  # its place in a search
    transaction: str | None = None  # in a crash matrix, the one to crash, if the workload has several
    searched: str | None = None  # the key among its labels that a search varies
    design: str = ""  # what is compared; a bare protocol is a design of its own name
    design_about: str = ""
    design_keys: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "design", self.design or self.protocol)


@dataclass(frozen=True)
class Design:
    """One [design.NAME] table, or a bare protocol."""

    name: str
    protocol: str
    about: str = ""
    keys: Mapping[str, Any] = field(default_factory=dict)  # what else makes it, dotted

    def plan(self, repeat: int, setting: Setting, labels: Mapping[str, Any], expect_violation: bool) -> Plan:
        plan = Plan(self.protocol, repeat, setting, labels, expect_violation)
        return replace(plan, design=self.name, design_about=self.about, design_keys=self.keys)


@dataclass(frozen=True)
class Search:
    """A key along which to find where the objectives stop being met. `easy` may be above `hard`."""

    key: str
    easy: float
    hard: float
    is_duration: bool = False  # then its values are seconds
    is_whole: bool = False

    def label(self, value: float) -> str | float:
        """The nearest value that the key takes, as a file would write it."""
        value = round(value) if self.is_whole or value % 1 == 0 else float(value)
        return duration_text(value) if self.is_duration else value


@dataclass(frozen=True)
class Probe:
    search: Search
    value: float
    short: bool


@dataclass(frozen=True)
class Question:
    """A setting whose trials are not fixed in advance: it has `repeat = "auto"`, a search, or both."""

    setting: Setting  # of its first design, at the easy end, with the first seed
    designs: Mapping[str, Design]  # by name
    labels: Mapping[str, Any]  # without the searched key
    expect_violation: tuple[str, ...]
    repeat: int | None  # None is "auto"
    search: Search | None
    duration_given: bool  # whether the user chose load.duration
    setting_with: Callable[[Design, Mapping[str, Any]], Setting] = field(compare=False, repr=False)

    def plan(
        self, design: str, repeat: int, value: float | None = None, duration_s: float | None = None
    ) -> Plan:
        """One trial, by default at the easy end. It is checked like any other, so InputError may follow."""
        searched = {}
        if search := self.search:
            searched[search.key] = search.label(search.easy if value is None else value)
        keys = ({"load.duration": float(duration_s)} if duration_s else {}) | searched
        setting = self.setting_with(self.designs[design], keys)
        seeded = replace(setting, seed=setting.seed + repeat)
        labels = {**self.labels, **searched}
        plan = self.designs[design].plan(repeat, seeded, labels, design in self.expect_violation)
        return replace(plan, adaptive=True, searched=search.key if search else None)


@dataclass(frozen=True)
class Scenario:
    name: str
    source: str  # the file, as errors name it
    about: str
    # In running order: repeats outermost, designs innermost. A question has only its first trials here.
    plans: tuple[Plan, ...]
    document: Mapping[str, Any]  # the file with the command line's overrides
    baselines: tuple[str, ...] = ()
    questions: tuple[Question, ...] = ()
    budget_s: float = 600.0  # the wall time of a run that has questions
    not_modelled: tuple[str, ...] = ()
    designs: Mapping[str, Design] = field(default_factory=dict)  # all that are declared, by name
    # The setting that any design would have at a plan's labels, without the scenario's faults.
    setting_of: Callable[[Mapping[str, Any], Design], Setting] | None = field(default=None, compare=False)

    @property
    def commands(self) -> dict[str, Mapping[str, tuple[str, ...]]]:
        """Those of all its cases, by server."""
        return {name: each for plan in self.plans for name, each in plan.setting.commands.items()}
