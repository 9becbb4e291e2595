"""The run folder: all that audit and report may read.

    run.json                 Run
    trials/NNN-PROTOCOL/
        trial.json           Trial; written last, so a folder without it is an unfinished trial
        clients.parquet      CLIENTS: a row for each scheduled operation
        events.parquet       EVENTS: what each process recorded
        witnesses.parquet    WITNESSES: read from the stores after settling, each store's in id order
        reads.parquet        READS: the live reader's reads
        scenario.toml, workload.toml, logs/

Every `_s` time is in seconds on one monotonic clock; zero is the start of the trial's warm-up.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

FORMAT = 1
NO_TRAFFIC = "no traffic met it"  # a fault's note

_WORD = pa.dictionary(pa.int32(), pa.string())

CLIENTS = pa.schema(
    {
        "op_id": pa.string(),  # unique in the run
        "kind": pa.int16(),  # index into Trial.kinds
        "scheduled_s": pa.float64(),
        "sent_s": pa.float64(),  # when the generator began on it; null if it never did
        "answered_s": pa.float64(),  # the final answer, or when the client gave up; null if not recorded
        "outcome": _WORD,
        "reason": _WORD,
        "resends": pa.int16(),
        "params": pa.string(),  # a JSON object
    }
)
EVENTS = pa.schema(
    {
        "t_s": pa.float64(),
        "process": _WORD,
        "point": _WORD,
        "mark": _WORD,  # coordinators.marks.Mark
        "op_id": _WORD,  # "" where the event has none, as for every text here
        "store": _WORD,
        "step": pa.int16(),  # -1 where the event has none
        "verb": _WORD,
        "attempt": _WORD,
        "value": pa.float32(),
        "detail": _WORD,
    }
)
WITNESSES = pa.schema(
    {"store": _WORD, "op_id": pa.string(), "kind": pa.int16(), "step": pa.int16(), "verb": _WORD}
)
READS = pa.schema({"t_s": pa.float64(), "torn": pa.bool_()})
TABLES = {"clients": CLIENTS, "events": EVENTS, "witnesses": WITNESSES, "reads": READS}


class StepRecord(BaseModel):
    name: str
    store: str
    undo: bool = False
    confirm: bool = False
    after_commit: bool = False
    writes: bool = True  # false if `do` only reads
    key: str | None = None  # a str.format template over the operation's params


class KindRecord(BaseModel):
    name: str
    bystander: bool = False
    steps: list[StepRecord]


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

    @property
    def met_nothing(self) -> bool:
        """It broke links that nobody was using."""
        if self.note == "broke 0 connections" and self.struck_s is not None and self.lifted_s is not None:
            return self.lifted_s - self.struck_s < 0.01  # one that lasted may have broken later ones
        return self.note == NO_TRAFFIC


class Branch(BaseModel):
    """A branch that a server still listed as prepared after settling."""

    store: str
    attempt: str
    op_id: str | None


class InvariantRecord(BaseModel):
    name: str
    holds: bool | None  # None: not judged
    detail: str = ""  # the two totals, the first offending rows, or why it was not judged
    amount: float | None = None  # the total's change, or the number of offending rows


class Evidence(BaseModel):
    """What the servers held after settling, beside the witnesses."""

    prepared: list[Branch] = []
    unfinished: list[str] = []  # operations with open saga state or an undelivered message
    parked: dict[str, str] = {}  # operation to reason
    invariants: list[InvariantRecord] = []
    unread: dict[str, str] = {}  # a store's name, or "ROLE server", to why nothing is known of it


class Cost(BaseModel):
    """Counted over the measured window. A key is absent where a restart or a privilege hid it."""

    cpu_s: dict[str, float] = {}  # by process; "locust" and "harness" are ours, not the protocol's
    peak_rss_mb: dict[str, float] = {}
    machine_busy: float | None = None  # the share of all cores
    counts: dict[str, int] = {}  # round_trips, commits, fsyncs, messages
    processes: list[str] = []  # what the protocol needs running, servers included
    tables: int = 0  # the protocol's own, witnesses aside


class Caveat(BaseModel):
    """Something that weakens a result, and so stands beside it wherever the result is given."""

    text: str  # whole sentences: what was found, and the change that cures it
    protocols: list[str] = []  # those whose results it weakens; empty is all
    unfair: bool = False  # it hurt or favoured those protocols alone, so it picks no winner


class Trial(BaseModel):
    number: int
    protocol: str
    control: bool  # a protocol or a variant that is unsafe on purpose
    expect_violation: bool
    repeat: int
    seed: int
    settings: dict[str, Any]  # swept keys and "case"; in a crash matrix also "point"
    scenario: dict[str, Any]  # every key in force, dotted, with durations as text: {"load.timeout": "5s"}
    slo: dict[str, float] = {}  # scenario's [slo]; durations in seconds
    workload: str
    kinds: list[KindRecord] = []
    engines: dict[str, str] = {}  # by store
    prepares: bool = False  # whether "in doubt" exists for this protocol
    not_applicable: str | None = None  # why it was not run; its tables are then empty
    rate_per_s: float | None  # None for a closed loop
    warmup_s: float
    duration_s: float
    timeout_s: float
    settled: bool = True  # false if the settle deadline passed
    end_s: float = 0.0  # when settling ended and the evidence was read
    faults: list[FaultRecord] = []
    evidence: Evidence = Evidence()
    cost: Cost = Cost()
    databases: dict[str, str] = {}
    warnings: list[str] = []
    caveats: list[Caveat] = []
    unjudged: list[str] = []  # why the trial cannot show that the protocol is consistent
    rows: dict[str, int] = {}  # by table, as saved: a table that was cut since then no longer matches


class Run(BaseModel):
    format: int = FORMAT
    command: Literal["run", "crash", "ui"]
    scenario: str
    about: str = ""  # the question that the scenario asks
    baselines: list[str] = []  # protocols to give goodput ratios against
    started: str  # ISO 8601, UTC
    planned_trials: int
    stopped: str | None = None  # why the run ended early
    versions: dict[str, str] = {}
    machine: dict[str, str] = {}
    server_settings: dict[str, dict[str, str]] = {}  # by server, as each reported them
    caveats: list[Caveat] = []  # from the checks before the run


@dataclass(frozen=True)
class History:
    """One saved trial."""

    trial: Trial
    clients: pd.DataFrame
    events: pd.DataFrame
    witnesses: pd.DataFrame
    reads: pd.DataFrame


def trial_folder(run_folder: Path, number: int, protocol: str) -> Path:
    return run_folder / "trials" / f"{number:03d}-{protocol}"


def trial_folders(run_folder: Path) -> list[Path]:
    """The finished trials, in the order in which they ran."""
    folders = (path.parent for path in run_folder.glob("trials/*/trial.json"))
    return sorted(folders, key=lambda folder: int(folder.name.partition("-")[0]))


def save_trial(folder: Path, trial: Trial, tables: dict[str, pa.Table]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, schema in TABLES.items():
        table = tables[name].select(schema.names).cast(schema) if name in tables else schema.empty_table()
        pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
    rows = {name: tables[name].num_rows if name in tables else 0 for name in TABLES}
    _write_whole(folder / "trial.json", trial.model_copy(update={"rows": rows}))


def load_trial(folder: Path) -> History:
    trial = Trial.model_validate_json((folder / "trial.json").read_bytes())
    return History(trial, **{name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES})


def save_run(run_folder: Path, run: Run) -> None:
    _write_whole(run_folder / "run.json", run)


def load_run(run_folder: Path) -> Run:
    return Run.model_validate_json((run_folder / "run.json").read_bytes())


def _write_whole(path: Path, record: BaseModel) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    partial.replace(path)
