"""Cases, sweeps and searches: which settings a scenario asks for, each as a list of changes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.scenario.changes import Change, flatten, read_changes
from workloads.reading import Table, fold_keys, join_key, shown

MAX_SETTINGS = 1000
CASE_KEYS = ("name", "sweep", "search")  # a case's keys that change no key of its setting

Axes = dict[tuple[str, ...], list[Any]]


class Cell(NamedTuple):
    """One case at one combination of the sweep."""

    labels: dict[str, Any]
    changes: list[Change]
    search: Change | None = None  # the key, with its two ends as they were written

    def at(self, key: str, value: Any) -> "Cell":
        """This cell with one more key fixed, as a sweep would fix it."""
        return self._replace(
            labels=self.labels | {key: value}, changes=[*self.changes, *flatten({key: value})]
        )


def cells(file: Table, given: list[Change]) -> Iterator[Cell]:
    grids = []
    for name, case in (file.named_tables("case", MAX_SETTINGS) or {"": Table({}, file.source)}).items():
        own = read_changes(case, skip=CASE_KEYS)
        # What a case or the command line fixes is not varied, so no label shows a value that did not run.
        swept = unfixed(unfixed(axes(file), own) | axes(case), given)
        owner = case if "search" in case else file
        searched = unfixed(searched_axis(owner), given if owner is case else [*own, *given])
        search = next(itertools.starmap(Change, searched.items()), None)
        if search and len(unfixed(swept, [search])) < len(swept):
            raise owner.table("search").error(search.key, "is also swept; either sweep a key or search it")
        grids.append(({"case": name} if name else {}, own, swept, search))
    count = sum(math.prod(map(len, swept.values())) for _, _, swept, _ in grids)
    if count > MAX_SETTINGS:
        raise file.error("sweep", f"gives {count:,} settings; the limit is {MAX_SETTINGS:,}")
    for labels, own, swept, search in grids:
        for values in itertools.product(*swept.values()):
            chosen = dict(zip(map(join_key, swept), values, strict=True))
            yield Cell(labels | chosen, [*own, *flatten(chosen)], search)


def axes(owner: Table) -> Axes:
    sweep = owner.table("sweep")
    found = {}
    for change in read_changes(sweep):
        if change.path[0] == "commands":
            cause = "a report would print each command, and any secret in it; give each a [[case]]"
            raise sweep.error(change.key, f"cannot be swept, since {cause}")
        if not isinstance(change.value, list) or not change.value:
            raise sweep.error(change.key, f"must be a list of one or more values, not {shown(change.value)}")
        if len(change.value) <= MAX_SETTINGS and len(set(map(repr, change.value))) < len(change.value):
            raise sweep.error(change.key, "lists a value twice; use repeat to run a setting again")
        found[change.path] = fold_keys(change.value, owner.source)
    return found


def searched_axis(owner: Table) -> Axes:
    """At most one key, with its two ends."""
    search = owner.table("search")
    changes = read_changes(search)
    if len(changes) > 1:
        keys = " and ".join(change.key for change in changes[:2])
        raise search.error("", f"takes one key, not {keys}; give each a [[case]], or sweep one of them")
    for change in changes:
        if not isinstance(change.value, list) or len(change.value) != 2:
            raise search.error(change.key, f"must be [easy, hard], two values, not {shown(change.value)}")
    return {change.path: change.value for change in changes}


def unfixed(varied: Axes, fixed: list[Change]) -> Axes:
    """A new list of faults leaves `fault.for` swept; only a change to the swept key itself fixes it."""
    exact = [change for change in fixed if change.path != ("fault",)]
    paths = {change.path for change in fixed}
    return {
        path: values
        for path, values in varied.items()
        if path not in paths and not any(change.hides(path) for change in exact)
    }


def written(owner: Table, given: list[Change]) -> dict[str, Any]:
    """The sweep and the search of a file or a case, without what the command line has fixed."""
    swept, searched = (
        {join_key(path): values for path, values in unfixed(varied, given).items()}
        for varied in (axes(owner), searched_axis(owner))
    )
    return ({"sweep": swept} if swept else {}) | ({"search": searched} if "search" in owner else {})
