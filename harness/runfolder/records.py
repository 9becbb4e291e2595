"""What run.json and trial.json hold. They carry their own words, so a report knows no system or fault."""

from typing import Any, Literal

from pydantic import BaseModel

from harness.runfolder.crashes import Crash

FORMAT = 2
WIRE = "wire"  # the process of the events that were read from database connections
# The verbs of rows among the witnesses that a step's queries returned, each to the action that it shows.
EVIDENCE = {"evidence": "do", "undo_evidence": "undo", "confirm_evidence": "confirm"}
NO_TRAFFIC = "no traffic met it"  # a fault's note


class StepRecord(BaseModel):
    name: str
    store: str
    undo: bool = False
    confirm: bool = False
    after_commit: bool = False
    writes: bool = True  # false if it only reads
    key: str | None = None  # a str.format template over the operation's params
    evidence: bool = False  # whether it has such a query
    confirm_evidence: bool = False
    ignored: bool = False  # all that it changes is in the `ignore` of the user's service


class KindRecord(BaseModel):
    """A transaction, or with `when` one branch of it. Branches share the transaction's name."""

    name: str
    when: str = ""  # which operations take this branch, as in "when method is card"
    skipped: list[str] = []  # the transaction's steps that this branch does not run
    bystander: bool = False
    steps: list[StepRecord]


class ApiRecord(BaseModel):
    """How an API store was set to behave."""

    idempotent: bool = True
    lost_replies: float = 0.0  # a share of its calls
    errors: dict[str, float] = {}  # by HTTP status, a share of its calls
    latency_p50_s: float = 0.0
    latency_p99_s: float = 0.0


class FaultRecord(BaseModel):
    kind: str
    target: str
    point: str | None = None
    fired: bool | None  # None: the protocol has no such target or point
    arranged: bool = False  # an earlier crash that a crash-matrix point needs
    op_id: str | None = None  # the operation that was held at the point
    struck_s: float | None = None
    lifted_s: float | None = None  # when the harness began to heal it: the end of the time down
    ready_s: float | None = None  # when the target answered again: the end of the restart
    note: str = ""
    words: str = ""  # what it does, as a clause: "the coordinator was killed"
    crashes: bool = False  # its target ends with no chance to save anything
    standby: str = ""  # if one took over: sync, async, or unknown

    @property
    def label(self) -> str:
        """As a scenario names it: "kill coordinator"."""
        return f"{self.kind} {self.target}"

    @property
    def at_point(self) -> str:
        return f" at {self.point}" if self.point else ""

    @property
    def name(self) -> str:
        """For a sentence: "the kill of coordinator at half-done"."""
        return f"the {self.kind} of {self.target}{self.at_point}"

    @property
    def met_nothing(self) -> bool:
        """It broke links that nobody was using."""
        return self.note == NO_TRAFFIC


class Branch(BaseModel):
    """A branch that a server still listed as prepared after settling."""

    store: str
    attempt: str
    op_id: str | None


class OpenTransaction(BaseModel):
    """One that held locks, and that the user's service had not ended at the settle deadline."""

    store: str
    op_id: str | None


class OffendingRow(BaseModel):
    """A row that breaks an invariant."""

    store: str
    cells: list[str | None]
    op_id: str | None = None  # the operation that its cells name, if they name just one


class InvariantRecord(BaseModel):
    name: str
    holds: bool | None  # None: not judged
    detail: str = ""  # the two totals, the first offending rows, or why it was not judged
    amount: float | None = None  # the total's change, or the number of offending rows
    rows: list[OffendingRow] = []  # the first of them

    @property
    def op_ids(self) -> list[str]:
        """The operations that those rows name."""
        return list(dict.fromkeys(row.op_id for row in self.rows if row.op_id))


class Evidence(BaseModel):
    """What the servers held after settling, beside the witnesses."""

    prepared: list[Branch] = []
    unfinished: list[str] = []  # operations with open saga state or an undelivered message
    left_open: list[OpenTransaction] = []
    parked: dict[str, str] = {}  # operation to reason
    invariants: list[InvariantRecord] = []
    unread: dict[str, str] = {}  # a store's name, or "ROLE server", to why nothing is known of it

    @property
    def stuck(self) -> list[str]:
        """The operations that have work left."""
        named = [*(each.op_id for each in self.prepared), *(each.op_id for each in self.left_open)]
        return [*self.unfinished, *filter(None, named)]


class Cost(BaseModel):
    """Counted over the measured window. A key is absent where a restart or a privilege hid it."""

    cpu_s: dict[str, float] = {}  # by process; "locust" and "harness" are ours, not the protocol's
    peak_rss_mb: dict[str, float] = {}
    machine_busy: float | None = None  # the share of all cores
    counts: dict[str, int] = {}  # round_trips, commits, fsyncs, messages
    processes: list[str] = []  # what the protocol needs running, servers included
    tables: int | None = 0  # the protocol's own, witnesses aside; None if that is not known


