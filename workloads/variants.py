"""Changing a workload's document before it is compiled: by a variant, or by a scenario's overrides.

Both are tables of changes, in the shape of the file, with steps, transactions and invariants found by name.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from workloads.params import GENERATORS, OPTIONS
from workloads.reading import Table, find, fold_keys, split_key, unknown

CHANGEABLE = ("store", "params", "step", "transaction", "invariant")
DEFAULT = "default"  # the file as it stands, so that a sweep can set it beside the variants
MAX_CHANGES = 1000
_SIDES = ("before", "after")

Document = dict[str, Any]


def apply_variant(document: Document, source: str, wanted: str | None) -> str | None:
    """Change the document in place, leaving only this variant's description. Return its name."""
    variants = Table(document, source).table("variant")
    for name in variants.values:
        variants.table(name).only(("about", "control", *CHANGEABLE))
    document.pop("variant", None)
    if wanted is None:
        return None
    name = variants.match("", wanted, [*variants.values, DEFAULT], "variant")
    if name not in variants:
        return None
    changes = variants.table(name)
    _apply(document, changes, may_add=True)
    document["variant"] = {name: {"about": changes.text("about", ""), "control": changes.flag("control")}}
    return name


def apply_overrides(document: Document, source: str, overrides: Mapping[str, Any]) -> None:
    """Change the document in place, by dotted keys such as `params.target.skew`."""
    placing_first = sorted(overrides, key=lambda key: split_key(key)[-1] not in _SIDES)  # it may add the step
    for key in placing_first:
        value = overrides[key]
        for part in reversed(split_key(key)):
            value = {part: value}
        _apply(document, Table(fold_keys(value, source), source).only(CHANGEABLE), may_add=False)


def _apply(document: Document, changes: Table, *, may_add: bool) -> None:
    file = Table(document, changes.source)
    for section, change in (("store", _change_store), ("params", _change_param)):
        entries = document[section] = dict(file.table(section).values)
        for wanted in changes.table(section).values:
            name = find(wanted, entries)
            if name is None and not may_add:
                what = "store" if section == "store" else "parameter"
                raise changes.table(section).error(wanted, unknown(what, wanted, entries))
            entry = entries[name or wanted] = dict(file.table(section).table(name or wanted).values)
            if not may_add and section == "params":
                _check_item_names(entry, changes.table(section).table(wanted))
            change(entry, changes.table(section).table(wanted))
    for section in ("invariant", "transaction"):
        for name, table in _by_name(changes, section):
            _change_entry(file, document, section, name, table, may_add=may_add)
    if "step" in changes:
        file.tables("transaction", MAX_CHANGES)
        _change_steps([document, *document.get("transaction", [])], changes)


def _by_name(changes: Table, section: str) -> list[tuple[str, Table]]:
    """The changes to one kind of thing, written as [section.NAME] or as [[section]] with a name."""
    if isinstance(changes.values.get(section), list):
        return list(changes.named_tables(section, MAX_CHANGES).items())
    return [(name, changes.table(section).table(name)) for name in changes.table(section).values]


def _change_store(store: Document, changes: Table) -> None:
    """One that is removed stays in the document, marked, since a scenario may still name its server."""
    if "setup" in changes or "setup_file" in changes:
        store.pop("setup", None)
        store.pop("setup_file", None)
    if isinstance(changes.get("remove", False), bool):
        _update(store, changes.values)
    else:
        _change_keys(store, changes)


def _update(table: Document, changes: Mapping[str, Any]) -> None:
    """A change inside a table keeps the rest of it."""
    for written, value in changes.items():
        key = find(written, table) or written
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _update(table[key], value)
        else:
            table[key] = deepcopy(value)


def _check_item_names(param: Document, changes: Table) -> None:
    """A name that the list lacks would be drawn, and change nothing."""
    if isinstance(item := param.get("each"), dict):
        for name in changes.table("each").values:
            if name not in item:
                raise changes.table("each").error(name, unknown("name of an item", name, item))


