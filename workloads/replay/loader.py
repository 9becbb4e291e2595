"""From a CSV file to a `Recording`, and back."""

import csv
import hashlib
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path
from random import Random

from workloads.branches import with_reachable_branches
from workloads.errors import InputError
from workloads.model import Workload
from workloads.params import MAX_ITEMS
from workloads.reading import fold, shown
from workloads.replay.numbers import first_odd_row, plain_numbers
from workloads.replay.recording import BadValue, Column, Recording
from workloads.replay.table import Cells, read_cells
from workloads.replay.times import DAY_MS, MINUTE_MS, Times, date_in, joined, read_times

_NAMES_A_DATE = re.compile(r"(?:.*[ _-])?(?:date|day)")
_SAVED = re.compile(r"(?:.*/)?dumps/[0-9a-f]{20}/[^/]+")


def columns_of(workload: Workload) -> tuple[str, ...]:
    """The folded names of the columns that its parameters and their items take."""
    items = (item for table in workload.params.values() for item in table.get("each", {}).values())
    tables = (*workload.params.values(), *items)
    return tuple(sorted({fold(table["column"]) for table in tables if "column" in table}))


def load_recording(
    path: Path,
    time: tuple[str, ...],
    names: Sequence[str],
    day_first: bool | None = None,
    group_by: str | None = None,
) -> Recording:
    """The times, and the columns of these names. No other column is kept. All names are folded."""
    cells = read_cells(path, time[0], [*time, *filter(None, [group_by]), *names])
    columns = cells.columns
    for name in (name for name in names if name not in (*time, group_by) and not _is_saved(path)):
        with _naming(path, cells.lines, name, columns[name]):
            columns[name] = plain_numbers(columns[name])
    groups = _Groups(path, cells, group_by)
    times = _times(path, cells, time, day_first, groups)
    order = array("I", _in_order(times.instants_ms, groups, [columns[name] for name in names]))
    instants = array("q", map(times.instants_ms.__getitem__, order))
    if times.to_the_minute:
        instants = array("q", _spread(instants))
    offsets_ms = array("q", (instant - instants[0] for instant in instants))
    rows = array("I", (row for operation in order for row in groups[operation])) if group_by else order
    starts = array("I", accumulate((len(groups[n]) for n in order), initial=0)) if group_by else None
    for name, column in columns.items():
        columns[name] = Column(map(column.__getitem__, rows))
    digest = hashlib.sha256(offsets_ms)
    digest.update(repr([(name, columns[name].digest()) for name in names]).encode() + bytes(starts or b""))
    return Recording(
        digest.hexdigest()[:12],
        time,
        day_first,
        group_by,
        times.to_the_minute,
        path.absolute(),
        offsets_ms,
        columns,
        starts,
        array("I", map(cells.lines.__getitem__, rows)),
    )


def with_recording(workload: Workload, recording: Recording) -> Workload:
    """The workload with the rows that it takes."""
    if any("each" in table and "count" not in table for table in workload.params.values()):
        for operation in range(len(recording)):
            if (count := len(recording.rows(operation))) > MAX_ITEMS:
                cause = f"begins a group of {count:,} rows; the limit is {MAX_ITEMS:,} items in a list"
                raise InputError(f"{recording.place(operation)}: {cause}")
    return with_reachable_branches(replace(workload, recording=recording))


def _is_saved(path: Path) -> bool:
    """Whether it is a run's copy, which has the values just as they were sent."""
    return bool(_SAVED.fullmatch(path.as_posix()))


@contextmanager
def _naming(path: Path, lines: Sequence[int], name: str, column: Column) -> Iterator[None]:
    try:
        yield
    except BadValue as bad:
        place = f"{path}: line {lines[bad.row]}, column {shown(name)}"
        raise InputError(f"{place}: {shown(column[bad.row])} {bad.cause}") from None


class _Groups:
    """The rows of each operation, in the file's order."""

    def __init__(self, path: Path, cells: Cells, group_by: str | None) -> None:
        rows: dict[str, list[int]] = {}
        if group_by:
            with _naming(path, cells.lines, group_by, cells.columns[group_by]):
                for row, value in enumerate(cells.columns[group_by]):
                    if not value:
                        raise BadValue(row, "is empty, so group_by cannot tell which operation has this row")
                    rows.setdefault(value, []).append(row)
        self.rows = list(rows.values())  # empty if each row is an operation

    def __getitem__(self, operation: int) -> Sequence[int]:
        return self.rows[operation] if self.rows else (operation,)


