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
    time: tuple[str, ...]  # the column of times, or one of dates and one of times
    day_first: bool | None  # as the scenario gave it
    group_by: str | None  # rows that share this column are one operation
    spread: bool  # the times had no seconds, so each operation was put somewhere in its minute
    source: Path = field(compare=False)
    offsets_ms: Sequence[int] = field(compare=False, repr=False)  # of each operation, from the first
    columns: Mapping[str, Column] = field(
        compare=False, repr=False
    )  # by folded name, with a cell for each row
    starts: Sequence[int] | None = field(compare=False, repr=False)  # each group's first row, then the end
    lines: Sequence[int] = field(compare=False, repr=False)  # where the file has each row

    def __len__(self) -> int:
        return len(self.offsets_ms)

    def rows(self, operation: int) -> range:
        if self.starts is None:
            return range(operation, operation + 1)
        return range(self.starts[operation], self.starts[operation + 1])

    def value(self, name: str, operation: int) -> str | None:
        """The operation's first cell in this column that is not empty."""
        return next(filter(None, map(self.columns[name].__getitem__, self.rows(operation))), None)

    def place(self, operation: int) -> str:
        """The file and the line at which the operation begins."""
        return f"{self.source}: line {self.lines[self.rows(operation)[0]]}"

    def at_s(self, operation: int, speed: float) -> float:
        return self.offsets_ms[operation] / 1000 / speed

    def count_before(self, at_s: float, speed: float) -> int:
        """How many operations are due before this time."""
        return bisect_left(range(len(self)), at_s, key=lambda operation: self.at_s(operation, speed))

    def head(self, operations: int) -> "Recording":
        rows = self.rows(min(operations, len(self)) - 1).stop
        return replace(
            self,
            offsets_ms=self.offsets_ms[:operations],
            columns={name: column.head(rows) for name, column in self.columns.items()},
            starts=self.starts and self.starts[: operations + 1],
            lines=self.lines[:rows],
        )


class BadValue(Exception):
    """A cell that cannot be read, or not in one way only. `cause` follows its text in a sentence."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause
