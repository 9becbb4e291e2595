"""What is left out of the comparison: the user's `ignore`, and what the service changes while it is idle."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from harness.analysis.crashes.queues import message_rows
from harness.analysis.crashes.rows import INSIDE, Row, as_row
from harness.analysis.crashes.values import generic, only_time_passed
from harness.runfolder.crashes import Commit, Episode, Lesson

Place = tuple[str, str]  # a store and a table
Column = tuple[str, str, str]  # and a column
_Cell = tuple[str, str | None]


@dataclass(frozen=True)
class Background:
    """What the idle service does to one table."""

    columns: frozenset[str] | None  # that it updates; None if it makes or deletes rows
    # Values that every fault-free run has there, and no idle row. A row with one of them is compared.
    marks: frozenset[_Cell]


class Masks:
    def __init__(self, lesson: Lesson) -> None:
        self._ignore = {name.casefold() for name in lesson.ignore}
        self._idle_signatures = {commit.signature for commit in lesson.idle}
        self.background = _background(lesson)
        self.varying: set[Column] = set()  # in rows that were there before: updated differently in each run

    def ignores(self, table: str, column: str = "") -> bool:
        """A table is named with or without its schema."""
        tables = {table, table.partition(".")[2]}
        columns = {"", f".{column}", f".{column.partition(INSIDE)[0]}"}
        return any(f"{name}{suffix}".casefold() in self._ignore for name in tables for suffix in columns)

    def is_background(self, commit: Commit, episode: Episode) -> bool:
        if commit.signature not in self._idle_signatures:
            return False
        for row in (as_row(commit.store, change) for change in commit.changes):
            idle = self._background_of(row, episode)
            if not idle:
                return False
            if idle.columns is not None and (row.action != "update" or set(row.changed) - idle.columns):
                return False
        return True

    def shows(self, commit: Commit, episode: Episode) -> bool:
        """Whether any of its changes is compared."""
        return bool(self.compared((as_row(commit.store, change) for change in commit.changes), episode))

    def compared(self, rows: Iterable[Row], episode: Episode) -> list[Row]:
        """The rows that differ from what was there before, without all that is masked."""
        kept = []
        for row in rows:
            idle = self._background_of(row, episode)
            if row.passing or self.ignores(row.table) or (idle and idle.columns is None):
                continue
            masked = {column for column in row.last | (row.old or {}) if self.ignores(row.table, column)}
            masked |= (idle and idle.columns) or set()
            old, new = (
                None if side is None else {column: side[column] for column in side if column not in masked}
                for side in (row.old, row.new)
            )
            if old and new:
                new |= {c: old[c] for c in old if self._drifts((*row.place, c), old[c], new.get(c), episode)}
            seen = replace(row, old=old, new=new, last=new or old or {})
            if seen.action != "update" or seen.changed or row.old == {}:  # the log lacks its old values
                kept.append(seen)
        return kept

    def _drifts(self, column: Column, old: str | None, new: str | None, episode: Episode) -> bool:
        if old is None or new is None or old == new:
            return False
        return column in self.varying or only_time_passed(old, new, episode.clock_s)

    def _background_of(self, row: Row, episode: Episode) -> Background | None:
        idle = self.background.get(row.place)
        return idle if idle and idle.marks.isdisjoint(_cells(row, episode.unique)) else None


def _background(lesson: Lesson) -> dict[Place, Background]:
    idle, runs = _by_table(lesson.idle), [_by_table(run.commits) for run in lesson.runs]
    found = {row.place: Background(None, frozenset()) for row in message_rows(lesson.idle_queued)}
    for place, rows in idle.items():
        in_runs = [
            {cell for row in tables[place] for cell in _cells(row, run.unique)}
            for run, tables in zip(lesson.runs, runs, strict=True)
        ]
        marks = set.intersection(*in_runs) if in_runs else set()
        marks -= {cell for row in rows for cell in _cells(row, {})}
        updates = all(row.action == "update" for row in rows)
        columns = frozenset(column for row in rows for column in row.changed) if updates else None
        found[place] = Background(columns, frozenset(marks))
    return found


def _by_table(commits: Iterable[Commit]) -> dict[Place, list[Row]]:
    tables = defaultdict[Place, list[Row]](list)
    for commit in commits:
        for change in commit.changes:
            tables[commit.store, change.table].append(as_row(commit.store, change))
    return tables


def _cells(row: Row, unique: Mapping[str, str]) -> set[_Cell]:
    return {(column, generic(text, unique)) for column, text in row.last.items()}
