"""From the commits of one operation to its net effect on each row."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.runfolder.crashes import Commit
from harness.runfolder.rows import Action, Change, TableKeys, Values

Keys = Mapping[str, Mapping[str, TableKeys]]  # by store and table
INSIDE = "->"  # between a JSON column and one of its keys
MAX_DEPTH = 5


@dataclass(eq=False)
class Row:
    """One row, before the first of some commits and after the last."""

    store: str
    table: str
    old: Values | None
    new: Values | None
    last: Values  # the latest values that it had, even if it is gone

    @property
    def place(self) -> tuple[str, str]:
        return self.store, self.table

    @property
    def action(self) -> Action:
        return Change(table=self.table, old=self.old, new=self.new).action

    @property
    def changed(self) -> list[str]:
        """The columns that an update has changed."""
        old, new = self.old or {}, self.new or {}
        return [column for column in old | new if old.get(column) != new.get(column)]

    @property
    def passing(self) -> bool:
        """Whether it was made and then deleted."""
        return self.old is None and self.new is None and bool(self.last)


def as_row(store: str, change: Change) -> Row:
    old, new = _opened(change.old), _opened(change.new)
    return Row(store, change.table, old, new, new or old or {})


def touched(commits: Iterable[Commit], keys: Keys) -> list[Row]:
    """Every row that was committed to, in the order of its first change."""
    rows: list[Row] = []
    standing = defaultdict[object, list[Row]](list)  # by all their values
    deleted: dict[object, Row] = {}  # by primary key
    for commit in (commit for commit in commits if commit.takes_effect):
        for step in (as_row(commit.store, change) for change in commit.changes):
            key = _primary_key(step, keys)
            if step.old is None:
                row = deleted.pop(key, None) if key else None
            else:
                same = standing[_identity(step, step.old)]
                row = same.pop() if same else None
            if row is None:
                rows.append(row := step)
            row.new, row.last = step.new, step.last
            if step.new is not None:
                standing[_identity(step, step.new)].append(row)
            elif key:
                deleted[key] = row
    return rows


def keys_of(row: Row, keys: Keys) -> TableKeys:
    return keys.get(row.store, {}).get(row.table) or TableKeys()


def _identity(row: Row, values: Values) -> object:
    return row.place, frozenset(pair for pair in values.items() if pair[1] is not None)


def _primary_key(row: Row, keys: Keys) -> object:
    primary = keys_of(row, keys).primary
    return (row.place, *map(row.last.get, primary)) if primary and row.last else None


def _opened(values: Values | None) -> Values | None:
    """With each key of a JSON object as a column of its own, so that one that varies masks no other."""
    if values is None:
        return None
    opened: Values = {}
    for column, text in values.items():
        document = None
        if text and text.startswith("{"):
            with suppress(ValueError, RecursionError):
                document = json.loads(text)
        opened |= dict(_inside(column, document, MAX_DEPTH)) if document is not None else {column: text}
    return opened


def _inside(name: str, value: Any, depth: int) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict) and depth:
        yield name, "{...}"
        for key, inner in value.items():
            yield from _inside(f"{name}{INSIDE}{key}", inner, depth - 1)
    else:
        yield name, value if value is None or isinstance(value, str) else json.dumps(value)
