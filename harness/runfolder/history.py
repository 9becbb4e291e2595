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

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from harness.runfolder.migration import migrate_run, migrate_trial
from harness.runfolder.records import (
    FORMAT,
    NO_TRAFFIC,
    Branch,
    Caveat,
    Cost,
    Evidence,
    FaultRecord,
    InvariantRecord,
    KindRecord,
    Run,
    StepRecord,
    Trial,
)
from harness.runfolder.tables import CLIENTS, EVENTS, READS, TABLES, WITNESSES

__all__ = [
    "CLIENTS",
    "EVENTS",
    "FORMAT",
    "NO_TRAFFIC",
    "READS",
    "TABLES",
    "WITNESSES",
    "Branch",
    "Caveat",
    "Cost",
    "Evidence",
    "FaultRecord",
    "History",
    "InvariantRecord",
    "KindRecord",
    "Run",
    "StepRecord",
    "Trial",
    "load_record",
    "load_run",
    "load_trial",
    "save_run",
    "save_trial",
    "trial_folder",
    "trial_folders",
]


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


def load_record(folder: Path) -> Trial:
    return migrate_trial(Trial.model_validate_json((folder / "trial.json").read_bytes()))


def load_trial(folder: Path) -> History:
    trial = load_record(folder)
    return History(trial, **{name: pd.read_parquet(folder / f"{name}.parquet") for name in TABLES})


def save_run(run_folder: Path, run: Run) -> None:
    _write_whole(run_folder / "run.json", run)


def load_run(run_folder: Path) -> Run:
    return migrate_run(Run.model_validate_json((run_folder / "run.json").read_bytes()))


def _write_whole(path: Path, record: BaseModel) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    partial.replace(path)
