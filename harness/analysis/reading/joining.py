"""The runs of one report, with each trial in them once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.reading.saved import SavedRun, open_run, read_trial, reading
from harness.analysis.wording import listed
from workloads.errors import InputError


@dataclass(frozen=True)
class Joined:
    runs: list[SavedRun]
    left_out: list[str]  # a sentence for each thing that is not counted


def join(folders: Sequence[Path]) -> Joined:
    for index, folder in enumerate(folders):
        if folder.resolve() in (earlier.resolve() for earlier in folders[:index]):
            raise InputError(f"{folder}: given twice, which would count its trials as repeats of themselves")
    runs = [open_run(folder) for folder in folders]
    left_out = [text for run in runs for text in run.left_out]
    seen: dict[bytes, Path] = {}
    kept: dict[int, SavedRun] = {}
    # The fullest first, since a copy may have been taken while its run went on.
    for index, run in sorted(enumerate(runs), key=lambda pair: -len(pair[1].trials)):
        marks = {path: _fingerprint(run, path) for path in run.trials}
        copies = [path for path, mark in marks.items() if seen.setdefault(mark, path) != path]
        own = [path for path in run.trials if path not in copies]
        if copies and not own:
            left_out.append(f"The run in {_name(run.folder)} is a copy of another, and is counted once.")
            continue
        if copies:
            left_out.append(
                f"Counted once, as copies of other trials: {listed(path.name for path in copies)} "
                f"of {_name(run.folder)}."
            )
        # A trial that another run holds is not missing from this one; a copy of its own stands for none.
        elsewhere = sum(seen[marks[path]] not in own for path in copies)
        record = run.record.model_copy(update={"planned_trials": run.record.planned_trials - elsewhere})
        kept[index] = SavedRun(run.folder, record, own)
    return Joined([kept[index] for index in sorted(kept)], left_out)


def _name(folder: Path) -> str:
    return f"“{folder.resolve().name}”"


def _fingerprint(run: SavedRun, folder: Path) -> bytes:
    """No two trials that ran have the same times in their clients' records."""
    trial = read_trial(folder)
    if trial.not_applicable is not None or trial.rows.get("clients") == 0:
        return f"{run.record.started} {trial.model_dump_json()}".encode()
    with reading(path := folder / "clients.parquet"), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(trial.model_dump_json(exclude={"number", "repeat", "seed"}).encode())
    return digest.digest()
