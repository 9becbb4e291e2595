"""What every protocol is given and what it answers. Plain values; no I/O."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

Engine = Literal["postgres", "mysql", "redis"]


class Isolation(StrEnum):
    READ_COMMITTED = "read committed"
    REPEATABLE_READ = "repeatable read"
    SERIALIZABLE = "serializable"


@dataclass(frozen=True, slots=True)
class Typed:
    """A value in the server's own text, so that no Python type rounds it."""

    text: str
    type: Literal["date", "time", "timestamp", "timestamptz", "interval", "json", "jsonb", "money", "varbit"]


Value = None | bool | int | float | Decimal | bytes | str | Typed
Params = Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class Statement:
    """One statement cut at its parameters: texts[0], names[0], texts[1], ... texts[-1].

    It has no closing semicolon. `returns` is true if it may return columns.
    """

    texts: tuple[str, ...]
    names: tuple[str, ...] = ()
    returns: bool = False
    writes: bool = True  # it may: only a plain query surely does not
    locks_by_reading: bool = False  # it may lock a row that it does not change
    columns: frozenset[str] | None = None  # the names that it may return, if its text gives them all

    def may_return(self, name: str) -> bool:
        return self.returns and (self.columns is None or name in self.columns)

    @property
    def locks(self) -> bool:
        return self.writes or self.locks_by_reading


@dataclass(frozen=True, slots=True)
class Program:
    """What a Redis store runs in place of statements: a Lua script, or a function of a Python module."""

    source: str
    function: str = ""  # as "module:function"; the source is then the module's
    names: tuple[str, ...] = ()  # the parameters that it may read
    writes: bool = True


class Verb(StrEnum):
    DO = "do"
    UNDO = "undo"
    CONFIRM = "confirm"
    CANCEL = "cancel"  # bar a `do` that has not run yet; it has no statements and leaves no witness


@dataclass(frozen=True, slots=True)
class ForEach:
    """An action's statements run once for each item of a list."""

    name: str  # of the parameter that holds the list, as JSON text
    step: int  # the index of the action's step


@dataclass(frozen=True, slots=True)
class Action:
    """What runs in one local transaction. The first of `statements` must match `rows` rows."""

    witness: Statement
    statements: tuple[Statement, ...]
    rows: int | None = None
    program: Program | None = None
    for_each: ForEach | None = None

    @property
    def writes(self) -> bool:
        """Whether it may change its store."""
        return self.program.writes if self.program else any(each.writes for each in self.statements)


@dataclass(frozen=True, slots=True)
class Step:
    index: int  # in Transaction.all_steps
    name: str
    store: str
    do: Action
    undo: Action | None = None
    confirm: Action | None = None
    delay_s: float = 0.0  # slow work before `do`, outside the store; the longest, if it varies
    timeout_s: float | None = None
    api: bool = False  # its store is another company's service, which is called and cannot prepare
    latency_s: float = 0.0  # the longest that its API takes to answer
    delay_percentiles_s: tuple[float, float] | None = None  # p50 and p99, if the delay varies
    isolation: Isolation = Isolation.READ_COMMITTED  # its store's; our own chores there never use it

    @property
    def delay_name(self) -> str:
        """Among an operation's params, if the delay varies. No workload can use this name."""
        return f"#delay {self.name}"

    @property
    def writes(self) -> bool:
        """Whether its `do` or its `undo` may change its store."""
        return self.do.writes or (self.undo is not None and self.undo.writes)

    def action(self, verb: Verb) -> Action | None:
        return {Verb.DO: self.do, Verb.UNDO: self.undo, Verb.CONFIRM: self.confirm}.get(verb)


@dataclass(frozen=True)
class Transaction:
    """Undoable steps, then at most one pivot, then steps that must succeed.

    `follow_ups` are the after_commit steps. Their indexes continue those of `steps`.
    """

    index: int
    name: str
    steps: tuple[Step, ...]
    follow_ups: tuple[Step, ...] = ()
    decimals: frozenset[str] = frozenset()  # the parameters that are exact decimals

    def typed(self, sent: Mapping[str, Any]) -> Params:
        """An operation's params, from its client's JSON. There a decimal is text, which nothing rounds."""
        if not self.decimals:
            return sent
        return {name: Decimal(value) if name in self.decimals else value for name, value in sent.items()}

    @cached_property
    def all_steps(self) -> tuple[Step, ...]:
        return self.steps + self.follow_ups

    @cached_property
    def pivot(self) -> int:
        """The last step that may still refuse the operation."""
        return next((step.index for step in self.steps if step.undo is None), len(self.steps) - 1)

    @cached_property
    def stores(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.store for step in self.steps))

    @cached_property
    def path(self) -> tuple[tuple[Step, Verb], ...]:
        """Every action of an operation that commits, in order."""
        confirms = [(step, Verb.CONFIRM) for step in self.steps if step.confirm]
        return (*((step, Verb.DO) for step in self.steps), *confirms)


