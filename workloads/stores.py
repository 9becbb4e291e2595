"""A workload's [store.NAME] tables, and their set-up scripts."""

import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

from coordinators.engines import engines_where, traits
from coordinators.model import Engine, Isolation
from workloads.dialects import DIALECTS
from workloads.errors import InputError
from workloads.files import Files
from workloads.latency import read_latency
from workloads.model import Api, OutsideStore, SetupStatement, StoreSpec
from workloads.outside import is_outside, read_outside
from workloads.programs import compile_lua
from workloads.reading import FLAG, Table, duration_text, plain, whole
from workloads.sql_compile import Scope
from workloads.sql_guard import Refusals, setup_statements
from workloads.sql_scan import SqlError

MAX_STORES = 16
MAX_STORE_NAME_LENGTH = 40
MAX_LINES_SHOWN = 10  # of one refusal that repeats

_PLAIN_DUMP = ". A dump must be plain text: pg_dump without --format, mysqldump with --hex-blob"
_KEYS = ("engine", "port", "setup", "setup_file", "more_setup", "api", "isolation", "remove")
_TO_MEND = (
    "  Fix: remove or correct each of these. A dump of one database has few of them:"
    " pg_dump without --create, mysqldump without --databases"
)


class Stores(NamedTuple):
    databases: dict[str, StoreSpec]
    removed: dict[str, StoreSpec]
    outside: dict[str, OutsideStore]


def read_stores(stores: Table, folder: Path, files: Files | None, *, has_steps: bool = True) -> Stores:
    """With no `files`, the scripts are left unread. One error names all that any script is refused for."""
    if not 0 < len(stores.values) <= MAX_STORES:
        raise stores.error("", f"needs 1 to {MAX_STORES} tables [store.NAME], not {len(stores.values):,}")
    specs, removed = dict[str, StoreSpec](), dict[str, StoreSpec]()
    outside: dict[str, OutsideStore] = {}
    refusals: list[str] = []
    for name in stores.values:
        if not re.fullmatch(rf"[\w-]{{1,{MAX_STORE_NAME_LENGTH}}}", name):
            raise stores.error(
                name, f"a store's name has 1 to {MAX_STORE_NAME_LENGTH} letters, digits, _ or -"
            )
        table = stores.table(name)
        ports = [each.port for each in specs.values()] + [each.port for each in outside.values()]
        if "engine" not in table:
            table.only(_KEYS)  # it may be misspelt
        written = table.choice("engine", engines_where(lambda has: bool(has.language) or has.outside))
        if is_outside(written, table, has_steps):
            outside[name] = read_outside(name, written, table, _port(table, ports))
            continue
        engine: Engine = table.only(_KEYS).choice("engine", get_args(Engine))
        api = _api(table, engine) if "api" in table else None
        if table.flag("remove"):
            removed[name] = StoreSpec(name, engine, (), api=api)
            stores.values[name] = {key: value for key, value in table.values.items() if "setup" not in key}
            continue
        from_file, setup = "setup_file" in table, tuple[SetupStatement, ...]()
        if files:
            script, place = _main_script(table, engine, folder, files)
            setup = _statements(script, engine, place, refusals)
            setup += _statements(
                _script(table, "more_setup", engine), engine, table.place("more_setup"), refusals
            )
            # The document must load again with no other file beside it.
            stores.values[name].pop("setup_file", None)
            stores.values[name].update(engine=engine, setup=script)
        if "port" in table and (engine not in DIALECTS or api):
            raise table.error("port", "an API store, or a workload's Redis store, cannot have a fixed port")
        isolation, port = _isolation(table, engine), _port(table, ports)
        specs[name] = StoreSpec(name, engine, setup, from_file, api, isolation, port)
    if refusals:
        in_sql = all(traits(spec.engine).language == "sql" for spec in specs.values())
        raise InputError("\n".join([*refusals, _TO_MEND] if in_sql else refusals))
    if outside and not specs:
        raise stores.error("", "needs a postgres or mysql store too, whose commits are the places to crash")
    return Stores(specs, removed, outside)


def _port(store: Table, taken: list[int]) -> int:
    if "port" not in store:
        return 0
    port = store.value("port", whole(1, 65_535))
    if port in taken:
        raise store.error("port", "another store has this port")
    return port


