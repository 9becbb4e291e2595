"""From a CSV file to a `Recording`, and back."""

import csv
import hashlib
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from workloads.errors import InputError
from workloads.model import Workload
from workloads.reading import fold, shown
from workloads.replay.numbers import plain_numbers
from workloads.replay.recording import BadValue, Column, Recording
from workloads.replay.table import read_cells
from workloads.replay.times import instants_ms


def columns_of(workload: Workload) -> tuple[str, ...]:
    return tuple(sorted({fold(table["column"]) for table in workload.params.values() if "column" in table}))


def load_recording(path: Path, time: str, names: Sequence[str], day_first: bool | None = None) -> Recording:
    """The times, and the columns of these folded `names`. No other column is kept."""
    name = time = fold(time)
    lines, columns = read_cells(path, time, names)
    try:
        instants = instants_ms(columns[time], day_first)
        for name in names:
            if name != time:
                columns[name] = plain_numbers(columns[name])
    except BadValue as bad:
        place = f"{path}: line {lines[bad.row]}, column {shown(name)}"
        raise InputError(f"{place}: {shown(columns[name][bad.row])} {bad.cause}") from None
    order = array("I", _in_order(instants, [columns[name] for name in names]))
    offsets_ms = array("q", (instants[row] - instants[order[0]] for row in order))
    for name, column in columns.items():
        columns[name] = Column(map(column.__getitem__, order))
    digest = hashlib.sha256(offsets_ms)
    digest.update(repr([(name, columns[name].digest()) for name in names]).encode())
    return Recording(digest.hexdigest()[:12], time, day_first, path.absolute(), offsets_ms, columns)


def _in_order(instants: Sequence[int], columns: Collection[Column]) -> Iterator[int]:
    """Rows of one instant go by their values, so that the order of the file changes nothing."""
    for _, same in groupby(sorted(range(len(instants)), key=instants.__getitem__), instants.__getitem__):
        rows = list(same)
        yield from sorted(rows, key=lambda row: [column[row] for column in columns]) if rows[1:] else rows


def write_recording(recording: Recording, path: Path) -> None:
    """A file that loads as this recording again."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(recording.columns)
        writer.writerows(zip(*recording.columns.values(), strict=True))
