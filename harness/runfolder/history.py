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

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from harness.runfolder.migration import migrate_run, migrate_trial
from harness.runfolder.records import (
    FORMAT,
    Checksum,
    Run,
    Trial,
)
from harness.runfolder.tables import TABLES
from workloads.errors import InputError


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
    rows, checksums = {}, {}
    for name, schema in TABLES.items():
        table = tables[name].select(schema.names).cast(schema) if name in tables else schema.empty_table()
        path = folder / f"{name}.parquet"
        pq.write_table(table, path, compression="zstd", write_page_checksum=True)
        rows[name], checksums[name] = table.num_rows, _checksum(path)
    save_record(folder, trial.model_copy(update={"rows": rows, "checksums": checksums}))


def save_record(folder: Path, trial: Trial) -> None:
    _write_whole(folder / "trial.json", trial)


def load_record(folder: Path) -> Trial:
    return migrate_trial(Trial.model_validate_json((folder / "trial.json").read_bytes()))


def open_table(folder: Path, name: str) -> pq.ParquetFile:
    """One of a trial's tables. Raises ValueError if it is damaged.

    The checksum covers the whole file, since Parquet's own leave out its headers and its footer. A file of
    another size may have been written anew, and is held only to Parquet's and to its row count.
    """
    path = folder / f"{name}.parquet"
    saved = load_record(folder).checksums.get(name) if (folder / "trial.json").exists() else None
    if saved and saved.size == path.stat().st_size and saved != _checksum(path):
        raise ValueError("it is damaged, since it no longer has the checksum that it was saved with")
    file = pq.ParquetFile(path, page_checksum_verification=True)
    found = file.schema_arrow.names
    for column in TABLES[name].names:
        if column not in found:
            raise ValueError(f"it is damaged, since it has no column {column}")
    return file


def load_trial(folder: Path) -> History:
    tables = {name: open_table(folder, name).read().to_pandas() for name in TABLES}
    return History(load_record(folder), **tables)


def save_run(run_folder: Path, run: Run) -> None:
    _write_whole(run_folder / "run.json", run)


def load_run(run_folder: Path) -> Run:
    check_format(run_folder)
    return migrate_run(Run.model_validate_json((run_folder / "run.json").read_bytes()))


def check_format(run_folder: Path) -> None:
    """Refuse a folder that a later version wrote."""
    record = json.loads((path := run_folder / "run.json").read_bytes())
    if isinstance(record, dict) and record.get("format", FORMAT) not in range(1, FORMAT + 1):
        raise InputError(
            f"{path}: format is {record['format']!r}, and this indoubt reads formats up to {FORMAT}; "
            "use the version that wrote the run, or a newer one"
        )


def _checksum(path: Path) -> Checksum:
    crc32 = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc32 = zlib.crc32(chunk, crc32)
        return Checksum(size=file.tell(), crc32=crc32)


def _write_whole(path: Path, record: BaseModel) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    partial.replace(path)
