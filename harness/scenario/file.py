"""From a scenario file and the command line to the list of trials. docs/scenarios.md describes the format."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.scenario.catalog import Catalog
from harness.scenario.changes import (
    CYCLE,
    REPLAY,
    Change,
    apply,
    flatten,
    parse_set,
    path_of,
    put,
    read_changes,
)
from harness.scenario.faults import read_fault
from harness.scenario.grid import CASE_KEYS, MAX_SETTINGS, Cell, axes, cells, written
from harness.scenario.model import Fault, Plan, Question, Scenario, Service, Setting
from harness.scenario.replay import FILE, Recordings, with_files
from harness.scenario.search import read_search
from harness.scenario.services import read_services, service_tables
from harness.scenario.setting import (
    PLAIN_KEYS,
    SECTIONS,
    flat_settings,
    read_setting,
    setting_document,
)
from workloads.errors import InputError
from workloads.files import Files
from workloads.loader import load_workload
from workloads.model import Workload
from workloads.reading import MEGABYTE, Table, abouts, fold, fold_keys, join_key, locate, read_toml, shown
from workloads.variants import CHANGEABLE

__all__ = ["Catalog", "built_in", "flat_settings", "load_scenario", "parse_fault", "setting_document"]

MAX_FILE_BYTES = 4 * MEGABYTE
MAX_REPEAT = 1000
MAX_TRIALS = 10_000

_FOLDER = Path(__file__).parent / "built_in"
_DEFAULT_PROTOCOLS = ("2pc", "saga")
_WHOLE_FILE_KEYS = ("about", "baselines", "budget", "sweep", "search", "case", "system")
_KEYS = (*PLAIN_KEYS, "fault", "server", "commands", *SECTIONS, *CHANGEABLE)


class _Comparison(NamedTuple):
    setting: Setting
    labels: dict[str, Any]
    protocols: tuple[str, ...]
    expect_violation: tuple[str, ...]
    repeat: int | None  # None is "auto"
    duration_given: bool


def built_in() -> dict[str, str]:
    """Each built-in scenario's name, with what it is about."""
    return abouts(_FOLDER)


def parse_fault(table: Mapping[str, Any], setting: Setting, catalog: Catalog) -> Fault:
    """One fault with the keys of [[fault]], checked against a setting. `at` may be left out."""
    return read_fault(Table(fold_keys(table, "fault"), "fault"), setting, catalog)


def load_scenario(
    name_or_path: str, *, catalog: Catalog, protocols: Sequence[str] = (), sets: Sequence[str] = ()
) -> Scenario:
    """Load and check every trial of a scenario. A case overrides the file, and `sets` override both."""
    path = locate(name_or_path, "scenario", base=Path(), folder=_FOLDER)
    source = path.name if path.parent == _FOLDER else str(path)
    document = read_toml(path, MAX_FILE_BYTES)
    if "store" in document and "workload" not in document and "case" not in document:
        raise InputError(
            f"{source}: is a workload, not a scenario; run a scenario with --set workload={path}"
        )
    given = _take_sets(document, sets, source)
    if path.parent == _FOLDER and any(_replaces_workload(change, document) for change in given):
        document = {key: value for key, value in document.items() if key not in ("variant", *CHANGEABLE)}
    file = Table(document, source)
    home = Path() if path.parent == _FOLDER else path.parent
    services = read_services(file.table("system"), home, catalog.points)
    catalog = replace(catalog, points={**catalog.points, **dict.fromkeys(services, ())})
    chosen = _protocols(Table({"--protocol": list(protocols)}, "command line"), "--protocol", catalog)
    reader = _Reader(file, path.parent, catalog, given, chosen, services)
    grid = list(cells(file, given))
    comparisons = [reader.read(cell) for cell in grid]
    if not any(comparison.setting.faults for comparison in comparisons):
        varied = (change for cell in grid for change in (*cell.changes, cell.search) if change)
        _refuse_fault_keys(file, [*reader.base, *given, *varied])
    return Scenario(
        name=path.stem,
        source=source,
        about=file.text("about", "").strip(),
        plans=_plans(file, comparisons),
        document=with_files(
            _record(file, reader.base, given, chosen) | service_tables(services),
            lambda text: str(reader.recordings.path(text).absolute()),
        ),
        baselines=_protocols(file, "baselines", catalog),
        questions=tuple(each for each in comparisons if isinstance(each, Question) and each.protocols),
        budget_s=file.duration_s("budget", Scenario.budget_s),
    )


