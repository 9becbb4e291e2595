"""A trial's summary: its entry in summary.json, field for key. Fields may be added, never renamed."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from harness.analysis.crashes.differences import Difference
from harness.runfolder.records import FaultRecord, InvariantRecord

Verdict = Literal["violated", "inconclusive", "consistent", "not-applicable"]
StepState = Literal["stands", "missing", "undone", "unconfirmed", "repeated", "undone-alone"]

# Each percentile, and the fewest samples whose largest is above it with 95% confidence.
PERCENTILES = {"p50": (0.5, 5), "p95": (0.95, 59), "p99": (0.99, 299)}
# The percentiles that can be objectives, each to its measure and its percentile. One entry adds one.
JUDGED = {
    "reply_p50": ("reply", "p50"),
    "reply_p95": ("reply", "p95"),
    "reply_p99": ("reply", "p99"),
    "settle_p99": ("settle", "p99"),
    "locked_p99": ("locked", "p99"),
    "bystander_p99": ("bystander", "p99"),
}
# The parts of a reply time, each to its label.
PARTS = {
    "waiting": "waiting to start",
    "lock_wait": "lock waits",
    "steps": "steps",
    "api": "API calls",
    "prepare": "prepare",
    "log": "log",
    "commit": "commit",
    "messages": "messages",
    "rest": "the rest",
    "serialization": "tries lost to serialization failures",
}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Distribution(_Record):
    count: int
    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None
    too_few_for: list[str]

    def at(self, statistic: str) -> float | None:
        """One of PERCENTILES, or "max"."""
        value: float | None = getattr(self, statistic)
        return value


class Timing(Distribution):
    bounded: int  # samples that are upper bounds
    open: int  # samples that had not ended with the trial
    worst_op: str | None


class JudgedPercentile(_Record):
    """An operation that failed counts as slower than any other."""

    count: int
    failed: int
    over: int | None  # None with no limit
    ms: float | None  # None where the percentile falls on a failure


class Split(_Record):
    """Where the reply time of some operations went. Times are means, and counts are medians."""

    operations: int
    failed: int
    reply_ms: float
    parts_ms: dict[str, float]  # by the names of PARTS; they add up to reply_ms
    round_trips: int  # one after another
    fsyncs: int


class TimeSplit(_Record):
    typical: Split  # around the median
    slow: Split  # around p99
    unkeyed_steps: list[str]  # they write and have no key, so their lock waits count as step time


class HottestKey(_Record):
    key: str
    store: str
    operations: int
    share: float
    locked_ms: float  # by one of those operations, without its waits for other locks
    ceiling_per_s: float  # the rate of all operations at which the key is always locked


class LockTimeouts(_Record):
    count: int
    broke_deadlock: int | None  # across stores; None if no step has a key
    behind_deadlock: int | None  # they waited for an operation that was in one


class Isolation(_Record):
    reads: int
    possibly_dirty_reads: int
    refusals: int
    possibly_dirty_refusals: int


class StuckDuringFault(_Record):
    """The operations that were in doubt, or exposed, during a fault."""

    most_at_once: int
    longest_ms: float | None
    open: bool


class Recovery(FaultRecord, _Record):
    down_s: float | None
    restart_s: float | None
    repair_s: float | None
    heal_s: float | None
    catch_up_s: float | None
    in_doubt: StuckDuringFault | None
    exposed: StuckDuringFault | None


class LockFigures(_Record):
    requests: int
    availability: float | None
    wait_ms: Distribution
    fairness: float | None
    commands_per_acquisition: float | None
    expired: int
    taken_again: int
    fenced: int


class Messaging(_Record):
    published: int
    relay_lag_ms: Distribution | None
    max_backlog: int | None
    resends: int
    duplicates_absorbed: int
    expired: int


class ApiFigures(_Record):
    """One API store. Operations are counted by its own witnesses; None is where a store was not read."""

    steps: list[str]
    idempotent: bool
    calls: int  # that reached it
    lost_replies: int
    repeats: int  # the calls of an action after its first
    errors: dict[str, int] = {}  # calls that were answered with an error, by its HTTP status
    mismatched: int = 0  # calls that were turned away, since their key had come with other values
    failing: dict[str, int] = {}  # actions that met an error and were never answered, by the last one's cause
    applied: int | None  # a write of theirs stands there, net of undos
    applied_unknown: int | None  # of those, their client got no answer
    applied_partial: int | None  # of those, the rest of the operation does not stand
    applied_twice: int | None  # a write of theirs ran there more than once


class Losses(_Record):
    """The operations that lost a write to a failover, or a branch to an operator."""

    repaired: int  # it ended consistent all the same
    noticed: int  # the protocol recorded it for a person
    silent: int  # it is a violation, of which nobody knows


class Scheduled(_Record):
    """The operations of one transaction, or of one branch of it."""

    name: str
    when: str
    count: int


class Remains(_Record):
    """Operations that have the same violation, and left the same steps behind."""

    violation: str
    transaction: str | None  # None, as is `outcome`, for operations that no client sent
    outcome: str | None
    steps: dict[str, StepState]  # those that write, and that the audit can see
    count: int
    example: str

    @property
    def half_done(self) -> bool:
        """Whether some of their steps stand, and the rest do not."""
        states = set(self.steps.values())
        some_stand, some_lack = (
            states & {"stands", "repeated"},
            states & {"missing", "undone", "undone-alone"},
        )
        return "unconfirmed" in states or bool(some_stand and some_lack)


class Suspects(_Record):
    """The operations that could have broken an invariant."""

    # Those with a violation; if there is none, those that used a key at once; unknown if no step has a key.
    basis: Literal["violation", "overlap", "no-key"]
    count: int
    examples: list[str]


class CostFigures(_Record):
    operations: int
    cpu_ms_per_op: dict[str, float | None]  # by process or server
    total_cpu_ms_per_op: float | None
    protocol_cpu_ms_per_op: float | None
    harness_cpu_share: float | None
    counts_per_op: dict[str, float | None]
    peak_rss_mb: dict[str, float | None]
    machine_busy: float | None
    processes: list[str]
    tables: int | None


class GeneratorFigures(_Record):
    lag_ms: Distribution
    never_sent: int
    never_recorded: int
    on_time: bool


class WireFigures(_Record):
    """A built-in protocol's times as the wire showed them, beside those from its own events."""

    in_doubt_ms: Timing | None
    exposed_ms: Timing | None
    locked_ms: Timing | None


