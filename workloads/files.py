"""The files that workloads are made of, each read once however many settings use it."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from workloads.reading import MEGABYTE, read_text, read_toml

MAX_FILE_BYTES = 100 * MEGABYTE
MAX_SAVED_BYTES = 4000 * MEGABYTE  # a run folder's workload may hold every store's dump in its own text
_BESIDE_A_SAVED_WORKLOAD = ("run.json", "trial.json", "start.json")


class Files:
    def __init__(self) -> None:
        self._documents: dict[Path, dict[str, Any]] = {}
        self._scripts: dict[Path, str] = {}

    def document(self, path: Path) -> dict[str, Any]:
        """A copy that the caller may change."""
        if path not in self._documents:
            self._documents[path] = read_toml(path, MAX_SAVED_BYTES if _saved(path) else MAX_FILE_BYTES)
        return deepcopy(self._documents[path])

    def script(self, path: Path) -> str:
        if path not in self._scripts:
            self._scripts[path] = read_text(path, MAX_FILE_BYTES)
        return self._scripts[path]


def _saved(path: Path) -> bool:
    try:
        return any((path.parent / name).is_file() for name in _BESIDE_A_SAVED_WORKLOAD)
    except OSError:  # reading the file will say what is wrong
        return False