def _take_sets(document: dict[str, Any], sets: Sequence[str], source: str) -> list[Change]:
    """Make the changes that concern the whole file, and return those that concern each setting."""
    given, searches = [], []
    for change in itertools.chain.from_iterable(map(parse_set, sets)):
        Table({change.path[0]: change.value}, "--set").only((*_KEYS, *_WHOLE_FILE_KEYS))
        if change.path[0] == "sweep" and len(change.path) > 1:
            axis = path_of(".".join(change.path[1:])) if len(change.path) == 2 else change.path[1:]
            swept = axes(Table(document, source)) | {axis: change.value}
            document["sweep"] = {join_key(path): values for path, values in swept.items()}
        elif change.path[0] == "search":
            searches.append(change)
        elif change.path[0] in _WHOLE_FILE_KEYS:
            put(document, change, source)
        elif change.path in (("workload",), FILE) and _is_path(change.value):
            given.append(change._replace(value=str(Path(change.value).absolute())))
        else:
            given.append(change)
    if searches:  # there is only one search, so it replaces the file's and each case's
        document.pop("search", None)
        Table(document, source).tables("case", MAX_SETTINGS)
        for case in document.get("case", []):
            case.pop("search", None)
        for change in searches:
            put(document, change, source)
    return given


def _replaces_workload(change: Change, document: dict[str, Any]) -> bool:
    """A built-in scenario's variant and overrides were written for its own workload, and fit no other."""
    return change.path == ("workload",) and fold(str(change.value)) != document["workload"]


def _is_path(value: Any) -> bool:
    """Whether a value typed on the command line is a path from the working directory."""
    return isinstance(value, str) and ("/" in value or "." in value)


class _Reader:
    def __init__(
        self,
        file: Table,
        folder: Path,
        catalog: Catalog,
        given: list[Change],
        chosen: tuple[str, ...],
        services: Mapping[str, Service],
    ) -> None:
        if isinstance(file.values.get("fault"), dict) and "kind" in file.values["fault"]:
            file.tables("fault", 0)  # says that [fault] needs double brackets
        self.base = read_changes(file, skip=_WHOLE_FILE_KEYS)
        Table({change.path[0]: None for change in self.base}, file.source).only((*_KEYS, *_WHOLE_FILE_KEYS))
        self._source = file.source
        self._folder = folder
        self._catalog = catalog
        self._given = given
        self._chosen = chosen
        self._services = services
        self._workloads: dict[str, Workload] = {}
        self._files = Files()
        self.recordings = Recordings(folder)

    def read(self, cell: Cell) -> _Comparison | Question:
        if asked := cell.search:
            search = read_search(
                asked, self._source, lambda value: self._comparison(cell.at(asked.key, value)).setting
            )
            first = self._comparison(cell.at(search.key, search.label(search.easy)))
        else:
            search, first = None, self._comparison(cell)
            if first.repeat:
                return first

        def setting_with(keys: Mapping[str, Any]) -> Setting:
            changed = cell._replace(labels=cell.labels | dict(keys))
            return self._comparison(changed, list(flatten(keys))).setting

        return Question(
            **first._replace(labels=cell.labels)._asdict(), search=search, setting_with=setting_with
        )

    def _comparison(self, cell: Cell, last: Sequence[Change] = ()) -> _Comparison:
        try:
            return self._resolve(cell, last)
        except InputError as error:
            context = [f"{key} = {shown(value)}" for key, value in cell.labels.items()]
            context += [f"--set {change.key}" for change in self._given]
            raise InputError(f"{error} (with {', '.join(context)})" if context else str(error)) from None

    def _resolve(self, cell: Cell, last: Sequence[Change]) -> _Comparison:
        changes = [*self.base, *cell.changes, *self._given]
        if any(change.path == ("fault",) for change in self._given):  # the sweep's fault keys still apply
            changes += [
                c for c in cell.changes if c.path[0] == "fault" and c.path[1:] and c.key in cell.labels
            ]
        document, overrides = apply([*changes, *last], self._source)
        table = Table(document, self._source).only(_KEYS, _WHOLE_FILE_KEYS)
        protocols = (*self._services, *_DEFAULT_PROTOCOLS)
        if "protocols" in table:
            protocols = _protocols(table, "protocols", self._catalog)
        if not protocols:
            raise table.error("protocols", "needs at least one protocol")
        if self._chosen:
            has_own = any(change.path == ("protocols",) for change in cell.changes)
            protocols = tuple(name for name in self._chosen if name in protocols or not has_own)
        workload = self.recordings.attach(table.table("load"), self._workload(table, overrides))
        return _Comparison(
            read_setting(table, workload, self._catalog, self._services),
            cell.labels,
            protocols,
            _protocols(table, "expect_violation", self._catalog),
            _repeat(table, "auto" if cell.search else 1),
            duration_given="duration" in table.table("load"),
        )

    def _workload(self, table: Table, overrides: dict[str, Any]) -> Workload:
        name = table.text("workload")
        variant = table.text("variant") if "variant" in table else None
        key = repr((name, variant, overrides))
        if key not in self._workloads:
            try:
                self._workloads[key] = load_workload(
                    name, base=self._folder, variant=variant, overrides=overrides, files=self._files
                )
            except InputError as error:
                raise table.error("workload", str(error)) from None
        return self._workloads[key]