class TrialSummary(_Record):
    number: int
    protocol: str
    design: str
    about: str
    control: bool
    repeat: int
    seed: int
    workload: str
    workload_about: str
    servers: dict[str, str]
    store_servers: dict[str, str]
    settings: dict[str, Any]  # values as the scenario wrote them
    transaction: str | None = None  # that a crash trial crashed, if the workload has several
    verdict: Verdict
    expected: bool
    why: str
    scheduled: int
    transactions: list[Scheduled] = []  # without bystanders
    applied: int
    applied_unknown: int
    goodput_per_s: float | None
    success: float | None
    outcomes: dict[str, int]
    violations: dict[str, int]
    violation_examples: dict[str, list[str]]
    remains: list[Remains] = []
    invariants: list[InvariantRecord]
    suspects: Suspects | None = None
    differences: list[Difference] = []  # from a whole operation, where a user's service was crashed
    reply_ms: Timing | None
    settle_ms: Timing | None
    in_doubt_ms: Timing | None
    exposed_ms: Timing | None
    locked_ms: Timing | None = None
    unmeasured: list[str] = []  # the timings that exist for this system, and could not be taken
    doubts: list[str] = []  # those of its warnings that the audit and the measures have of themselves
    from_wire: WireFigures | None = None
    time_split: TimeSplit | None = None
    hottest_key: HottestKey | None = None
    lock_timeouts: LockTimeouts | None = None
    judged: dict[str, JudgedPercentile]  # by the names of JUDGED
    bystanders: int
    bystander_success: float | None
    bystander_ms: Timing | None
    reads: int
    torn_reads: float | None
    isolation: Isolation | None
    faults: list[Recovery]
    queue_growth: float | None  # None with faults, changes of rate or a closed loop
    retries: int | None  # None for the user's own service, as is `messaging`
    serialization_failures: int | None = None  # of those: SQLSTATE 40001, which for MySQL is any deadlock
    lost_writes: int
    losses: Losses | None = None
    lock: LockFigures | None
    client_resends: int
    messaging: Messaging | None
    apis: dict[str, ApiFigures] = {}  # by store
    cost: CostFigures
    generator: GeneratorFigures
    warnings: list[str]
    databases: dict[str, str]

    def timing(self, measure: str) -> Timing | None:
        """By a name such as "reply", "in_doubt" or "bystander"."""
        found: Timing | None = getattr(self, f"{measure}_ms")
        return found
