"""The conditions that `when` states, and the different ways in which a set of them can turn out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from workloads.reading import Table, fold, plain, shown

MAX_VALUES = 1000
MAX_SITUATIONS = 5000

Values = Mapping[str, Any]  # of parameters, as they are drawn

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?", re.ASCII)
_TRUTHS = {"true": 1, "false": 0}
_ANY_OTHER = "\0"  # stands for the texts that no condition names
_WANTED = "a value, a list of values, { over = N } or { under = N }"


def comparable(value: Any) -> Decimal | str:
    """The same for 5, 5.0 and "5.00"; for true, "TRUE" and 1; and for "Card" and "card". NULL is ""."""
    text = "" if value is None else fold(str(value))
    if text in _TRUTHS:
        return Decimal(_TRUTHS[text])
    return Decimal(text) if _NUMBER.fullmatch(text) else text


@dataclass(frozen=True)
class Requirement:
    """What one parameter must be: among some values, or else within bounds."""

    name: str
    text: str = field(compare=False)  # as in "total is over 250"
    among: frozenset[Decimal | str] = frozenset()
    over: Decimal | None = None
    under: Decimal | None = None

    def met_by(self, value: Decimal | str) -> bool:
        if self.among or isinstance(value, str):
            return value in self.among
        return (self.over is None or value > self.over) and (self.under is None or value < self.under)

    @property
    def mentioned(self) -> set[Decimal | str]:
        return {*self.among, *(bound for bound in (self.over, self.under) if bound is not None)}


@dataclass(frozen=True)
class Condition:
    """One `when`."""

    requirements: tuple[Requirement, ...]

    def holds(self, values: Values) -> bool:
        """A parameter that has no value yet counts for nothing."""
        known = (each for each in self.requirements if each.name in values)
        return all(each.met_by(comparable(values[each.name])) for each in known)


class Situation(NamedTuple):
    """Values at which the conditions turn out in one way."""

    values: Values
    operation: int | None = None  # one in the recording that has them


@dataclass(frozen=True)
class When:
    """Which operations take one branch of a transaction."""

    holding: tuple[Condition, ...] = ()
    failing: tuple[Condition, ...] = ()
    skipped: tuple[str, ...] = ()  # the steps that they do not run
    example: Situation | None = field(default=None, compare=False)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.holding + self.failing

    @property
    def text(self) -> str:
        """Empty if it takes every operation."""
        met = dict.fromkeys(each.text for condition in self.holding for each in condition.requirements)
        parts = [f"when {' and '.join(met)}"] if met else []
        unmet = ([each.text for each in c.requirements if each.text not in met] for c in self.failing)
        if self.failing:
            parts.append("unless " + ", or ".join(map(" and ".join, unmet)))
        return ", ".join(parts)

    def takes(self, values: Values) -> bool:
        return all(c.holds(values) for c in self.holding) and not any(c.holds(values) for c in self.failing)


def read_condition(owner: Table, params: Mapping[str, Mapping[str, Any]]) -> Condition | None:
    """The `when` of a step or a transaction, if it has one."""
    if not isinstance(owner.get("when", {}), dict):
        raise owner.wrong("when", 'a table of parameters, such as { method = "card" }')
    table = owner.table("when")
    if "when" in owner and not table.values:
        raise owner.error("when", "needs at least one parameter")
    return (
        Condition(tuple(_requirement(table, key, params) for key in table.values)) if table.values else None
    )


def _requirement(table: Table, key: str, params: Mapping[str, Mapping[str, Any]]) -> Requirement:
    if any(key in param.get("each", ()) for param in params.values()):
        raise table.error(key, "differs from item to item; name a parameter of the whole operation")
    name, value = table.match(key, key.removeprefix(":"), params, "parameter"), table.values[key]
    if kind := next((kind for kind in ("each", "uuid", "recent") if kind in params[name]), None):
        raise table.error(key, f"is drawn by {kind}, so it has no value to compare")
    if isinstance(value, dict) and value:
        return _bounds(table.table(key).only(("over", "under")), name, params[name])
    values = value if isinstance(value, list) else [value]
    if not 0 < len(values) <= MAX_VALUES or not all(isinstance(each, str | int | float) for each in values):
        raise table.wrong(key, _WANTED)
    if not params[name].keys() & {"choice", "column"}:
        for each in (each for each in values if isinstance(comparable(each), str)):
            raise table.error(key, f"is always a number, and so never {shown(each)}")
    words = " or ".join((each or "empty") if isinstance(each, str) else shown(each) for each in values)
    return Requirement(name, f"{name} is {words}", frozenset(map(comparable, values)))


def _bounds(table: Table, name: str, param: Mapping[str, Any]) -> Requirement:
    for each in (each for each in param.get("choice", ()) if isinstance(comparable(each), str)):
        raise table.error("", f"over and under need numbers, and {name} may be {shown(each)}")
    bounds = {key: Decimal(str(plain(table.number(key, -(2**63), 2**63)))) for key in table.values}
    over, under = bounds.get("over"), bounds.get("under")
    if over is not None and under is not None and over >= under:
        raise table.error("", f"no number is both over {over} and under {under}")
    words = " and ".join(f"{key} {bound}" for key, bound in bounds.items())
    return Requirement(name, f"{name} is {words}", over=over, under=under)


def requirements(conditions: Iterable[Condition]) -> dict[str, list[Requirement]]:
    """By parameter."""
    found: dict[str, list[Requirement]] = {}
    for requirement in (each for condition in conditions for each in condition.requirements):
        found.setdefault(requirement.name, []).append(requirement)
    return found


def telling_values(asked: Sequence[Requirement], param: Mapping[str, Any]) -> list[Any]:
    """Values that the parameter can take, with one at least for each way of meeting the requirements."""
    mentioned = {value for each in asked for value in each.mentioned}
    numbers = sorted(value for value in mentioned if isinstance(value, Decimal))
    match param:
        case {"choice": values}:
            return list(values)
        case {"chance": chance}:
            return [value for value, possible in ((1, chance > 0), (0, chance < 1)) if possible]
        case {"uniform": ends} | {"zipf": ends}:
            return list(_around(numbers, ends, param.get("decimals")))
    between = [(low + high) / 2 for low, high in pairwise(numbers)]
    beyond = [numbers[0] - 1, numbers[-1] + 1] if numbers else []
    return [*sorted(map(str, (*mentioned, *between, *beyond))), _ANY_OTHER]


def _around(numbers: Sequence[Decimal], ends: Sequence[float], decimals: int | None) -> Iterator[int | str]:
    low, high = (Decimal(str(end)) for end in ends)
    unit = Decimal(1).scaleb(-(decimals or 0))
    floors = ((number / unit).to_integral_value(ROUND_FLOOR) * unit for number in numbers)
    near = (floor + step * unit for floor in floors for step in (-1, 0, 1))
    for value in sorted({low, high, *(value for value in near if low < value < high)}):
        yield int(value) if decimals is None else format(value, f".{decimals}f")


def situations(conditions: Sequence[Condition], sources: Iterable[Iterable[Situation]]) -> list[Situation]:
    """One for each way in which the conditions can turn out. Each source gives some parameters their values.

    Raises ValueError if there are too many.
    """

    def distinct(candidates: Iterable[Situation]) -> list[Situation]:
        found: dict[tuple[bool, ...], Situation] = {}
        for each in candidates:
            found.setdefault(tuple(condition.holds(each.values) for condition in conditions), each)
            if len(found) > MAX_SITUATIONS:
                raise ValueError(f"its conditions can turn out in over {MAX_SITUATIONS:,} ways, the limit")
        return list(found.values())

    so_far = [Situation({})]
    for source in map(distinct, sources):
        so_far = distinct(
            Situation(
                {**one.values, **other.values}, other.operation if one.operation is None else one.operation
            )
            for one in so_far
            for other in source
        )
    return so_far
