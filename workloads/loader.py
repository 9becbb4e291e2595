"""From a workload file to a `Workload`. docs/workloads.md describes the format."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from coordinators.model import Engine
from workloads.dialects import DIALECTS
from workloads.errors import InputError
from workloads.model import Invariant, Kind, SetupStatement, StoreSpec, Workload
from workloads.params import read_params
from workloads.programs import Modules, compile_lua
from workloads.reading import MEGABYTE, Table, abouts, locate, read_text, read_toml
from workloads.sql_compile import Scope, compile_query
from workloads.sql_guard import setup_statements
from workloads.sql_scan import SqlError
from workloads.steps import read_kind
from workloads.variants import CHANGEABLE, apply_overrides, apply_variant

MAX_FILE_BYTES = 100 * MEGABYTE
MAX_STORES = 16
MAX_STORE_NAME_LENGTH = 40
MAX_TRANSACTIONS = 100
MAX_INVARIANTS = 100

_FOLDER = Path(__file__).parent
_PLAIN_DUMP = ". A dump must be plain text: pg_dump without --format, mysqldump with --hex-blob"
_INVARIANT_KINDS: tuple[Literal["constant_sum", "empty"], ...] = ("constant_sum", "empty")


def built_in() -> dict[str, str]:
    """Each built-in workload's name, with what it is about."""
    return abouts(_FOLDER)


def load_workload(
    name_or_path: str, *, base: Path, variant: str | None = None, overrides: Mapping[str, Any] = {}
) -> Workload:
    """Load a built-in workload, or a file at a path from `base`. Overrides apply after the variant."""
    path = locate(name_or_path, "workload", base=base, folder=_FOLDER)
    document = read_toml(path, MAX_FILE_BYTES)
    source = path.name if path.parent == _FOLDER else str(path)
    file = Table(document, source).only(("name", "about", "variant", "module", *CHANGEABLE))
    file.text("about", "")
    document["name"] = file.name("name", path.stem)
    variant = apply_variant(document, source, variant)
    apply_overrides(document, source, overrides)
    stores = _stores(file.table("store"), path.parent)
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


def _stores(stores: Table, folder: Path) -> dict[str, StoreSpec]:
    if not 0 < len(stores.values) <= MAX_STORES:
        raise stores.error("", f"needs 1 to {MAX_STORES} tables [store.NAME], not {len(stores.values):,}")
    specs = {}
    for name in stores.values:
        if not re.fullmatch(rf"[\w-]{{1,{MAX_STORE_NAME_LENGTH}}}", name):
            raise stores.error(
                name, f"a store's name has 1 to {MAX_STORE_NAME_LENGTH} letters, digits, _ or -"
            )
        table = stores.table(name).only(("engine", "setup", "setup_file", "more_setup"))
        engine: Engine = table.choice("engine", get_args(Engine))
        script, setup = _setup(table, folder)
        # The document must load again from a run folder, with no other file beside it.
        resolved = stores.values[name]
        resolved.pop("setup_file", None)
        resolved.update(engine=engine, setup=script)
        specs[name] = StoreSpec(name, engine, setup)
    return specs


def _setup(store: Table, folder: Path) -> tuple[str, tuple[SetupStatement, ...]]:
    """The main script's text, and the statements of both scripts."""
    if "setup" in store and "setup_file" in store:
        raise store.error("setup_file", "give setup or setup_file, not both")
    if "setup_file" in store:
        path = folder / store.text("setup_file").strip()
        place = f"{store.place('setup_file')}: {path}"
        try:
            script = read_text(path, MAX_FILE_BYTES)
        except InputError as error:
            hint = _PLAIN_DUMP if "UTF-8" in str(error) else ""
            raise store.error("setup_file", f"{error}{hint}") from None
    else:
        place, script = store.place("setup"), _script(store, "setup")
    script = sys.intern(script)  # one copy of a large dump, however many settings a sweep has
    more = _statements(store, _script(store, "more_setup"), store.place("more_setup"))
    return script, _statements(store, script, place) + more


def _script(store: Table, key: str) -> str:
    parts = store.texts(key) if key in store else []
    if store.choice("engine", get_args(Engine)) == "redis" and parts[1:]:
        return "\n".join(f"do {part}\nend" for part in parts)
    return "\n;\n".join(parts)


def _statements(store: Table, script: str, place: str) -> tuple[SetupStatement, ...]:
    engine = store.choice("engine", get_args(Engine))
    try:
        if engine == "redis":
            return (SetupStatement(compile_lua(script, Scope())[0].source),)
        return setup_statements(script, DIALECTS[engine])
    except SqlError as error:
        raise InputError(f"{place}: line {error.line}: {error}") from None


def _kinds(
    file: Table, stores: Mapping[str, StoreSpec], params: Mapping[str, Any], modules: Modules
) -> tuple[Kind, ...]:
    if "step" in file and "transaction" in file:
        raise file.error("step", "beside [[transaction]], write each step as [[transaction.step]]")
    if "transaction" not in file:
        return (read_kind(file, 0, file.name("name"), stores, params, modules),)
    kinds = tuple(
        read_kind(table.only(("name", "weight", "bystander", "step")), index, name, stores, params, modules)
        for index, (name, table) in enumerate(file.named_tables("transaction", MAX_TRANSACTIONS).items())
    )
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
        try:
            if stores[store].engine == "redis":
                queries[store] = compile_lua(by_store.text(key), Scope(), only_read=True)[0].source
            else:
                queries[store] = compile_query(by_store.text(key), DIALECTS[stores[store].engine])
        except SqlError as error:
            raise by_store.error(key, str(error)) from None
    return Invariant(name, kinds[0], queries)
