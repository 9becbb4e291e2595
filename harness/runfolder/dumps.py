"""A run folder's set-up scripts and replayed rows. Each is stored once, under the hash of its content."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.scenario.model import Scenario
from harness.scenario.replay import Recordings, file_keys, with_files
from workloads.files import MAX_FILE_BYTES
from workloads.model import Workload
from workloads.reading import Table
from workloads.replay.loader import write_recording
from workloads.replay.recording import Recording

DUMPS = "dumps"
LONGEST_INLINE = 100_000  # characters


def store_dumps(workload: Workload, run_folder: Path, folder: Path) -> dict[str, Any]:
    """Store the workload's dumps, and return its document as a file in `folder` must have it."""
    stores = {name: dict(table) for name, table in workload.document["store"].items()}
    for name, table in stores.items():
        script = table["setup"]
        if (workload.stores[name].from_file or len(script) > LONGEST_INLINE) and (digest := _digest(script)):
            path = run_folder / DUMPS / f"{digest}.{'lua' if table['engine'] == 'redis' else 'sql'}"
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                partial = path.with_suffix(".partial")
                partial.write_bytes(script.encode())
                partial.replace(path)
            del table["setup"]
            table["setup_file"] = os.path.relpath(path, folder)
    return {**workload.document, "store": stores}


def store_rows(workload: Workload, run_folder: Path, folder: Path) -> dict[str, Any]:
    """Store the workload's recording, if any, and return the keys that read it from `folder`."""
    if not (recording := workload.recording):
        return {}
    return file_keys(recording, os.path.relpath(_stored(recording, run_folder), folder))


def with_rows(workload: Workload, keys: Mapping[str, Any], folder: Path) -> Workload:
    """A saved workload with its recording again, given what `store_rows` returned."""
    return Recordings(folder).attach(Table({"replay": dict(keys)}, str(folder), ("load",)), workload)


def store_all_rows(scenario: Scenario, run_folder: Path) -> dict[str, Any]:
    """Store every recording, and return the scenario's document as a file in the run folder must have it.

    A file of which settings take different columns has a copy for each, and so keeps its own path here.
    """
    copies = defaultdict(set)
    recordings = (plan.setting.workload.recording for plan in scenario.plans)
    for recording in {id(each): each for each in recordings if each}.values():
        copies[str(recording.source)].add(os.path.relpath(_stored(recording, run_folder), run_folder))
    moved = {source: path for source, (path, *more) in copies.items() if not more}
    return dict(with_files(dict(scenario.document), lambda source: moved.get(source, source)))


def _stored(recording: Recording, run_folder: Path) -> Path:
    content = recording.digest, recording.time, recording.columns[recording.time].digest()
    path = (
        run_folder / DUMPS / hashlib.sha256(repr(content).encode()).hexdigest()[:20] / recording.source.name
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_recording(recording, partial := path.parent.with_suffix(".partial"))
        partial.replace(path)
    return path


@lru_cache(maxsize=32)
def _digest(script: str) -> str | None:
    """None for a script that would not read back from a file as it is."""
    content = script.encode()
    if b"\r" in content or len(content) > MAX_FILE_BYTES:
        return None
    return hashlib.sha256(content).hexdigest()[:20]
