"""From a workload file to a `Workload`. docs/workloads.md describes the format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from workloads.branches import read_branches, with_reachable_branches
from workloads.conditions import When
from workloads.errors import one_error
from workloads.files import Files
from workloads.model import Invariant, Kind, OutsideStore, StoreSpec, Workload
from workloads.outside import refuse_outside
from workloads.params import read_params
from workloads.programs import Modules
from workloads.reading import Table, abouts, locate, shown
from workloads.steps import MAX_STEPS, read_kind, read_query
from workloads.stores import read_stores
from workloads.variants import CHANGEABLE, apply_overrides, apply_variant

MAX_TRANSACTIONS = 100
MAX_INVARIANTS = 100

_FOLDER = Path(__file__).parent
_INVARIANT_KINDS: tuple[Literal["constant_sum", "empty", "each"], ...] = ("constant_sum", "empty", "each")


def built_in() -> dict[str, str]:
    """Each built-in workload's name, with what it is about."""
    return abouts(_FOLDER)


def load_workload(
    name_or_path: str,
    *,
    base: Path,
    variant: str | None = None,
    overrides: Mapping[str, Any] = {},
    files: Files | None = None,
    setup: bool = True,
) -> Workload:
    """Load a built-in workload, or a file at a path from `base`. Overrides apply after the variant.

    Without `setup`, no set-up script is read: the workload only describes databases that exist.
    """
    with one_error():
        path = locate(name_or_path, "workload", base=base, folder=_FOLDER)
        return _load(path, variant, overrides, files or Files(), setup)


def _load(
    path: Path, variant: str | None, overrides: Mapping[str, Any], files: Files, setup: bool
) -> Workload:
    document = files.document(path)
    source = path.name if path.parent == _FOLDER else str(path)
    file = Table(document, source).only(("name", "about", "variant", "module", *CHANGEABLE))
    file.text("about", "")
    document["name"] = file.name("name", path.stem)
    variant = apply_variant(document, source, variant)
    apply_overrides(document, source, overrides)
    stores, removed_stores, outside = read_stores(file.table("store"), path.parent, files if setup else None)
    params = read_params(file.table("params"))
    invariants = file.named_tables("invariant", MAX_INVARIANTS)
    if outside:
        _check_inside(file, invariants.values(), outside)
    modules = Modules(file.table("module"), path.parent)
    kinds, bad_branches = _kinds(file, stores, params, modules)
    if modules.sources:
        document["module"] = modules.sources
    workload = Workload(
        name=document["name"],
        source=source,
        stores=stores,
        kinds=kinds,
        params=params,
        invariants=tuple(_invariant(name, table, stores) for name, table in invariants.items()),
        document=document,
        variant=variant,
        control=variant is not None and document["variant"][variant]["control"],
        path=path,
        overrides=overrides,
        removed_stores=removed_stores,
        bad_branches=bad_branches,
        outside=outside,
    )
    return with_reachable_branches(workload)


def _check_inside(file: Table, invariants: Iterable[Table], outside: Mapping[str, OutsideStore]) -> None:
    """No step or invariant may name an outside store."""
    for owner in (file, *file.named_tables("transaction", MAX_TRANSACTIONS).values()):
        for step in owner.named_tables("step", MAX_STEPS).values():
            refuse_outside(step, "store", step.text("store", ""), outside)
    for invariant, key in product(invariants, (*_INVARIANT_KINDS, "is_in")):
        for name in invariant.table(key).values:
            refuse_outside(invariant.table(key), name, name, outside)


def with_steps(workload: Workload, document: dict[str, Any]) -> Workload:
    """The workload with the transactions of `document`, which is a changed copy of its own.

    A branch that the change leaves unfit to compile is left out.
    """
    file = Table(document, workload.source)
    kinds, _ = _kinds(file, workload.stores, workload.params, Modules(file.table("module"), Path()))
    return with_reachable_branches(replace(workload, kinds=kinds, bad_branches={}, document=document))


def _kinds(
    file: Table, stores: Mapping[str, StoreSpec], params: Mapping[str, Any], modules: Modules
) -> tuple[tuple[Kind, ...], dict[When, str]]:
    """The kinds, and the error of each branch that cannot be compiled."""
    if "step" in file and "transaction" in file:
        raise file.error("step", "beside [[transaction]], write each step as [[transaction.step]]")

    def compile_kind(table: Table, index: int) -> Kind:
        kind = read_kind(table, index, table.name("name"), stores, params, modules)
        if kind.bystander and (step := kind.transaction.steps[0]).api:
            cause = f"a bystander goes straight to a database, and {shown(step.store)} is an API store"
            raise table.error("bystander", cause)
        return kind

    tables = [file]
    if "transaction" in file:
        named = file.named_tables("transaction", MAX_TRANSACTIONS)
        tables = [table.only(("name", "weight", "bystander", "when", "step")) for table in named.values()]
    kinds, bad_branches = list[Kind](), dict[When, str]()
    for table in tables:
        more, errors = read_branches(table, params, compile_kind, len(kinds))
        kinds += more
        bad_branches |= errors
    if not any(kind.weight > 0 and not kind.bystander for kind in kinds):
        raise file.error("transaction", "needs one that is no bystander and has a weight above zero")
    return tuple(kinds), bad_branches


def _invariant(name: str, table: Table, stores: Mapping[str, StoreSpec]) -> Invariant:
    table.only(("name", *_INVARIANT_KINDS, "is_in"))
    kinds = [kind for kind in _INVARIANT_KINDS if kind in table]
    if "is_in" in table and "each" not in table:
        raise table.error("is_in", "goes only with each, the queries whose rows must be among these")
    if len(kinds) != 1:
        raise table.error("", "needs one of constant_sum, empty, and each with is_in")
    is_in = _queries(table, "is_in", stores) if kinds == ["each"] else {}
    return Invariant(name, kinds[0], _queries(table, kinds[0], stores), is_in)


def _queries(invariant: Table, key: str, stores: Mapping[str, StoreSpec]) -> dict[str, str]:
    if not isinstance(invariant.get(key), dict) or not invariant.values[key]:
        raise invariant.error(key, f"needs a query for at least one store, as in {key}.STORE = ...")
    by_store, queries = invariant.table(key), {}
    for written in by_store.values:
        store = by_store.match(written, written, stores, "store")
        queries[store] = read_query(by_store, written, stores[store], "an invariant")
    return queries
