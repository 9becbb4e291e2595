"""The folder that a report goes into. A report replaces an earlier one, and never a file of the user's."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workloads.errors import InputError

SUMMARY = "summary.json"
_OUR_KEYS = {"format", "runs", "exit_status", "recommendation", "trials"}
_OUR_NAMES = re.compile(r"report\.html|report\.md|decision\.md|charts/[\w-]+\.svg|tables/[\w-]+\.csv")


def check_folder(out: Path, runs: Sequence[Path]) -> None:
    """Raises InputError unless `out` is new, empty, one of the runs, or the folder of an earlier report."""
    if not out.exists() or any(out.samefile(run) for run in runs):
        return
    if any(out.iterdir()) and _earlier_summary(out) is None:
        raise InputError(
            f"--out: {out} is not empty, and holds no report of indoubt's; give a new or an empty folder"
        )


def replace_report(out: Path, summary: str, files: Mapping[str, str], operations: Path) -> None:
    """Deletes the files that the earlier report listed, and writes the new one's."""
    listed = (_earlier_summary(out) or {}).get("files")
    if isinstance(listed, list):
        earlier = {name for name in listed if isinstance(name, str) and _OUR_NAMES.fullmatch(name)}
        for name in files:
            if name not in earlier and (out / name).exists():
                raise InputError(
                    f"{out / name}: the report has a file of this name, and this one is not from an "
                    "earlier report; move it, or give another --out"
                )
    else:
        earlier = set()
    for name in (*earlier, *files, SUMMARY):
        (out / name).unlink(missing_ok=True)
    # The list comes before the files, so that a write that is cut short leaves none unlisted.
    (out / SUMMARY).write_text(summary, encoding="utf-8")
    operations.replace(out / "operations.parquet")
    for name, text in files.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(text, encoding="utf-8")


def _earlier_summary(out: Path) -> dict[str, Any] | None:
    """Returns the folder's summary.json, if indoubt wrote it."""
    if not (out / SUMMARY).is_file():
        return None
    try:
        found = json.loads((out / SUMMARY).read_bytes())
    except ValueError:
        return None
    return found if isinstance(found, dict) and found.keys() >= _OUR_KEYS else None
