"""The ways in which a value can be described. Those that hold in every fault-free run are what is expected.

A value that is 7 in one run and 8 in the next may in both be one more than before, or be the key of the
row that the operation made just earlier. One with no such description is masked, though it may not be NULL.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from harness.analysis.crashes.rows import Keys, Row, keys_of, touched
from harness.analysis.crashes.values import generic, is_clock, number, step
from harness.runfolder.crashes import Episode


class Is(NamedTuple):
    text: str | None


@dataclass(frozen=True)
class Moved:
    by: Decimal


@dataclass(frozen=True)
class Param:
    name: str
    sign: int = 0  # 0: it equals the parameter; otherwise it moved by that, up or down


@dataclass(frozen=True)
class Tied:
    """It is the key of another row that the operation touched."""

    store: str
    table: str
    column: str
    given: bool  # that row is from the requests that came first
    sure: bool  # by a foreign key, by the column's name, or since no two such values are equal by chance
    which: tuple[str, str | None] | None = None  # a value that sets that row apart from others of its table


class Plain(Enum):
    SAME = auto()
    # The others say less, and count only where nothing above holds.
    PRESENT = auto()
    WAS_NULL = auto()
    UP = auto()
    DOWN = auto()
    CLOCK = auto()


Trait = Is | Moved | Param | Tied | Plain
Traits = dict[str, frozenset[Trait]]  # by column


def is_exact(trait: Trait) -> bool:
    return trait is Plain.SAME or not isinstance(trait, Plain)


class Describer:
    """Describes the rows of one episode."""

    def __init__(self, episode: Episode, keys: Keys) -> None:
        self._episode = episode
        self._keys = keys
        self.rows = touched(episode.commits, keys)
        given = touched(episode.given, keys)
        self._parents = defaultdict[str, list[tuple[Row, str, bool]]](list)  # by the value of a key
        for rows in (given, self.rows):
            for row in rows:
                for column in keys_of(row, keys).unique:
                    if (text := row.last.get(column)) is not None:
                        self._parents[text].append((row, column, rows is given))
        self._sizes = Counter((row.place, rows is given) for rows in (given, self.rows) for row in rows)
        self._cells = Counter(
            (row.place, rows is given, cell)
            for rows in (given, self.rows)
            for row in rows
            for cell in row.last.items()
        )

    def describe(self, row: Row) -> Traits:
        columns = row.last | (row.old or {})
        return {column: frozenset(self._traits(row, column)) for column in columns}

    def _traits(self, row: Row, column: str) -> Iterator[Trait]:
        keys, text = keys_of(row, self._keys), row.last.get(column)
        old = row.old.get(column) if row.old else None
        identifies = column in keys.primary or (not keys.primary and column in keys.parents)
        if row.action == "update" and old == text and not identifies:
            yield Plain.SAME
            return
        if row.action == "delete" and not identifies:  # all that matters is which row it was
            return
        yield Is(generic(text, self._episode.unique))
        if text is None:
            return
        yield Plain.PRESENT
        if is_clock(text, self._episode.clock_s):
            yield Plain.CLOCK
        if row.action == "update" and old is None:
            yield Plain.WAS_NULL
        by = step(old, text) if row.action == "update" else None
        if by:
            yield from (Moved(by), Plain.UP if by > 0 else Plain.DOWN)
        for name, value in self._episode.params.items():
            if value == text or (number(value) is not None and number(value) == number(text)):
                yield Param(name)
            if by and step("0", value) == abs(by):
                yield Param(name, 1 if by > 0 else -1)
        yield from self._ties(row, column, text)

    def _ties(self, row: Row, column: str, text: str) -> Iterator[Tied]:
        keys = keys_of(row, self._keys)
        declared = keys.parents.get(column)
        for parent, key, given in self._parents.get(text, ()):
            if parent.place == row.place and key == column:
                sure = given and row.action != "insert"  # it is that very row
                if not sure:
                    continue
            elif declared:
                sure = True
                if (parent.store, parent.table, key) != (row.store, *declared):
                    continue
            else:
                named = _names(column, parent.table)
                if column in keys.generated or (column in keys.primary and not named):
                    continue  # sequences run in step until a crash parts them
                sure = named or number(text) is None
            yield Tied(*parent.place, key, given, sure)
            if self._sizes[parent.place, given] > 1:
                for cell in parent.last.items():
                    if self._cells[parent.place, given, cell] == 1:
                        which = cell[0], generic(cell[1], self._episode.unique)
                        yield Tied(*parent.place, key, given, sure, which)


def _names(column: str, table: str) -> bool:
    """Whether a column seems by its name to refer to the table, as `order_id` does to `shop_orders`."""
    word = table.lower().rpartition(".")[2].rpartition("_")[2].removesuffix("s")
    return word[:5] in column.lower() or "parent" in column.lower()


def expected(common: frozenset[Trait]) -> frozenset[Trait]:
    """What to ask of a value that had these traits in every fault-free run."""
    if Plain.CLOCK in common:
        return common & {Plain.PRESENT}
    exact = set(filter(is_exact, common))
    if sure := {trait for trait in exact if isinstance(trait, Tied) and trait.sure}:
        exact = {trait for trait in exact if not isinstance(trait, Tied)}
        exact |= {trait for trait in sure if trait.which} or sure
    return frozenset(exact) or common


def satisfies(found: frozenset[Trait], asked: frozenset[Trait]) -> bool:
    """Any exact trait will do, since more than one may have held by chance."""
    return not asked.isdisjoint(found) if any(map(is_exact, asked)) else asked <= found
