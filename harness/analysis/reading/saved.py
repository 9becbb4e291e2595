"""Reading a run folder, where anything missing or damaged is bad input."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from coordinators.marks import Mark
from harness.analysis.wording import counted, listed
from harness.runfolder.history import History, load_record, load_run, open_table, trial_folder
from harness.runfolder.migration import migrate_reasons
from harness.runfolder.records import Caveat, Run, Trial
from harness.runfolder.tables import EVENTS, TABLES
from workloads.errors import InputError

_TIMELINE_ONLY = ("detail",)
_LARGE_ROWS = 10_000


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    record: Run
    trials: list[Path]  # the finished ones, in the order in which they ran
    left_out: list[str] = field(default_factory=list)  # a sentence about folders that are not its own


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: this file of the run is missing") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise InputError(f"{path}: damaged: {where}{first['msg']}") from None
    except (OSError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None


def open_run(folder: Path) -> SavedRun:
    path = folder / "run.json"
    with reading(path):
        if not path.exists():
            cause = "it has no run.json" if folder.is_dir() else "there is no such folder"
            raise InputError(f"{folder}: not a run folder: {cause}")
        run = load_run(folder)
    with reading(folder / "trials"):
        found = sorted(path.parent for path in folder.glob("trials/*/trial.json"))
    own = _own_trials(folder, run, found)
    if run.stopped is None and len(own) < run.planned_trials:
        missing = listed(str(n) for n in range(1, run.planned_trials + 1) if n not in own)
        text = (
            f"The run of {run.scenario} finished, but its folder lacks trials that may have shown "
            f"a violation or a miss (by number: {missing}). Restore them, or run it again."
        )
        run.caveats.insert(0, Caveat(text=text, unfair=True))
    left_out = []
    if strays := [path.name for path in found if path not in own.values()]:
        left_out.append(
            f"Not counted, as copies or as trials of another run than “{folder.resolve().name}”: "
            f"{listed(strays)}. To join runs, give each one's folder to indoubt report."
        )
    return SavedRun(folder, run, [own[number] for number in sorted(own)], left_out)


def _own_trials(folder: Path, run: Run, found: list[Path]) -> dict[int, Path]:
    """One for each number: the folder that still has the name that the run gave it, if any has."""
    named: dict[int, Path] = {}
    renamed: dict[int, Path] = {}
    for path in found:
        trial = read_trial(path)
        if path != trial_folder(folder, trial.number, trial.protocol):
            renamed.setdefault(trial.number, path)
        elif (first := named.setdefault(trial.number, path)) != path:
            raise InputError(f"{path}: {first.name} is also trial {trial.number}; remove the one copied here")
    own = renamed | named
    if len(own) > run.planned_trials:
        return {number: path for number, path in own.items() if number <= run.planned_trials}
    return own


def read_trial(folder: Path) -> Trial:
    with reading(folder / "trial.json"):
        return load_record(folder)


def read_table(folder: Path, name: str, columns: Collection[str] | None = None) -> pd.DataFrame:
    """A large one is read column by column, so that only one of them is ever in memory twice."""
    path = folder / f"{name}.parquet"
    with reading(path):
        file, wanted = open_table(folder, name), list(columns or TABLES[name].names)
        if file.metadata.num_rows < _LARGE_ROWS:
            whole: pd.DataFrame = file.read(wanted, use_threads=False).to_pandas(ignore_metadata=True)
            return whole
        found = {}
        for column in wanted:
            found[column] = file.read([column], use_threads=False).column(0).to_pandas()
            pa.default_memory_pool().release_unused()
        return pd.DataFrame(found, copy=False)


def read_history(folder: Path) -> History:
    """A trial, without the columns of its events that only an operation's timeline shows."""
    trial, clients = read_trial(folder), read_table(folder, "clients")
    if not clients["kind"].between(0, len(trial.kinds) - 1).all():
        raise InputError(f"{folder / 'clients.parquet'}: damaged: kind: not a transaction of trial.json")
    left_out = () if trial.apis else _TIMELINE_ONLY  # a provider's errors are counted by their cause
    events = read_table(folder, "events", [name for name in EVENTS.names if name not in left_out])
    history = History(trial, clients, events, read_table(folder, "witnesses"), read_table(folder, "reads"))
    clients["reason"] = migrate_reasons(folder, clients["reason"])
    if lost := _lost_rows(history):
        trial.unjudged += lost
        text = f"Trial {trial.number} has lost evidence: {'; '.join(lost)}. Restore it, or run it again."
        trial.caveats.insert(0, Caveat(text=text, protocols=[trial.protocol], unfair=True))
    return history


def _lost_rows(history: History) -> list[str]:
    return [
        f"{name}.parquet has {counted(len(table), 'row')}, and was saved with {saved:,}"
        for name, saved in history.trial.rows.items()
        if len(table := getattr(history, name, ())) != saved
    ]


def read_operations(folder: Path, op_ids: Collection[str]) -> History:
    """All that a trial saved about some operations, and the scans that bound their times."""
    wanted = pa.array(list(op_ids), pa.string())
    tables = {}
    for name in ("clients", "events", "witnesses"):
        path = folder / f"{name}.parquet"
        with reading(path):
            file, parts = open_table(folder, name), [TABLES[name].empty_table()]
            for group in range(file.num_row_groups):
                columns = ["op_id", "mark"] if name == "events" else ["op_id"]
                keys = file.read_row_group(group, columns, use_threads=False)
                keep = pc.is_in(keys["op_id"], wanted)
                if name == "events":
                    keep = pc.or_(keep, pc.is_in(keys["mark"], pa.array([Mark.SCANNED.value])))
                if pc.any(keep).as_py():
                    parts.append(file.read_row_group(group, use_threads=False).filter(keep))
            plain = pa.schema({f.name: getattr(f.type, "value_type", f.type) for f in TABLES[name]})
            tables[name] = pa.concat_tables(
                part.select(plain.names).cast(plain) for part in parts
            ).to_pandas()
    tables["clients"]["reason"] = migrate_reasons(folder, tables["clients"]["reason"])
    return History(read_trial(folder), reads=TABLES["reads"].empty_table().to_pandas(), **tables)
