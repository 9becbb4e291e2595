"""Changes to a scenario's keys. The file, a case, a sweep and --set each come down to a list of them."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from harness.scenario.faults import FAULT_KEYS
from harness.scenario.replay import FILE
from harness.scenario.setting import MAX_FAULTS
from workloads.errors import InputError
from workloads.reading import Table, fold, fold_keys, join_key, keeps_case, parse_toml, shown, split_key
from workloads.variants import CHANGEABLE

_RATE, _CLIENTS, REPLAY = ("load", "rate"), ("load", "clients"), ("load", "replay")
_SPEED, CYCLE = (*REPLAY, "speed"), (*REPLAY, "cycle")
_RIVALS: Mapping[tuple[str, ...], tuple[str, ...]] = {_RATE: _CLIENTS, _CLIENTS: _RATE}


class Change(NamedTuple):
    path: tuple[str, ...]  # folded
    value: Any

    @property
    def key(self) -> str:
        return join_key(self.path)

    @property
    def sets_pace(self) -> bool:
        """Whether arrivals then follow something other than a file's times."""
        return self.path in _RIVALS or (self.path == CYCLE and self.value is True)

    def hides(self, path: tuple[str, ...]) -> bool:
        """Whether this change leaves nothing of an earlier one at that path."""
        one_fault = path[0] == "fault" and len(path) == 3 and self.path == ("fault", path[2])
        pace = path == _SPEED if self.sets_pace else self.path in (FILE, _SPEED) and path in _RIVALS
        return one_fault or pace or path[: len(self.path)] == self.path or _RIVALS.get(self.path) == path


def path_of(key: str) -> tuple[str, ...]:
    parts = split_key(key)
    return tuple(_folded(parts[:n], part) for n, part in enumerate(parts))


def _folded(path: tuple[str, ...], key: str) -> str:
    return key if keeps_case(path) else fold(key)


def flatten(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[Change]:
    """One change for each value that is no table. An outermost key may be dotted."""
    paths = [((*path, _folded(path, key)) if path else path_of(key), value) for key, value in table.items()]
    for inner, value in sorted(paths, key=lambda pair: pair[0] != CYCLE):  # so that the others keep the rate
        if isinstance(value, dict) and value:
            yield from flatten(value, inner)
        else:
            yield Change(inner, value)


def read_changes(table: Table, skip: Iterable[str] = ()) -> list[Change]:
    """A table's changes, of which no two may contradict each other."""
    changes = list(flatten({key: value for key, value in table.values.items() if key not in skip}))
    seen = set()
    for change in changes:
        if change.path in seen:
            raise InputError(f"{table.place()}: {change.key} is given twice")
        if _RIVALS.get(change.path) in seen:
            cause = "give load.rate (arrivals on a schedule) or load.clients (a closed loop), not both"
            raise table.error("", cause)
        seen.add(change.path)
    paced = {change.path for change in changes if change.sets_pace}
    if paced and (_SPEED in seen or (CYCLE not in paced and any(path[:2] == REPLAY for path in seen))):
        raise table.error(
            "",
            "give load.replay (arrivals at a file's times) or load.rate or load.clients, not both."
            " To take only the file's values, set load.replay.cycle = true, with no speed",
        )
    return sorted(changes, key=lambda change: change.path[0] == "fault" and len(change.path))


def parse_set(text: str) -> list[Change]:
    """KEY=VALUE, where the value is TOML or else a string."""
    key, equals, written = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {shown(text)}: must be KEY=VALUE, such as load.rate=100")
    try:
        (value,) = parse_toml(f"value = {written}").values()
    except (ValueError, RecursionError):
        value = written.strip()
    return list(flatten({key: fold_keys(value, "--set", split_key(key))}))


def apply(changes: Iterable[Change], source: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The scenario's keys as tables, and the workload's as dotted overrides. A later change wins."""
    document: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    for change in changes:
        if change.path[0] in CHANGEABLE:
            overrides.pop(change.key, None)
            overrides[change.key] = change.value
        else:
            put(document, change, source)
    return document, overrides


def put(document: dict[str, Any], change: Change, source: str) -> None:
    if change.path[0] == "fault" and len(change.path) > 1:
        _put_in_faults(document, change, source)
        return
    table = document
    for n, part in enumerate(change.path[:-1], 1):
        table = table.setdefault(part, {})
        if not isinstance(table, dict):
            raise InputError(f"{source}: {change.key}: {join_key(change.path[:n])} has no keys of its own")
    table[change.path[-1]] = deepcopy(change.value)
    if rival := _RIVALS.get(change.path):
        table.pop(rival[-1], None)
    if change.path[:2] in (*_RIVALS, REPLAY):
        _choose_pace(document["load"], change)


def _choose_pace(load: dict[str, Any], change: Change) -> None:
    """A replay ends an earlier rate. A later rate leaves of a replay only its values."""
    if isinstance(replay := load.get("replay"), dict) and replay:
        if change.sets_pace:
            replay.pop("speed", None)
            replay["cycle"] = True
        elif change.path == _SPEED:
            replay.pop("cycle", None)
        if replay.get("cycle") is not True:
            load.pop("rate", None)
            load.pop("clients", None)


def _put_in_faults(document: dict[str, Any], change: Change, source: str) -> None:
    """`fault.KEY` changes every fault, and `fault.N.KEY` the Nth. With no faults, nothing changes."""
    file = Table(document, source)
    count = len(file.tables("fault", MAX_FAULTS))
    match change.path:
        case (_, key):
            numbers = range(count)
        case (_, number, key) if number.isdecimal() and len(number) < 9:
            if count and not 1 <= int(number) <= count:
                raise InputError(f"{source}: {change.key}: the faults are numbered from 1 to {count}")
            numbers = range(int(number) - 1, int(number)) if count else range(0)
        case _:
            raise InputError(
                f"{source}: {change.key}: write fault.KEY for all faults, or fault.N.KEY for one"
            )
    Table({key: change.value}, source, change.path[:-1]).only(FAULT_KEYS)
    for n in numbers:
        document["fault"][n][key] = change.value