def _protocols(table: Table, key: str, catalog: Catalog) -> tuple[str, ...]:
    names = [name for text in table.texts(key) for name in text.split(",")] if key in table else []
    return tuple(dict.fromkeys(table.match(key, name, catalog.points, "protocol") for name in names))


def _repeat(table: Table, default: int | str) -> int | None:
    value = table.get("repeat", default)
    if isinstance(value, str) and fold(value) == "auto":
        return None
    if type(value) not in (int, float) or value not in range(1, MAX_REPEAT + 1):
        raise table.wrong("repeat", f'a whole number from 1 to {MAX_REPEAT:,}, without quotes, or "auto"')
    return int(value)


def _refuse_fault_keys(file: Table, changes: list[Change]) -> None:
    for change in changes:
        if change.path[0] == "fault" and len(change.path) > 1:
            raise InputError(f"{file.source}: {change.key}: there is no [[fault]] to change")


def _plans(file: Table, comparisons: list[_Comparison | Question]) -> tuple[Plan, ...]:
    repeats = [1 if isinstance(each, Question) else each.repeat or 1 for each in comparisons]
    count = sum(len(each.protocols) * n for each, n in zip(comparisons, repeats, strict=True))
    if count == 0:
        raise file.error("case", "none has a protocol that --protocol names")
    if count > MAX_TRIALS:
        raise file.error("repeat", f"gives {count:,} trials in all; the limit is {MAX_TRIALS:,}")
    plans = []
    for repeat in range(max(repeats)):
        for each, n in zip(comparisons, repeats, strict=True):
            if isinstance(each, Question):
                plans += [each.plan(protocol, 0) for protocol in each.protocols if repeat == 0]
            elif each.protocols and repeat < n:
                seeded = replace(each.setting, seed=each.setting.seed + repeat)
                turn = repeat % len(each.protocols)  # so that no protocol always meets the coldest servers
                for protocol in each.protocols[turn:] + each.protocols[:turn]:
                    plans.append(
                        Plan(protocol, repeat, seeded, each.labels, protocol in each.expect_violation)
                    )
    return tuple(plans)


def _record(file: Table, base: list[Change], given: list[Change], chosen: tuple[str, ...]) -> dict[str, Any]:
    """The file with the command line written into it."""
    if not given and not chosen:
        return dict(file.values)
    document = {key: file.values[key] for key in ("about", "baselines", "budget") if key in file}
    tables, overrides = apply([*base, *given], file.source)
    document |= tables | overrides | ({"protocols": list(chosen)} if chosen else {})
    document |= written(file, given)
    cases = []
    for name, case in file.named_tables("case", MAX_SETTINGS).items():
        own = read_changes(case, skip=CASE_KEYS)
        touched = {change.path[0] for change in own}
        kept = [change for change in own if not any(later.hides(change.path) for later in given)]
        kept += [change for change in given if change.path[0] == "fault" and "fault" in touched]
        if any(change.sets_pace for change in given) and any(change.path[:2] == REPLAY for change in kept):
            kept.append(Change(CYCLE, True))
        values = {
            "name": name,
            **{change.key: change.value for change in kept},
            **written(case, given),
        }
        if chosen and "protocols" in values:
            listed = {
                fold(name)
                for text in Table(values, file.source).texts("protocols")
                for name in text.split(",")
            }
            values["protocols"] = [name for name in chosen if fold(name) in listed]
        if values.get("protocols") != []:
            cases.append(values)
    return document | ({"case": cases} if cases else {})
