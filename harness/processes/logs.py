"""A child's log file, which holds no secret and has a limit to its size."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.scenario.secrets import scrubbed

HEAD_BYTES = 2**20
END_BYTES = 2**18
CUT = b"\n[indoubt left out the middle of this log]\n"
TAIL_BYTES = 4000
TAIL_LINES = 15


class Log:
    """Writes a child's output. Of a long log it keeps the head and the end, and never reads the rest."""

    def __init__(self, path: Path, secrets: Sequence[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path
        self._secrets = secrets
        self._room = HEAD_BYTES - path.stat().st_size
        self._held = bytearray()
        self._dropped = False

    def take(self, output: bytes) -> None:
        """Whole lines are written at once while the head has room. The rest waits for `flush`."""
        self._held += output
        if self._room > 0 and not self._dropped and (whole := self._held.rfind(b"\n") + 1):
            self._append(self._scrubbed(self._held[:whole]))
            del self._held[:whole]
        if len(self._held) > 2 * END_BYTES:
            del self._held[:-END_BYTES]
            self._dropped = True

    def flush(self) -> None:
        output = self._scrubbed(self._held)
        if self._dropped:  # it may begin in the middle of a secret
            output = CUT + output[max((len(os.fsencode(each)) for each in self._secrets), default=0) :]
        self._held, self._dropped = bytearray(), False
        self._append(output)
        if self._room < -2 * END_BYTES:
            self._cut()

    def _scrubbed(self, output: bytearray) -> bytes:
        return os.fsencode(scrubbed(os.fsdecode(bytes(output)), self._secrets))

    def _append(self, output: bytes) -> None:
        # A full disk is for the run to report, and must not stop the child.
        with suppress(OSError), self._path.open("ab") as file:
            file.write(output)
            self._room = HEAD_BYTES - file.tell()

    def _cut(self) -> None:
        with suppress(OSError), self._path.open("r+b") as file:
            file.seek(-END_BYTES, os.SEEK_END)
            end = file.read()
            file.seek(HEAD_BYTES)
            file.write(CUT + end)
            file.truncate()


def without_tail(error: str) -> str:
    """An error's text on one line, without the log that ends it. No report has a place for a log's lines."""
    return " ".join(re.split(r"\n.+\.log ends:\n", error)[0].split())


def tail(log: Path) -> str:
    """The last lines of a log, ready to end an error with."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-TAIL_LINES:]
    return "".join([f"\n{log.name} ends:", *(f"\n  {line}" for line in lines)]) if lines else ""
