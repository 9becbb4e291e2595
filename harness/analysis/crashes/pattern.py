"""The rows that a whole operation leaves, learned from fault-free runs, and how others differ from them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.crashes.differences import Difference, DifferentRow, Kind
from harness.analysis.crashes.masks import Column, Masks, Place
from harness.analysis.crashes.queues import message_rows
from harness.analysis.crashes.rows import INSIDE, Row, as_row, keys_of
from harness.analysis.crashes.traits import (
    Describer,
    Is,
    Moved,
    Plain,
    Tied,
    Trait,
    Traits,
    expected,
    is_exact,
    satisfies,
)
from harness.analysis.crashes.values import generic, looks_random, moment_s, number
from harness.runfolder.crashes import Episode, Lesson
from harness.runfolder.rows import Action

_Group = tuple[str, str, Action]


@dataclass(frozen=True)
class _Described:
    row: Row
    traits: Traits


Rows = dict[_Group, list[_Described]]


class Pattern:
    def __init__(self, lesson: Lesson) -> None:
        self._keys = lesson.keys
        self._on_the_way = set.intersection(*map(_replaced, lesson.runs))
        self.masks = Masks(lesson)
        self.masks.varying = _varying([self.rows_of(run) for run in lesson.runs])
        runs = [self.rows_of(run) for run in lesson.runs]
        groups = dict.fromkeys(group for run in runs for group in run)
        # The tables in which the fault-free runs do not agree. Nothing can be asked of them.
        self.unsteady: set[Place] = {
            group[:2] for group in groups if len({len(run.get(group, ())) for run in runs}) > 1
        }
        self.whole: Rows = {
            group: _common([run[group] for run in runs]) for group in groups if group[:2] not in self.unsteady
        }

    @property
    def masked(self) -> set[Column]:
        """The columns whose values differ between fault-free runs, in no way that could be described."""
        return self.masks.varying | {
            (store, table, column)
            for (store, table, action), rows in self.whole.items()
            for each in rows
            for column, traits in each.traits.items()
            if action != "delete" and not any(map(is_exact, traits))
        }

    def stops_short(self, differences: Sequence[Difference], episode: Episode) -> bool:
        """Whether a value that differs is one that each fault-free run had on its way, and then replaced."""
        return any(
            (each.store, each.table, column, generic(row.found.get(column), episode.unique))
            in self._on_the_way
            for each in differences
            for row in each.rows
            if row.found
            for column in row.columns
        )

    def rows_of(self, episode: Episode) -> Rows:
        describer, rows = Describer(episode, self._keys), defaultdict(list)
        for row in self.masks.compared([*describer.rows, *message_rows(episode.queued)], episode):
            rows[row.store, row.table, row.action].append(_Described(row, describer.describe(row)))
        return dict(rows)

    def like(self, episode: Episode) -> Rows:
        """What to ask of an end that is like this one. With one run, what varies must be told by its look."""
        masked = self.masked

        def loosened(row: Row, column: str, traits: frozenset[Trait]) -> frozenset[Trait]:
            keys, text = keys_of(row, self._keys), row.last.get(column)
            numbered = column in keys.generated or (keys.primary == [column] and number(text) is not None)
            varies = (*row.place, column) in masked or looks_random(text) or moment_s(text) is not None
            if text is not None and (varies or (numbered and row.action == "insert")):
                own = Is(text)  # a value with ${unique} in it is described in another way
                traits = frozenset(t for t in traits if t != own and not (varies and isinstance(t, Moved)))
            return expected(traits)

        return {
            group: [
                _Described(each.row, {c: loosened(each.row, c, traits) for c, traits in each.traits.items()})
                for each in rows
            ]
            for group, rows in self.rows_of(episode).items()
        }

    def differences(self, asked: Rows, found: Rows) -> list[Difference]:
        by_kind = defaultdict[tuple[str, str, Kind], list[DifferentRow]](list)
        for group in asked | found:
            if group[:2] not in self.unsteady:
                for whole, seen in _paired(asked.get(group, []), found.get(group, []), _misfits):
                    for kind, row in self._differing(whole, seen):
                        by_kind[group[0], group[1], kind].append(row)
        return [
            Difference(store=store, table=table, kind=kind, rows=rows)
            for (store, table, kind), rows in by_kind.items()
        ]

    def _differing(
        self, whole: _Described | None, seen: _Described | None
    ) -> Iterator[tuple[Kind, DifferentRow]]:
        row = DifferentRow(
            before=seen.row.old if seen else None,
            found=seen.row.new if seen else None,
            whole_before=whole.row.old if whole else None,
            whole=whole.row.new if whole else None,
        )
        if whole and seen:
            columns = defaultdict[Kind, list[str]](list)
            for column in _unmet(whole, seen):
                columns[self._kind(whole, seen.row, column)].append(column)
            yield from ((kind, row.model_copy(update={"columns": each})) for kind, each in columns.items())
        elif lone := whole or seen:
            if lone.row.action == "update":
                yield "value", row.model_copy(update={"columns": lone.row.changed})
            else:
                yield "extra" if (lone.row.action == "insert") == (lone is seen) else "missing", row

    def _kind(self, whole: _Described, row: Row, column: str) -> Kind:
        asked = whole.traits.get(column, frozenset())
        if row.last.get(column) is None and INSIDE not in column:
            return "null"
        if row.action != "insert":
            return "value"
        tied = all(isinstance(trait, Tied) and trait.sure for trait in asked)
        return "parent" if tied or column in keys_of(row, self._keys).parents else "detail"


def _replaced(run: Episode) -> set[tuple[str, str, str, str | None]]:
    """The store, table, column and earlier value of each cell that it updated."""
    rows = (as_row(commit.store, change) for commit in run.commits for change in commit.changes)
    return {
        (*row.place, column, generic(row.old.get(column), run.unique))
        for row in rows
        if row.old and row.new
        for column in row.changed
    }


def _varying(runs: Sequence[Rows]) -> set[Column]:
    """The updated columns of which nothing is true in every run, not even the direction of a number."""
    traits = [defaultdict[Column, set[Trait]](set) for _ in runs]
    for run, found in zip(runs, traits, strict=True):
        for each in (each for group, rows in run.items() if group[2] == "update" for each in rows):
            for column in each.row.changed:
                found[*each.row.place, column] |= each.traits[column] - {Plain.PRESENT}
    columns = {column for found in traits for column in found}
    return {column for column in columns if not set.intersection(*(found[column] for found in traits))}


def _common(runs: Sequence[Sequence[_Described]]) -> list[_Described]:
    """Each row of the last run, with the traits that its like has in every other."""
    rows = list(runs[-1])
    for others in runs[:-1]:
        rows = [
            _Described(one.row, {c: traits & other.traits.get(c, set()) for c, traits in one.traits.items()})
            for one, other in _paired(rows, others, _lost)
            if one and other
        ]
    return [_Described(each.row, {c: expected(t) for c, t in each.traits.items()}) for each in rows]


def _lost(one: _Described, other: _Described) -> int:
    """How many columns two fault-free rows have no exact trait in common for."""
    return sum(not any(map(is_exact, t & other.traits.get(c, set()))) for c, t in one.traits.items())


def _unmet(whole: _Described, seen: _Described) -> list[str]:
    absent = frozenset[Trait]([Is(None), Plain.SAME])
    return [c for c, asked in whole.traits.items() if not satisfies(seen.traits.get(c, absent), asked)]


def _misfits(whole: _Described, seen: _Described) -> int:
    return len(_unmet(whole, seen))


def _paired(
    ones: Sequence[_Described], others: Sequence[_Described], cost: Callable[[_Described, _Described], int]
) -> list[tuple[_Described | None, _Described | None]]:
    """Each row with its nearest like, or with None. Of pairings that are as good, the one in order wins."""
    partners: dict[int, int] = {}
    if ones and others:
        weight = len(ones) * len(others) + 1
        costs = [[weight * cost(a, b) + abs(i - j) for j, b in enumerate(others)] for i, a in enumerate(ones)]
        from scipy.optimize import linear_sum_assignment  # here, since it adds a fifth to a command's start

        partners = {int(i): int(j) for i, j in zip(*linear_sum_assignment(costs), strict=True)}
    left = set(range(len(others))) - set(partners.values())
    return [
        *((one, others[partners[i]] if i in partners else None) for i, one in enumerate(ones)),
        *((None, others[j]) for j in sorted(left)),
    ]