def _times(path: Path, cells: Cells, time: tuple[str, ...], day_first: bool | None, groups: _Groups) -> Times:
    """When each operation is due: at the earliest time that one of its rows has."""
    texts, lines = joined([cells.columns[name] for name in time]), cells.lines
    timed = [[row for row in rows if texts[row]] or rows[:1] for rows in groups.rows]
    if timed:
        lines = array("I", (lines[row] for rows in timed for row in rows))
        texts = Column(texts[row] for rows in timed for row in rows)
    with _naming(path, lines, " and ".join(time), texts):
        times = read_times(texts, day_first)
        instants = times.instants_ms
        if not times.dated and not _is_saved(path):
            _refuse_other_dates(path, cells, time[0])
            if max(instants) - min(instants) > DAY_MS / 2:
                raise BadValue(
                    instants.index(max(instants)), "has no date, and midnight may lie between the rows"
                )
    if timed:
        ends = accumulate(map(len, timed))
        instants = array(
            "q", (min(instants[end - len(rows) : end]) for rows, end in zip(timed, ends, strict=True))
        )
    return times._replace(instants_ms=instants)


def _refuse_other_dates(path: Path, cells: Cells, time: str) -> None:
    """Times of day that belong to several dates would be laid over each other."""
    for name, first in cells.first_row.items():
        if name != time and (date_in(first) or _NAMES_A_DATE.fullmatch(name)):
            dates = set[str]()
            with suppress(InputError):  # a column that was not asked for may be ragged
                dates = {
                    date_in(cell) or cell for cell in read_cells(path, time, [name]).columns[name] if cell
                }
            if len(dates) > 1:
                raise InputError(
                    f"{path}: the column {shown(time)} has no dates, and {shown(name)} has {len(dates):,}"
                    f" different ones. Name both, as in time = [{shown(name)}, {shown(time)}]; or, if those"
                    " are not the rows' dates, delete that column"
                )


def _in_order(instants: Sequence[int], groups: _Groups, columns: Sequence[Column]) -> Iterator[int]:
    """Operations of one instant go by their values, so that the order of the file changes nothing."""

    def values(operation: int) -> list[str]:
        return [column[row] for row in groups[operation] for column in columns]

    for _, same in groupby(sorted(range(len(instants)), key=instants.__getitem__), instants.__getitem__):
        operations = list(same)
        yield from sorted(operations, key=values) if len(operations) > 1 else operations


def _spread(minutes_ms: Sequence[int]) -> Iterator[int]:
    """Each operation at a random moment of its minute, the same in every run. The first opens its minute."""
    random = Random(0)
    yield minutes_ms[0]
    for minute_ms, same in groupby(minutes_ms[1:]):
        yield from sorted(minute_ms + int(random.random() * MINUTE_MS) for _ in same)


def write_recording(recording: Recording, path: Path) -> None:
    """A file that loads as this recording again."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(recording.columns)
        writer.writerows(zip(*recording.columns.values(), strict=True))


def odd_operations(workload: Workload) -> list[int]:
    """Those of its recording that a server is likeliest to refuse: with text in a column of numbers."""
    if not (recording := workload.recording):
        return []
    rows = {first_odd_row(recording.columns[name]) for name in columns_of(workload)}
    starts = recording.starts or range(len(recording))
    return sorted({bisect_right(starts, row) - 1 for row in rows if row is not None})


def blame_cell(workload: Workload, error: str) -> str | None:
    """Where the file has a value that a server's error quotes, as a phrase. None if it has none."""
    if not (recording := workload.recording):
        return None
    quoted = set(re.findall(r"""(?:: |value |["'] to )["'](.+?)["'](?= |$)""", error))
    found: Mapping[int, tuple[str, str]] = {
        recording.lines[row]: (name, cell)
        for name in columns_of(workload)
        for row, cell in enumerate(recording.columns[name])
        if cell in quoted
    }
    if not found:
        return None
    name, cell = found[min(found)]
    return f"{recording.source}: line {min(found)}, column {shown(name)}: {shown(cell)}"
