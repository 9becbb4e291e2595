"""The file of `--junit`. However a command ends, it never shows an earlier run's result."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from harness.errors import RunError, in_words
from harness.processes.logs import without_tail
from harness.report import Report
from harness.report.junit import junit, without_result
from workloads.errors import InputError

_JUNIT = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<testsuite")


def status_of(run: Callable[[], Report], scenario: str, path: Path | None) -> int:
    """Carries out a run and returns its exit status. With a path, also writes its result there."""
    if not path:
        return run().exit_status
    _clear(path)
    try:
        report = run()
    except Exception as error:
        _write(path, without_result(scenario, without_tail(in_words(error))))
        raise
    _write(path, junit(report.decision))
    return report.exit_status


def _clear(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"--junit: {path} cannot be written, since {folder} is not a writable folder")
    if path.exists() and not (path.is_file() and _is_junit_or_empty(path)):
        raise InputError(f"--junit: {path} exists, and is no JUnit file; give another name")
    path.unlink(missing_ok=True)


def _is_junit_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(200)
    return not head or bool(_JUNIT.match(head))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise RunError(f"--junit: cannot write {path}: {error.strerror}") from None
