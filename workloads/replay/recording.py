"""A file's rows, in time order. They go to the load generator, so they are compact and need no library."""

import hashlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path


class Column:
    """Texts, end to end in one buffer: a million strings would take five times the memory."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._bytes = bytearray()
        self._bounds = array("I", [0])
        for value in values:
            self.append(value)

    def append(self, value: str) -> None:
        self._bytes += value.encode()
        self._bounds.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, row: int) -> str:
        return self._bytes[self._bounds[row] : self._bounds[row + 1]].decode()

    def __iter__(self) -> Iterator[str]:
        return (self._bytes[start:end].decode() for start, end in pairwise(self._bounds))

    def head(self, rows: int) -> "Column":
        head = Column()
        head._bounds = self._bounds[: rows + 1]
        head._bytes = self._bytes[: head._bounds[-1]]
        return head

    def digest(self) -> str:
        digest = hashlib.sha256(self._bounds)
        digest.update(self._bytes)
        return digest.hexdigest()


@dataclass(frozen=True)
class Recording:
    digest: str  # of the offsets and the workload's columns, so the same however the file was saved
    time: str  # the name of the column of times
    day_first: bool | None  # as the scenario gave it
    source: Path = field(compare=False)
    offsets_ms: Sequence[int] = field(compare=False, repr=False)  # from the first row
    columns: Mapping[str, Column] = field(compare=False, repr=False)  # by folded name; `time` is among them

    def at_s(self, row: int, speed: float) -> float:
        return self.offsets_ms[row] / 1000 / speed

    def rows_before(self, at_s: float, speed: float) -> int:
        return bisect_left(range(len(self.offsets_ms)), at_s, key=lambda row: self.at_s(row, speed))

    def head(self, rows: int) -> "Recording":
        columns = {name: column.head(rows) for name, column in self.columns.items()}
        return replace(self, offsets_ms=self.offsets_ms[:rows], columns=columns)


class BadValue(Exception):
    """A cell that cannot be read, or not in one way only. `cause` follows its text in a sentence."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause
