"""A loaded workload: stores, transactions with their witnesses, parameters and invariants."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from coordinators.model import Engine, Isolation, Step, Transaction, Verb
from workloads.conditions import When
from workloads.latency import Latency
from workloads.replay.recording import Recording
from workloads.routes import Route

EVIDENCE_KEYS = {Verb.DO: "evidence", Verb.UNDO: "undo_evidence", Verb.CONFIRM: "confirm_evidence"}


@dataclass(frozen=True)
class SetupStatement:
    sql: str
    copy_data: str | None = None  # the rows that follow PostgreSQL's COPY ... FROM stdin
    line: int = 1
    origin: str = field(default="", compare=False)  # the key or file whose line that is


@dataclass(frozen=True)
class Api:
    """How a store that stands for another company's service behaves."""

    latency: Latency
    lost_replies: float = 0.0  # the share of calls that take effect and never answer
    idempotent: bool = True
    errors: tuple[tuple[int, float], ...] = ()  # each HTTP status, with the share of calls that get it


@dataclass(frozen=True)
class StoreSpec:
    name: str
    engine: Engine
    setup: tuple[SetupStatement, ...]
    from_file: bool = field(default=False, compare=False)
    api: Api | None = None
    isolation: Isolation = Isolation.READ_COMMITTED
    port: int = 0  # at which a user's service must find it; 0 is any

    @property
    def default_server(self) -> str:
        """An API store has one to itself, so that no fault of another store's touches it."""
        return f"{self.name.lower()}-api-db" if self.api else self.engine


@dataclass(frozen=True)
class OutsideStore:
    """What a user's service reaches beside its databases, such as a broker. No step runs there."""

    name: str
    engine: str
    port: int = 0  # at which the service must find it; 0 is any
    routes: tuple[Route, ...] = ()  # of a stand-in
    needs_password: bool = True

    @property
    def server(self) -> str:
        """It has one to itself."""
        return f"{self.name.lower()}-server"


@dataclass(frozen=True)
class Invariant:
    name: str
    kind: Literal["constant_sum", "empty", "each"]
    queries: Mapping[str, str]  # by store
    is_in: Mapping[str, str] = field(default_factory=dict)  # with `each`: where its rows must be, by store


@dataclass(frozen=True)
class Kind:
    """One kind of operation in the mix: a transaction, or with `when` one branch of it.

    Each branch has the transaction's name and weight, or no weight if no operation takes it.
    """

    transaction: Transaction
    weight: float = 1.0
    bystander: bool = False
    when: When = field(default_factory=When, kw_only=True)
    keys: Mapping[int, str] = field(default_factory=dict)  # step index to a template, as "stock/{product}"
    evidence: Mapping[tuple[int, Verb], str] = field(default_factory=dict)  # queries, by step index and verb
    given: frozenset[str] = frozenset()  # parameters that are drawn though no statement names them

    @property
    def steps_without_do(self) -> list[Step]:
        """They have only evidence, so nothing but a user's service can carry them out."""
        return [step for step in self.transaction.all_steps if not (step.do.statements or step.do.program)]

    @property
    def label(self) -> str:
        """For a message: its name in quotes, and which branch it is."""
        return f'"{self.transaction.name}" {self.when.text}'.strip()


@dataclass(frozen=True)
class Workload:
    name: str
    source: str  # the file, as errors name it
    stores: Mapping[str, StoreSpec]
    kinds: tuple[Kind, ...]  # kinds[n].transaction.index == n
    params: Mapping[str, Mapping[str, Any]]  # each generator's table, plain JSON
    invariants: tuple[Invariant, ...]
    document: Mapping[str, Any]  # the file with variant, overrides and setup_file resolved; it loads again
    variant: str | None = None
    control: bool = False  # the variant is unsafe on purpose
    path: Path = field(default=Path(), compare=False)
    overrides: Mapping[str, Any] = field(default_factory=dict, compare=False)  # a scenario's, by dotted key
    removed_stores: Mapping[str, StoreSpec] = field(default_factory=dict)  # a scenario may still name them
    bad_branches: Mapping[When, str] = field(default_factory=dict, compare=False)  # with each one's error
    recording: Recording | None = None  # the rows that a scenario replays
    outside: Mapping[str, OutsideStore] = field(default_factory=dict)  # they are not among `stores`

    @property
    def weights(self) -> dict[str, float]:
        """Of each transaction, by name."""
        weights: dict[str, float] = {}
        for kind in self.kinds:
            weights[kind.transaction.name] = max(kind.weight, weights.get(kind.transaction.name, 0))
        return weights

    @property
    def bystanders_per_operation(self) -> float:
        names, weights = {kind.transaction.name for kind in self.kinds if kind.bystander}, self.weights
        own = math.fsum(weight for name, weight in weights.items() if name not in names)
        return math.fsum(weights[name] for name in names) / own

    @property
    def own_stores(self) -> list[str]:
        """Those that a protocol reaches through their server."""
        return [name for name, store in self.stores.items() if not store.api]

    @property
    def api_stores(self) -> list[str]:
        return [name for name, store in self.stores.items() if store.api]
