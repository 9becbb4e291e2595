"""From a workload file to a `Workload`. docs/workloads.md describes the format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from workloads.files import MAX_FILE_BYTES, Files
from workloads.model import Invariant, Kind, StoreSpec, Workload
from workloads.params import read_params
from workloads.programs import Modules
from workloads.reading import Table, abouts, locate, shown
from workloads.steps import read_kind, read_query
from workloads.stores import read_stores
from workloads.variants import CHANGEABLE, apply_overrides, apply_variant

__all__ = ["MAX_FILE_BYTES", "built_in", "load_workload", "with_steps"]

MAX_TRANSACTIONS = 100
MAX_INVARIANTS = 100

_FOLDER = Path(__file__).parent
_INVARIANT_KINDS: tuple[Literal["constant_sum", "empty"], ...] = ("constant_sum", "empty")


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
    files = files or Files()
    path = locate(name_or_path, "workload", base=base, folder=_FOLDER)
    document = files.document(path)
    source = path.name if path.parent == _FOLDER else str(path)
    file = Table(document, source).only(("name", "about", "variant", "module", *CHANGEABLE))
    file.text("about", "")
    document["name"] = file.name("name", path.stem)
    variant = apply_variant(document, source, variant)
    apply_overrides(document, source, overrides)
    stores = read_stores(file.table("store"), path.parent, files if setup else None)
    params = read_params(file.table("params"))
    invariants = file.named_tables("invariant", MAX_INVARIANTS)
    modules = Modules(file.table("module"), path.parent)
    kinds = _kinds(file, stores, params, modules)
    if modules.sources:
        document["module"] = modules.sources
    return Workload(
        name=document["name"],
        source=source,
        stores=stores,
        kinds=kinds,
        params=params,
        invariants=tuple(_invariant(name, table, stores) for name, table in invariants.items()),
        document=document,
        variant=variant,
        control=variant is not None and document["variant"][variant]["control"],
    )


def with_steps(workload: Workload, document: dict[str, Any]) -> Workload:
    """The workload with the transactions of `document`, which is a changed copy of its own."""
    file = Table(document, workload.source)
    kinds = _kinds(file, workload.stores, workload.params, Modules(file.table("module"), Path()))
    return replace(workload, kinds=kinds, document=document)


def _kinds(
    file: Table, stores: Mapping[str, StoreSpec], params: Mapping[str, Any], modules: Modules
) -> tuple[Kind, ...]:
    if "step" in file and "transaction" in file:
        raise file.error("step", "beside [[transaction]], write each step as [[transaction.step]]")
    if "transaction" not in file:
        return (read_kind(file, 0, file.name("name"), stores, params, modules),)
    tables = file.named_tables("transaction", MAX_TRANSACTIONS)
    kinds = tuple(
        read_kind(table.only(("name", "weight", "bystander", "step")), index, name, stores, params, modules)
        for index, (name, table) in enumerate(tables.items())
    )
    for kind, table in zip(kinds, tables.values(), strict=True):
        if kind.bystander and (step := kind.transaction.steps[0]).api:
            cause = f"a bystander goes straight to a database, and {shown(step.store)} is an API store"
            raise table.error("bystander", cause)
    if not any(kind.weight > 0 and not kind.bystander for kind in kinds):
        raise file.error("transaction", "needs one that is no bystander and has a weight above zero")
    return kinds


def _invariant(name: str, table: Table, stores: Mapping[str, StoreSpec]) -> Invariant:
    table.only(("name", *_INVARIANT_KINDS))
    kinds = [kind for kind in _INVARIANT_KINDS if kind in table]
    if len(kinds) != 1:
        raise table.error("", "needs either constant_sum or empty")
    by_store = table.table(kinds[0])
    if not by_store.values:
        raise by_store.error("", "needs a query for at least one store")
    queries = {}
    for key in by_store.values:
        store = by_store.match(key, key, stores, "store")
        queries[store] = read_query(by_store, key, stores[store], "an invariant")
    return Invariant(name, kinds[0], queries)