def _api(store: Table, engine: Engine) -> Api:
    if traits(engine).language != "sql":
        raise store.error("api", "an API store's steps are SQL, so its engine must be postgres or mysql")
    if not isinstance(store.values["api"], dict):
        raise store.wrong("api", 'a table, such as { latency = "80ms" }')
    table = store.table("api").only(("latency", "lost_replies", "idempotent", "errors"))
    return Api(
        read_latency(table, "latency"),
        table.number("lost_replies", 0, 1, 0),
        table.value("idempotent", FLAG, True),
        _errors(table) if "errors" in table else (),
    )


def _errors(api: Table) -> tuple[tuple[int, float], ...]:
    if not isinstance(api.values["errors"], dict):
        raise api.wrong("errors", "a table of shares by status, such as { 429 = 0.02, 500 = 0.01 }")
    table, shares = api.table("errors"), {}
    for status in table.values:
        if not re.fullmatch(r"429|5[0-9][0-9]", status):
            raise table.error(
                status, "must be the status 429, or one from 500 to 599; a step's SQL makes any refusal"
            )
        shares[int(status)] = table.number(status, 0, 1, 0)
    if (total := round(sum(shares.values()), 9)) > 1:
        raise api.error("errors", f"its shares of the calls add up to {total:g}, which is more than 1")
    return tuple(sorted(shares.items()))


def _isolation(store: Table, engine: Engine) -> Isolation:
    if "isolation" not in store:
        return Isolation.READ_COMMITTED
    if traits(engine).language == "lua":
        raise store.error("isolation", "Redis has no isolation levels: it runs one script at a time")
    # MySQL writes READ-COMMITTED, and drivers READ_COMMITTED.
    written = " ".join(re.split(r"[\s_-]+", store.text("isolation").strip()))
    return Isolation(store.match("isolation", written, list(Isolation), "isolation level"))


def api_keys(store: StoreSpec) -> dict[str, Any]:
    """The keys of its `api` table that are in force, dotted, with durations as text."""
    assert store.api
    p50, p99 = map(duration_text, (store.api.latency.p50_s, store.api.latency.p99_s))
    latency = {"latency": p50} if p50 == p99 else {"latency.p50": p50, "latency.p99": p99}
    errors = {f"errors.{status}": plain(share) for status, share in store.api.errors}
    return {
        **latency,
        **errors,
        "lost_replies": plain(store.api.lost_replies),
        "idempotent": store.api.idempotent,
    }


def _main_script(store: Table, engine: Engine, folder: Path, files: Files) -> tuple[str, str]:
    """Its text, and its place as errors name it."""
    if "setup_file" not in store:
        return _script(store, "setup", engine), store.place("setup")
    if "setup" in store:
        raise store.error("setup_file", "give setup or setup_file, not both")
    path = folder / store.text("setup_file").strip()
    try:
        return files.script(path), f"{store.place('setup_file')}: {path}"
    except InputError as error:
        hint = _PLAIN_DUMP if "UTF-8" in str(error) else ""
        raise store.error("setup_file", f"{error}{hint}") from None


def _script(store: Table, key: str, engine: Engine) -> str:
    parts = store.texts(key) if key in store else []
    if traits(engine).language == "lua" and len(parts) > 1:
        return "\n".join(f"do {part}\nend" for part in parts)
    return "\n;\n".join(parts)


def _statements(script: str, engine: Engine, place: str, refusals: list[str]) -> tuple[SetupStatement, ...]:
    try:
        if traits(engine).language == "lua":
            return (SetupStatement(compile_lua(script, Scope())[0].source, origin=place),)
        return setup_statements(script, DIALECTS[engine], place)
    except SqlError as error:
        found = error.lines if isinstance(error, Refusals) else {str(error): [error.line]}
        refusals += (
            f"{place}: line {first}: {cause}{_again(more)}" for cause, (first, *more) in found.items()
        )
        return ()


def _again(lines: list[int]) -> str:
    shown = ", ".join(f"line {line}" for line in lines[:MAX_LINES_SHOWN])
    more = f" and {len(lines) - MAX_LINES_SHOWN:,} more" if len(lines) > MAX_LINES_SHOWN else ""
    return f" (also at {shown}{more})" if lines else ""
