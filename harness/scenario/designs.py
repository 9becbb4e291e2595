"""A scenario's [design.NAME] tables, and the lists that name designs."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.scenario.catalog import Catalog
from harness.scenario.changes import Change, read_changes
from harness.scenario.model import Design
from harness.scenario.setting import PLAIN_KEYS, SECTIONS
from workloads.reading import MAX_NAME_LENGTH, Table, find, fold, unknown
from workloads.variants import CHANGEABLE

MAX_DESIGNS = 32
DESIGN_KEYS = ("variant", "server", "saga", "lock", "coordinators", *CHANGEABLE)

_DESCRIBING = ("protocol", "about")
_OF_THE_CASE = {*PLAIN_KEYS, *SECTIONS, "fault", "commands", "sweep", "search"} - set(DESIGN_KEYS)
_OUTERMOST = ("baselines", "budget", "not_modelled")


def read_designs(tables: Table, given: Sequence[Change], catalog: Catalog) -> dict[str, Design]:
    """The declared designs, by name. `given` are the command line's changes, which beat a design's own."""
    if "protocol" in tables and not isinstance(tables.values["protocol"], dict):
        raise tables.error("protocol", "needs a design's name; write it under [design.NAME]")
    changes = {" ".join(name.split()): read_changes(tables.table(name)) for name in tables.values}
    for change in given:
        match change.path:
            case ("design", wanted, _, *_):
                name, change = find(wanted, changes) or wanted, change._replace(path=change.path[2:])
                changes[name] = [*_unhidden(changes.get(name, []), change), change]
            case ("design", *_):
                raise Table({}, "--set").error(change.key, "write design.NAME.KEY=VALUE")
            case _:
                changes = {name: _unhidden(own, change) for name, own in changes.items()}
    if len(changes) > MAX_DESIGNS:
        raise tables.error("", f"has {len(changes):,} entries; the limit is {MAX_DESIGNS}")
    return {name: _design(name, own, tables, catalog) for name, own in changes.items()}


def _unhidden(changes: list[Change], later: Change) -> list[Change]:
    return [change for change in changes if not later.hides(change.path)]


def _design(name: str, changes: list[Change], tables: Table, catalog: Catalog) -> Design:
    if not 0 < len(name) <= MAX_NAME_LENGTH or any(unicodedata.category(c) == "Cc" for c in name):
        cause = f"a design's name has 1 to {MAX_NAME_LENGTH} characters, and no control character"
        raise tables.error("", f"{cause}, unlike {name[:MAX_NAME_LENGTH]!r}")
    place = tables.source, (*tables.path, name)
    for change in changes:
        if change.path[0] in _OF_THE_CASE and change.path[0] != "protocols":
            cause = "is the same for every design; write it above the first [table], or in a [[case]]"
            raise Table({}, *place).error(change.path[0], cause)
    heads = {change.path[0]: change.value for change in changes}
    table = Table(heads, *place).only((*_DESCRIBING, *DESIGN_KEYS), _OUTERMOST)
    return Design(
        name,
        _match(table, "protocol", table.text("protocol"), catalog.points, catalog, "protocol"),
        table.text("about", "").strip(),
        {change.key: change.value for change in changes if change.path[0] in DESIGN_KEYS},
    )


def design_table(design: Design) -> dict[str, Any]:
    """The table that reads as this design."""
    about = {"about": design.about} if design.about else {}
    return {"protocol": design.protocol, **about, **design.keys}


def choose(table: Table, key: str, declared: Mapping[str, Design], catalog: Catalog) -> dict[str, Design]:
    """The designs that a list names, by name. A bare protocol is a design of its own name."""
    known = dict(declared)
    known |= {name: Design(name, name) for name in catalog.points if not find(name, declared)}
    texts = table.texts(key) if key in table else []
    what = "design or protocol" if declared else "protocol"
    names = (_match(table, key, name, known, catalog, what) for text in texts for name in _split(text, known))
    return {name: known[name] for name in names}


def _split(text: str, known: Collection[str]) -> list[str]:
    """The names between its commas. A comma inside a known name does not part it."""
    folded, most = set(map(fold, known)), max(name.count(",") for name in known) + 1
    parts, names = text.split(","), []
    while parts:
        count = next((n for n in range(most, 1, -1) if fold(",".join(parts[:n])) in folded), 1)
        names.append(",".join(parts[:count]))
        del parts[:count]
    return names


def _match(table: Table, key: str, name: str, known: Collection[str], catalog: Catalog, what: str) -> str:
    """A control is broken on purpose, so it is never offered in place of a misspelt name."""
    if (found := find(name, known)) is None:
        raise table.error(key, unknown(what, name, (each for each in known if each not in catalog.controls)))
    return found
