"""A scenario's [system.NAME] tables, each a service of the user's: reading them, and writing them again."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from harness.scenario.concealing import concealed, restored
from harness.scenario.model import PROCESS, Program, Service
from harness.scenario.operations import operation_table, read_command, read_operations, read_texts
from harness.scenario.secrets import command_label, digest, may_hold_secret
from workloads.reading import Table, duration_text, shown, whole

MAX_SERVICES = 16
MAX_PROCESSES = 8
MAX_PREPARE = 100
HEALTH = "/health"  # of a service that serves POST /operations

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_KEYS = (
    *("start", "process", "prepare", "env", "port", "ready", "folder", "about"),
    *("operation", "ignore", "accept", "quiet", "start_timeout"),
)
_OUTERMOST = ("workload", "variant", "protocols", "repeat", "seed", "expect_violation", "about", "budget")


def variable(name: str) -> str:
    """A name, as part of an environment variable."""
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def read_services(tables: Table, folder: Path, taken: Collection[str]) -> dict[str, Service]:
    if "start" in tables and not isinstance(tables.values["start"], dict):
        raise tables.error("start", "needs a system's name; write it under [system.NAME]")
    _check_names(tables, MAX_SERVICES)
    for name in tables.values:
        if name in taken:
            raise tables.error(name, "a built-in protocol has this name")
    return {name: _service(tables.table(name), folder) for name in tables.values}


def _check_names(tables: Table, limit: int) -> None:
    if len(tables.values) > limit:
        raise tables.error("", f"has {len(tables.values):,} entries; the limit is {limit}")
    for name in tables.values:
        if not _NAME.fullmatch(name):
            cause = "has at most 40 ASCII letters, digits, _ or -, and starts with a letter"
            raise tables.error(name, f"a name {cause}")


def _service(table: Table, folder: Path) -> Service:
    table, origin = restored(table)
    table.only(_KEYS, _OUTERMOST)
    further = table.table("process")
    _check_names(further, MAX_PROCESSES)
    programs = {}
    for name in further.values:
        process = further.table(name).only(("start", "listens"), _OUTERMOST)
        programs[PROCESS + name] = Program(read_command(process, "start"), process.flag("listens"))
    operations = read_operations(table, _OUTERMOST)
    requests = [request for operation in operations for request in operation.requests]
    serves = not requests or any(not each.run or "base" in each.variables for each in requests)
    if serves or "start" in table:
        ready = _ready(table) if "ready" in table else "" if operations else HEALTH
        programs["coordinator"] = Program(read_command(table, "start"), serves or "port" in table, ready)
    return Service(
        programs=programs,
        folder=(folder / table.text("folder", ".")).resolve(),
        about=table.text("about", "").strip(),
        quiet_s=table.duration_s("quiet", Service.quiet_s),
        start_timeout_s=table.duration_s("start_timeout", Service.start_timeout_s),
        port=table.value("port", whole(1, 65_535)) if "port" in table else 0,
        env=_env(table),
        prepare=_prepare(table),
        operations=operations,
        accept=tuple((folder / name).absolute() for name in _names(table, "accept")),
        ignore=_names(table, "ignore"),
        origin=origin,
    )


def _ready(table: Table) -> str:
    path = table.text("ready").strip()
    if not path.startswith("/") or not path.isprintable():
        raise table.wrong("ready", 'a path that begins with /, such as "/health"')
    return path


def _env(table: Table) -> dict[str, str]:
    env = read_texts(table, "env")
    for name in env:
        if not name or "=" in name or not name.isprintable():
            raise table.error("env", f"{shown(name)} cannot be the name of a variable")
        if name.startswith("INDOUBT_"):
            raise table.table("env").error(name, "indoubt sets the variables that begin with INDOUBT_")
    return env


def _prepare(table: Table) -> tuple[tuple[str, ...], ...]:
    """A list of commands, for which one string may stand."""
    value = table.get("prepare", [])
    commands = value if isinstance(value, list) else [value]
    if len(commands) > MAX_PREPARE:
        raise table.error("prepare", f"has {len(commands):,} commands; the limit is {MAX_PREPARE}")
    if len(commands) > 1 and any(isinstance(each, str) and " " not in each.strip() for each in commands):
        cause = 'is a list of commands, so give each its own brackets: [["python", "manage.py", "migrate"]]'
        raise table.error("prepare", cause)
    return tuple(read_command(table, "prepare", each) for each in commands)


def _names(table: Table, key: str) -> tuple[str, ...]:
    names = [name.strip() for name in table.texts(key)] if key in table else []
    if not all(name and name.isprintable() for name in names):
        raise table.wrong(key, "a list of names, each on one line")
    return tuple(dict.fromkeys(names))


def service_keys(services: Mapping[str, Service]) -> dict[str, Any]:
    """What a report may say of each service, by dotted key. Of a command, that is its program's name."""
    keys: dict[str, Any] = {}
    for name, service in services.items():
        own: dict[str, Any] = {"quiet": duration_text(service.quiet_s)}
        for target, program in service.programs.items():
            table = f"process.{target.removeprefix(PROCESS)}." if target.startswith(PROCESS) else ""
            own[f"{table}start"] = command_label(program.words)
            if table and program.listens:
                own[f"{table}listens"] = True
        own["prepare"] = [command_label(words) for words in service.prepare]
        own["ignore"], own["accept"] = list(service.ignore), [path.name for path in service.accept]
        for key, value in service.env.items():
            own[f"env.{key}"] = f"#{digest([value])}" if may_hold_secret(value, service.folder) else value
        keys |= {f"system.{name}.{key}": value for key, value in own.items() if value != []}
    return keys


def service_tables(services: Mapping[str, Service]) -> dict[str, Any]:
    """The `system` key of a saved scenario, which runs from any folder of this machine."""
    return {"system": {name: _table(service) for name, service in services.items()}} if services else {}


def _table(service: Service) -> dict[str, Any]:
    table: dict[str, Any] = {
        "about": service.about,
        "folder": str(service.folder),
        "quiet": duration_text(service.quiet_s),
        "start_timeout": duration_text(service.start_timeout_s),
    }
    more = {
        "port": service.port,
        "env": dict(service.env),
        "prepare": [list(words) for words in service.prepare],
        "ignore": list(service.ignore),
        "accept": [str(path) for path in service.accept],
        "operation": [operation_table(operation) for operation in service.operations],
    }
    for target, program in service.programs.items():
        if target.startswith(PROCESS):
            further = {"start": list(program.words), "listens": program.listens}
            table.setdefault("process", {})[target.removeprefix(PROCESS)] = further
        else:
            more |= {"start": list(program.words), "ready": program.ready}
    table |= {key: value for key, value in more.items() if value}
    return concealed(table, service.folder, service.origin)