@dataclass(frozen=True, slots=True)
class Operation:
    """One request. A client that resends it keeps both `id` and `created_ms`."""

    id: str
    transaction: Transaction
    params: Params  # op_id is among them
    created_ms: int

    def at(self, step: Step, returned: Sequence[Params]) -> "Operation":
        """The operation as `step` sees it, given the columns of each step that has run.

        Where two steps returned the same name, an undo or a confirm gets what its own `do` saw.
        """
        if not any(returned):
            return self
        params = dict(self.params)
        for columns in returned:
            params.update(columns)
        if step.index + 1 < len(returned):
            for columns in (self.params, *returned[: step.index + 1]):
                params.update(columns)
        return Operation(self.id, self.transaction, params, self.created_ms)

    def delay_s(self, step: Step) -> float:
        """This operation's slow work before the step. It is at most the step's `delay_s`."""
        drawn_s = self.params.get(step.delay_name) if step.delay_percentiles_s else None
        return min(drawn_s, step.delay_s) if isinstance(drawn_s, float) else step.delay_s

    def pack(self) -> list[Any]:
        return [self.id, self.transaction.index, self.params, self.created_ms]

    @classmethod
    def unpack(cls, packed: Sequence[Any], transactions: Sequence[Transaction]) -> "Operation":
        id, transaction, params, created_ms = packed
        return cls(id, transactions[transaction], params, created_ms)


class Outcome(StrEnum):
    COMMITTED = "committed"
    REJECTED = "rejected"
    ABORTED = "aborted"
    UNKNOWN = "unknown"


class Reply(NamedTuple):
    outcome: Outcome
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Tls:
    """The modes are libpq's, for every kind of server. `prefer` lasts until the server has been asked."""

    mode: Literal["prefer", "require", "verify-ca", "verify-full"]
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    server_name: str | None = None  # the name to verify when `Address.host` is a proxy


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    user: str = ""
    password: str = field(default="", repr=False)
    database: str = ""
    tls: Tls | None = None
    number: int = 0  # Redis's numbered database. There, `database` is the prefix of our keys.


@dataclass(frozen=True, slots=True)
class Tuning:
    """Limits and intervals, the same for every protocol."""

    lock_timeout_s: float = 1.0  # whole seconds: MySQL has no finer unit
    call_timeout_s: float = 3.0  # one round trip to a server
    retry_budget_s: float = 4.0  # an operation's time for transient failures, beyond its steps' delays
    lease_s: float = 2.0
    recovery_interval_s: float = 0.5
    resend_interval_s: float = 1.0
    poll_interval_s: float = 0.5
    retention_s: float = 60.0  # how long finished work is remembered
    pool_size: int = 32
    max_in_flight: int = 512
    batch_commits: bool = True  # a transaction's last statement is sent with its commit or prepare


class StoreError(Exception):
    """A call to a store did not succeed."""


class Refused(StoreError):
    """A business rule or a constraint said no. Nothing was changed."""


class Failed(StoreError):
    """A transient failure, such as a lock timeout or a deadlock. Nothing was changed."""


class LockTimeout(Failed):
    """The server gave up waiting for a lock."""


class SerializationFailure(Failed):
    """The server rolled the transaction back to keep its isolation level: SQLSTATE 40001."""


class ReadOnly(Failed):
    """The connection leads to a standby, as it may during a failover. Only a new one can do better."""


class Unknown(Failed):
    """No answer came to a durable write. It may have happened, and it may still happen."""


class Invalid(Exception):
    """The workload's SQL is wrong. No protocol retries this or turns it into an outcome."""


class Coordinator(Protocol):
    async def execute(self, operation: Operation) -> Reply:
        """Answer once the outcome is in effect in every store."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


LockKind = Literal["spin", "fair", "none"]  # "none" runs the lock server, and takes no lock


@dataclass(frozen=True, slots=True)
class Locking:
    """What a scenario says about its lock."""

    key: str  # a str.format template over an operation's params
    kind: LockKind = "spin"
    ttl_s: float = 2.0
    wait_s: float = 3.0  # how long an operation waits for the lock before it is aborted
    fencing: bool = False
