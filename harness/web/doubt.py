"""Which attempts are prepared in each store, even one that has stopped answering.

A store's own list is the truth, as of its last answer. What the processes have recorded since brings that
up to date: a store that is frozen just after a prepare has listed it to nobody.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from coordinators.marks import Mark
from coordinators.points import COLUMNS

_MARKS = (Mark.PREPARED, Mark.COMMITTED, Mark.ROLLED_BACK, Mark.GONE)
_MARKED = re.compile(rf"[0-9]+\t[^\t]*\t(?:{'|'.join(_MARKS)})\t")


class Doubt:
    def __init__(self, event_files: Iterable[Path]) -> None:
        self._read = dict.fromkeys(event_files, 0)  # bytes
        self._prepared: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by store: attempt, and when
        self._ended: defaultdict[str, dict[str, float]] = defaultdict(dict)

    def read(self) -> None:
        for path, start in self._read.items():
            with suppress(FileNotFoundError), path.open("rb") as file:  # they go when the trial is saved
                file.seek(start)
                whole, newline, _ = file.read().rpartition(b"\n")
                self._read[path] += len(whole + newline)
                for line in filter(_MARKED.match, whole.decode(errors="replace").split("\n")):
                    self._hear(line.split("\t"))

    def prepared(self, store: str, listed: set[str], as_of_s: float) -> set[str]:
        """`listed` is what the store said, no earlier than `as_of_s` on the monotonic clock."""
        for heard in (self._prepared, self._ended):
            heard[store] = {attempt: at_s for attempt, at_s in heard[store].items() if at_s >= as_of_s}
        return listed.union(self._prepared[store]).difference(self._ended[store])

    def _hear(self, fields: list[str]) -> None:
        if len(fields) != len(COLUMNS):  # a process that is killed may leave half a line
            return
        event = dict(zip(COLUMNS, fields, strict=True))
        heard = self._prepared if event["mark"] == Mark.PREPARED else self._ended
        heard[event["store"]][event["attempt"]] = int(event["t_ns"]) / 1e9
