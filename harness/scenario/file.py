"""From a scenario file and the command line to the list of trials. docs/scenarios.md describes the format."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from harness.scenario.catalog import Catalog
from harness.scenario.changes import (
    Change,
    apply,
    flatten,
    parse_set,
    path_of,
    put,
    read_changes,
)
from harness.scenario.designs import choose, design_table, read_designs
from harness.scenario.faults import read_fault
from harness.scenario.grid import MAX_SETTINGS, Cell, axes, cells
from harness.scenario.model import Design, Fault, Plan, Question, Scenario, Service, Setting
from harness.scenario.replay import FILE, Recordings, with_files
from harness.scenario.saving import with_command_line
from harness.scenario.search import read_search
from harness.scenario.services import read_services, service_tables
from harness.scenario.setting import (
    PLAIN_KEYS,
    SECTIONS,
    read_setting,
)
from workloads.errors import InputError, one_error
from workloads.files import Files
from workloads.loader import load_workload
from workloads.model import Workload
from workloads.reading import MEGABYTE, Table, abouts, fold, fold_keys, join_key, locate, read_toml, shown
from workloads.stores_only import is_stores_only, stores_only
from workloads.variants import CHANGEABLE

MAX_FILE_BYTES = 4 * MEGABYTE
MAX_REPEAT = 1000
MAX_TRIALS = 10_000

_FOLDER = Path(__file__).parent / "built_in"
_DEFAULT_PROTOCOLS = ("2pc", "saga")
_WHOLE_FILE_KEYS = (
    "about",
    "baselines",
    "budget",
    "sweep",
    "search",
    "case",
    "system",
    "design",
    "not_modelled",
)
_KEYS = (*PLAIN_KEYS, "fault", "server", "commands", *SECTIONS, *CHANGEABLE)


class _Repeated(NamedTuple):
    """A setting whose trials are fixed in advance."""

    plans: list[Plan]  # of the first repeat, one for each design
    repeat: int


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
    with one_error():
        return _load(locate(name_or_path, "scenario", base=Path(), folder=_FOLDER), catalog, protocols, sets)


def _load(path: Path, catalog: Catalog, protocols: Sequence[str], sets: Sequence[str]) -> Scenario:
    source = path.name if path.parent == _FOLDER else str(path)
    document = read_toml(path, MAX_FILE_BYTES)
    if "store" in document and document.keys().isdisjoint(["workload", "case", "system"]):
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
    designs = read_designs(file.table("design"), given, catalog)
    given = [change for change in given if change.path[0] != "design"]
    chosen = choose(Table({"--protocol": list(protocols)}, "command line"), "--protocol", designs, catalog)
    reader = _Reader(file, path.parent, catalog, given, designs, chosen, services)
    grid = list(cells(file, given))
    comparisons = [comparison for cell in grid if (comparison := reader.read(cell))]
    if not any(reader.table(cell).get("fault", []) for cell in grid):
        varied = (change for cell in grid for change in (*cell.changes, cell.search) if change)
        _refuse_fault_keys(file, [*reader.base, *given, *varied])
    saved = with_command_line(file, reader.base, given, chosen, reader.listed)
    if designs:
        saved["design"] = {name: design_table(design) for name, design in designs.items()}
    return Scenario(
        name=path.stem,
        source=source,
        about=file.text("about", "").strip(),
        plans=_plans(file, comparisons),
        document=with_files(
            saved | service_tables(services),
            lambda text: str(reader.recordings.path(text).absolute()),
        ),
        baselines=tuple(choose(file, "baselines", designs, catalog)),
        questions=tuple(each for each in comparisons if isinstance(each, Question)),
        budget_s=file.duration_s("budget", Scenario.budget_s),
        not_modelled=_not_modelled(file),
        designs=designs,
        setting_of=partial(reader.faultless, grid),
    )


def _not_modelled(file: Table) -> tuple[str, ...]:
    texts = file.texts("not_modelled") if "not_modelled" in file else []
    return tuple(dict.fromkeys(text.strip() for text in texts if text.strip()))


def _take_sets(document: dict[str, Any], sets: Sequence[str], source: str) -> list[Change]:
    """Make the changes that concern the whole file, and return those that concern each setting."""
    given, searches = [], []
    for change in itertools.chain.from_iterable(map(parse_set, sets)):
        if change.path[0] not in Table({change.path[0]: None}, "--set").only((*_KEYS, *_WHOLE_FILE_KEYS)):
            continue
        if change.path[0] == "sweep" and len(change.path) > 1:
            axis = path_of(".".join(change.path[1:])) if len(change.path) == 2 else change.path[1:]
            swept = axes(Table(document, source)) | {axis: change.value}
            document["sweep"] = {join_key(path): values for path, values in swept.items()}
        elif change.path[0] == "search":
            searches.append(change)
        elif change.path[0] in _WHOLE_FILE_KEYS and change.path[0] != "design":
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
        declared: Mapping[str, Design],
        chosen: Mapping[str, Design],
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
        self._declared = declared
        self._chosen = chosen
        self._services = services
        self._workloads: dict[str, Workload] = {}
        self._files = Files()
        self.recordings = Recordings(folder)

    def read(self, cell: Cell) -> _Repeated | Question | None:
        """None if the command line leaves this cell no design."""
        with one_error(self._context(cell)):
            table = self.table(cell)
            designs = self._designs(table, cell)
            expected = tuple(choose(table, "expect_violation", self._declared, self._catalog))
            repeat = _repeat(table, "auto" if cell.search else 1)
        if not designs:
            return None

        def settings_at(cell: Cell) -> list[Setting]:
            return [self._setting(cell, design) for design in designs.values()]

        def setting_with(design: Design, keys: Mapping[str, Any]) -> Setting:
            return self._setting(cell._replace(labels=cell.labels | dict(keys)), design, list(flatten(keys)))

        search, easiest = None, cell
        if asked := cell.search:
            search = read_search(asked, self._source, lambda value: settings_at(cell.at(asked.key, value))[0])
            easiest = cell.at(search.key, search.label(search.easy))
        settings = settings_at(easiest)
        if repeat and not search:
            pairs = zip(designs.values(), settings, strict=True)
            return _Repeated(
                [d.plan(0, setting, cell.labels, d.name in expected) for d, setting in pairs], repeat
            )
        duration_given = "duration" in self.table(easiest).table("load")
        return Question(
            settings[0], designs, cell.labels, expected, repeat, search, duration_given, setting_with
        )

    def faultless(self, grid: Sequence[Cell], labels: Mapping[str, Any], design: Design) -> Setting:
        """A design's setting in the cell that has these labels, without the scenario's faults."""
        cell = next(cell for cell in grid if all(labels.get(k) == v for k, v in cell.labels.items()))
        if cell.search:
            cell = cell.at(cell.search.key, labels[cell.search.key])
        return self._setting(cell, design, [Change(("fault",), [])])

    def table(self, cell: Cell) -> Table:
        """The keys that all of a cell's designs share."""
        return self._resolve(cell, [], [])[0]

    def listed(self, table: Table) -> dict[str, Design]:
        """The designs that `protocols` names, or else all that are declared."""
        if "protocols" in table:
            return choose(table, "protocols", self._declared, self._catalog)
        in_designs = {design.protocol for design in self._declared.values()}
        names = [*self._declared, *(name for name in self._services if name not in in_designs)]
        if not self._declared and ("workload" in table or not self._services):
            names += _DEFAULT_PROTOCOLS
        return self.listed(Table({"protocols": names}, self._source))

    def _designs(self, table: Table, cell: Cell) -> dict[str, Design]:
        if not (listed := self.listed(table)):
            raise table.error("protocols", "needs at least one protocol")
        if not self._chosen:
            return listed
        has_own = any(change.path == ("protocols",) for change in cell.changes)
        return {name: design for name, design in self._chosen.items() if name in listed or not has_own}

    def _context(self, cell: Cell, design: Design | None = None) -> Callable[[str], str]:
        """What adds to an error where it arose."""
        context = [f"the design {shown(design.name)}"] if design and design.keys else []
        context += [f"{key} = {shown(value)}" for key, value in cell.labels.items()]
        context += [f"--set {change.key}" for change in self._given]
        return lambda error: f"{error} (with {', '.join(context)})" if context else error

    def _setting(self, cell: Cell, design: Design, last: Sequence[Change] = ()) -> Setting:
        @cache
        def rivals() -> list[Setting]:
            found = []
            for other in {**self._declared, **self.listed(self.table(cell))}.values():
                with suppress(InputError):  # its own turn will say what is wrong with it
                    found.append(read(other, Change(("fault",), [])))
            return found

        def read(design: Design, *more: Change) -> Setting:
            table, overrides = self._resolve(cell, self._own_changes(design, cell), [*last, *more])
            workload = self.recordings.attach(table.table("load"), self._workload(table, overrides))
            return read_setting(table, workload, self._catalog, self._services, rivals)

        with one_error(self._context(cell, design)):
            return read(design)

    def _own_changes(self, design: Design, cell: Cell) -> list[Change]:
        """A key that a case also sets would make either the case's name or the design's untrue."""
        own = list(flatten(design.keys))
        for change, other in itertools.product(own, cell.changes):
            if change.hides(other.path) or other.hides(change.path):
                cause = "is also set by a case, a sweep or a search; keep it in one place"
                raise InputError(
                    f"{self._source}: {join_key(('design', design.name, *change.path))}: {cause}"
                )
        return own

    def _resolve(self, cell: Cell, design: list[Change], last: list[Change]) -> tuple[Table, dict[str, Any]]:
        """The scenario's keys, and the changes to its workload."""
        changes = [*self.base, *cell.changes, *self._given, *design]
        if any(change.path == ("fault",) for change in self._given):  # the sweep's fault keys still apply
            changes += [
                c for c in cell.changes if c.path[0] == "fault" and c.path[1:] and c.key in cell.labels
            ]
        document, overrides = apply([*changes, *last], self._source)
        return Table(document, self._source).only(_KEYS, _WHOLE_FILE_KEYS), overrides

    def _workload(self, table: Table, overrides: dict[str, Any]) -> Workload:
        if self._services and "workload" not in table:
            return stores_only(None, self._source, self._folder, overrides, self._files)
        name = table.text("workload")
        if self._services and is_stores_only(self._folder / name, self._files):
            return stores_only(self._folder / name, self._source, self._folder, overrides, self._files)
        variant = table.text("variant") if "variant" in table else None
        key = repr((name, variant, overrides))
        if key not in self._workloads:
            with one_error(lambda error: f"{table.place('workload')}: {error}"):
                self._workloads[key] = load_workload(
                    name, base=self._folder, variant=variant, overrides=overrides, files=self._files
                )
        return self._workloads[key]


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


def _plans(file: Table, comparisons: list[_Repeated | Question]) -> tuple[Plan, ...]:
    firsts = [
        _Repeated([each.plan(design, 0) for design in each.designs], 1)
        if isinstance(each, Question)
        else each
        for each in comparisons
    ]
    count = sum(len(each.plans) * each.repeat for each in firsts)
    if count == 0:
        raise file.error("case", "none has a protocol that --protocol names")
    if count > MAX_TRIALS:
        raise file.error("repeat", f"gives {count:,} trials in all; the limit is {MAX_TRIALS:,}")
    plans = []
    for repeat in range(max(each.repeat for each in firsts)):
        for each in (each for each in firsts if repeat < each.repeat):
            turn = repeat % len(each.plans)  # so that no design always meets the coldest servers
            for plan in each.plans[turn:] + each.plans[:turn]:
                seeded = replace(plan.setting, seed=plan.setting.seed + repeat)
                plans.append(replace(plan, repeat=repeat, setting=seeded))
    return tuple(plans)
