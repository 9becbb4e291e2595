"""Which trial an operation id means. Every run numbers its trials from 1, so joined runs share ids."""

import json
import os
import shlex
from pathlib import Path

from harness.analysis.reading.saved import open_run, read_table, read_trial, reading
from workloads.errors import InputError


def explain_command(trial_folder: Path, op_id: str, start: Path | None = None) -> str:
    """For a shell in the folder `start`; by default, for this one."""
    words = [relative(trial_folder, start) if start else str(trial_folder), op_id]
    dashes = ["--"] if any(word.startswith("-") for word in words) else []
    return shlex.join(["indoubt", "explain", *dashes, *words])


def relative(folder: Path, start: Path) -> str:
    return os.path.relpath(folder.resolve(), start.resolve())


def locate(folder: Path, op_id: str) -> Path:
    """`folder` holds a trial, a run, or the report of runs that are elsewhere."""
    if (folder / "trial.json").exists():
        found, lost = [folder] if knows(folder, op_id) else [], 0
    else:
        runs, lost = reported_runs(folder)
        found = [path for run in runs if (path := _in_run(run, op_id))]
    if len(found) == 1 and not lost:
        return found[0]
    if not found and not lost:
        raise InputError(
            f"{folder}: no operation {op_id!r}; ids look like t3-417 and are in operations.parquet"
        )
    cause = f"{op_id!r} is an operation of {len(found)} of the runs that its report joins"
    if lost:
        cause = f"{op_id!r} may be in a run that its report joins, and whose folder cannot be found"
    commands = "".join(f"\n  {explain_command(path, op_id)}" for path in found)
    raise InputError(f"{folder}: {cause}. Give the trial's own folder{':' if found else '.'}{commands}")


def reported_runs(folder: Path) -> tuple[list[Path], int]:
    """The folder's own run and those that its report covers, and how many of those cannot be found."""
    own = [folder] if (folder / "run.json").exists() else []
    with reading(path := folder / "summary.json"):
        summary = dict(json.loads(path.read_bytes())) if path.exists() else {}
        records = [dict(run) for run in summary.get("runs", [])]
    if not records or (own and len(records) == 1 and "folder" not in records[0]):
        return [folder], 0
    runs, lost = {path.resolve(): path for path in own}, 0
    for record in records:
        path = (folder / str(record.get("folder", "."))).resolve()
        named = "folder" in record and (path / "run.json").exists()
        if named and open_run(path).record.started == record.get("started"):
            runs.setdefault(path, path)
        else:
            lost += 1
    return list(runs.values()), lost


def _in_run(folder: Path, op_id: str) -> Path | None:
    # An id begins with its trial's number, so the first folder tried is nearly always the one.
    trials = open_run(folder).trials
    trials.sort(key=lambda path: not op_id.startswith(f"t{read_trial(path).number}-"))
    return next((path for path in trials if knows(path, op_id)), None)


def knows(folder: Path, op_id: str) -> bool:
    evidence = read_trial(folder).evidence
    return op_id in {*evidence.stuck, *evidence.parked} or any(
        (read_table(folder, name, ["op_id"])["op_id"] == op_id).any() for name in ("clients", "witnesses")
    )