class Caveat(BaseModel):
    """Something that weakens a result, and so stands beside it wherever the result is given."""

    text: str  # whole sentences: what was found, and the change that cures it
    protocols: list[str] = []  # those whose results it weakens; empty is all
    unfair: bool = False  # it hurt or favoured those protocols alone, so it picks no winner
    trials: list[dict[str, Any]] = []  # the design and settings of those that it is about; empty is all

    def concerns(self, trial: "Trial") -> bool:
        facts = {"design": trial.design, **trial.settings}
        is_named = not self.trials or any(each.items() <= facts.items() for each in self.trials)
        return is_named and (not self.protocols or trial.protocol in self.protocols)


class SearchRange(BaseModel):
    key: str
    easy: float  # durations in seconds
    hard: float
    is_duration: bool = False
    is_whole: bool = False


class SearchPlace(BaseModel):
    """Where a trial stands in a search."""

    range: SearchRange
    value: float
    short: bool = False  # it only steered the search, and no judgement rests on it


class Checksum(BaseModel):
    """Of a whole file."""

    size: int
    crc32: int


class Trial(BaseModel):
    number: int
    protocol: str
    design: str = ""  # what is compared; a bare protocol is a design of its own name
    design_about: str = ""
    design_keys: dict[str, Any] = {}  # those of `scenario` that the design sets, and not the case
    about: str = ""  # a sentence on the system
    unfinished_query: str = ""  # lists its open operations: on the log server, or with none in each store
    parked_query: str = ""  # lists those that it left for a person, on the log server
    control: bool  # a protocol or a variant that is unsafe on purpose
    expect_violation: bool
    repeat: int
    seed: int
    settings: dict[str, Any]  # swept keys and "case"; in a crash matrix also "point"
    transaction: str | None = None  # in a crash matrix, the one that it crashed, if the workload has several
    scenario: dict[str, Any]  # every key in force, dotted, with durations as text: {"load.timeout": "5s"}
    slo: dict[str, float] = {}  # scenario's [slo]; durations in seconds
    workload: str
    workload_about: str = ""
    kinds: list[KindRecord] = []
    engines: dict[str, str] = {}  # by store
    outside: dict[str, str] = {}  # the engine of each outside store, such as a service's broker
    apis: dict[str, ApiRecord] = {}  # by store
    servers: dict[str, str] = {}  # each server that it used or that a fault could strike, to its engine
    store_servers: dict[str, str] = {}  # each store, to its server
    prepares: bool = False  # whether "in doubt" exists for this protocol
    own: bool = False  # a service of the user's: it writes no witnesses, and is timed from the wire
    wired: bool = False  # its database connections were read
    not_applicable: str | None = None  # why it was not run; its tables are then empty
    adaptive: bool = False  # earlier results decided whether it ran, so it is judged more strictly
    search: SearchPlace | None = None
    rate_per_s: float | None  # None for a closed loop
    warmup_s: float
    duration_s: float
    timeout_s: float
    settled: bool = True  # false if the settle deadline passed
    end_s: float = 0.0  # when settling ended and the evidence was read
    faults: list[FaultRecord] = []
    crash: Crash | None = None  # if a user's service was crashed at one of its points
    evidence: Evidence = Evidence()
    cost: Cost = Cost()
    databases: dict[str, str] = {}
    warnings: list[str] = []
    caveats: list[Caveat] = []
    unjudged: list[str] = []  # why the trial cannot show that the protocol is consistent
    rows: dict[str, int] = {}  # by table, as saved: a table that was cut since then no longer matches
    checksums: dict[str, Checksum] = {}  # by table
    bad_input: bool = False  # it failed for a mistake in the user's files

    def model_post_init(self, _: object) -> None:
        self.design = self.design or self.protocol

    @property
    def crash_point(self) -> str:
        """Its place in `Run.crash_points`."""
        return crash_label(str(self.settings.get("point")), self.transaction)


def crash_label(point: str, transaction: str | None) -> str:
    return f"{point} ({transaction})" if transaction else point


class Run(BaseModel):
    format: int = FORMAT
    command: Literal["run", "crash", "ui"]
    scenario: str
    about: str = ""  # the question that the scenario asks
    baselines: list[str] = []  # protocols to give goodput ratios against
    not_modelled: list[str] = []  # what production has and the run has not, in the user's words
    crash_points: dict[str, list[str]] = {}  # each design's whole crash matrix, whatever part of it ran
    started: str  # ISO 8601, UTC
    planned_trials: int  # with a budget, those that were begun
    budget_s: float | None = None  # only if it chose its trials as it went
    stopped: str | None = None  # why the run ended early
    bad_input: bool = False  # it stopped for a mistake in the user's files
    versions: dict[str, str] = {}
    machine: dict[str, str] = {}
    server_settings: dict[str, dict[str, str]] = {}  # by server, as each reported them
    caveats: list[Caveat] = []  # from the checks before the run
    fault_kinds: list[str] = []  # all that could have been asked for, so that a report can name the untested
