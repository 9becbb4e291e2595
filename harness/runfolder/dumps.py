"""A run folder's set-up scripts and replayed rows. Each is stored once, under the hash of its content."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from coordinators.engines import traits
from harness.scenario.model import Scenario
from harness.scenario.replay import Recordings, file_keys, with_files
from workloads.errors import InputError
from workloads.files import MAX_FILE_BYTES, Files
from workloads.model import Workload
from workloads.reading import Table
from workloads.replay.loader import write_recording
from workloads.replay.recording import Recording

DUMPS = "dumps"
LONGEST_INLINE = 100_000  # characters


def store_dumps(workload: Workload, run_folder: Path, folder: Path) -> dict[str, Any]:
    """Store the workload's dumps, and return its document as a file in `folder` must have it."""
    stores = {name: dict(table) for name, table in workload.document["store"].items()}
    for name, store in workload.stores.items():
        if store.from_file or len(stores[name]["setup"]) > LONGEST_INLINE:
            _store_script(stores[name], run_folder, folder)
    return {**workload.document, "store": stores}


def store_written(workloads: Sequence[Workload], run_folder: Path) -> dict[str, Any]:
    """The same for the one file of which all these were made, as it was written: with all its variants."""
    files, path = Files(), workloads[0].path
    document: dict[str, Any] = files.document(path) | {"name": workloads[0].name}
    for workload in (each for each in workloads if "module" in each.document):
        document["module"] = document.get("module", {}) | workload.document["module"]
    for owner in (document, *document.get("variant", {}).values()):
        with suppress(InputError):  # a variant that did not run may be wrong, or name a file that is gone
            stores = Table(owner, str(path)).table("store")
            for store in map(stores.table, stores.values):
                if "setup_file" in store:
                    store.values["setup"] = files.script(path.parent / store.text("setup_file").strip())
                    del store.values["setup_file"]
                    _store_script(store.values, run_folder, run_folder)
    return document


def _store_script(store: dict[str, Any], run_folder: Path, folder: Path) -> None:
    """Turn the table's `setup` into a `setup_file`, if a file can hold it."""
    if digest := _digest(store["setup"]):
        path = run_folder / DUMPS / f"{digest}.{traits(store.get('engine', '')).language or 'sql'}"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_bytes(store["setup"].encode())
            partial.replace(path)
        del store["setup"]
        store["setup_file"] = os.path.relpath(path, folder)


def store_rows(workload: Workload, run_folder: Path, folder: Path) -> dict[str, Any]:
    """Store the workload's recording, if any, and return the keys that read it from `folder`."""
    if not (recording := workload.recording):
        return {}
    return file_keys(recording, os.path.relpath(_stored(recording, run_folder), folder))


def store_shared_rows(workloads: Sequence[Workload], run_folder: Path) -> dict[str, Any]:
    """The same for workloads that replay one file. If they take different columns, it keeps its own path."""
    keys = [store_rows(workload, run_folder, run_folder) for workload in workloads]
    recording = workloads[0].recording
    if recording and any(each != keys[0] for each in keys):
        return file_keys(recording, str(recording.source))
    return keys[0]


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
    content = recording.digest, [(name, column.digest()) for name, column in recording.columns.items()]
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