def _change_param(param: Document, changes: Table) -> None:
    if any(name in changes and name not in param for name in GENERATORS):
        for name in GENERATORS:
            param.pop(name, None)
        for option, owner in OPTIONS.items():
            if owner not in changes:
                param.pop(option, None)
    item = param.get("each")
    param.update(changes.values)
    if "each" in changes and isinstance(item, dict):
        param["each"] = dict(item)
        for name in changes.table("each").values:
            param["each"][name] = dict(item[name]) if isinstance(item.get(name), dict) else {}
            _change_param(param["each"][name], changes.table("each").table(name))
        if "count" not in changes and any(
            "column" in each for each in param["each"].values() if isinstance(each, dict)
        ):
            param.pop("count", None)


def _change_entry(
    file: Table, document: Document, section: str, wanted: str, changes: Table, *, may_add: bool
) -> None:
    """Change, add or remove one transaction or invariant."""
    names = list(file.named_tables(section, MAX_CHANGES))
    if name := find(wanted, names):
        entry = document[section][names.index(name)]
        if section == "transaction" and "step" in changes:
            _change_steps([entry], changes)
        if changes.get("remove", False) is True:
            del document[section][names.index(name)]
        else:
            _change_keys(entry, changes, skip=("step",))
    elif may_add and any(key in changes for key in ("step", "constant_sum", "empty", "each")):
        added = {"name": wanted, **changes.values}
        if "step" in changes:
            added["step"] = [{"name": name, **step.values} for name, step in _by_name(changes, "step")]
        if section == "transaction" and "step" in document:  # top-level steps are short for one transaction
            document[section] = [{"name": document["name"], "step": document.pop("step")}]
        document.setdefault(section, []).append(added)
    else:
        raise changes.error("", unknown(section, wanted, names))


def _change_steps(transactions: list[Document], changes: Table) -> None:
    """Make each change in every one of these transactions that has the step, or else its neighbour."""
    for wanted, change in _by_name(changes, "step"):
        having = [each for each in transactions if _place(each, wanted, change) is not None]
        for transaction in having:
            steps, place = transaction["step"], _place(transaction, wanted, change)
            if change.get("remove", False) is True:
                del steps[place]
            else:
                _change_keys(steps[place], change, skip=_SIDES)
        if any(side in change for side in _SIDES):
            is_whole = "store" in change and "do" in change
            _put_step(transactions if is_whole or not having else having, wanted, change)
        elif not having:
            hint = " (a new step needs before or after)" if "store" in change else ""
            raise change.error("", unknown("step", wanted, _step_names(transactions, change)) + hint)


def _put_step(transactions: list[Document], name: str, change: Table) -> None:
    """Move the step beside its neighbour, or add it there."""
    side, *other = (side for side in _SIDES if side in change)
    if other:
        raise change.error("", "give before or after, not both")
    neighbour = change.text(side)
    if find(neighbour, [name]):
        raise change.error(side, "names this step itself")
    having = [each for each in transactions if _place(each, neighbour, change) is not None]
    if not having:
        raise change.error(side, unknown("step", neighbour, _step_names(transactions, change)))
    for transaction in having:
        if (place := _place(transaction, name, change)) is not None:
            step = transaction["step"].pop(place)
        else:
            step = {"name": name, **{key: deepcopy(v) for key, v in change.values.items() if key != side}}
        place = _place(transaction, neighbour, change)
        assert place is not None
        transaction["step"].insert(place + 1 if side == "after" else place, step)


def _step_names(transactions: list[Document], change: Table) -> list[str]:
    tables = (Table(transaction, change.source) for transaction in transactions)
    return [name for table in tables for name in table.named_tables("step", MAX_CHANGES)]


def _place(transaction: Document, step: str, change: Table) -> int | None:
    names = _step_names([transaction], change)
    return names.index(name) if (name := find(step, names)) else None


def _change_keys(entry: Document, changes: Table, skip: tuple[str, ...] = ()) -> None:
    """Remove the keys that `remove` lists, which may be dotted, and then make the other changes."""
    for key in changes.texts("remove") if changes.get("remove", False) else ():
        *outer, last = split_key(key)
        table = entry
        for part in outer:
            if not isinstance(table := table[changes.match("remove", part, table, "key")], dict):
                raise changes.error("remove", f"{part} has no keys of its own")
        del table[changes.match("remove", last, table, "key")]
    _update(entry, {k: v for k, v in changes.values.items() if k not in ("name", "remove", *skip)})
