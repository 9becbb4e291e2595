"""A scenario's [system.NAME] tables, each a service of the user's: reading them, and writing them again."""

import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from harness.scenario.concealing import concealed, restored
from harness.scenario.model import PROCESS, Program, Service
from harness.scenario.secrets import command_label
from workloads.reading import Table, duration_text

MAX_SERVICES = 16
MAX_PROCESSES = 8

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_OUTERMOST = ("workload", "variant", "protocols", "repeat", "seed", "expect_violation", "about", "budget")


def variable(name: str) -> str:
    """A name, as part of an environment variable."""
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def read_command(table: Table, key: str) -> tuple[str, ...]:
    """A command may hold a password, so no error quotes it."""
    value = table.get(key)
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise table.error(key, f"cannot be split into words: {str(error).lower()}") from None
    if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
        raise table.error(key, "must be a command: a string, or a list of words in quotes")
    return tuple(words)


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
    table.only(("start", "about", "quiet", "start_timeout", "folder", "process", "ignore"), _OUTERMOST)
    further = table.table("process")
    _check_names(further, MAX_PROCESSES)
    programs = {
        PROCESS + name: _program(further.table(name).only(("start", "listens"), _OUTERMOST))
        for name in further.values
    }
    return Service(
        programs={**programs, "coordinator": _program(table)},
        folder=(folder / table.text("folder", ".")).resolve(),
        about=table.text("about", "").strip(),
        quiet_s=table.duration_s("quiet", Service.quiet_s),
        start_timeout_s=table.duration_s("start_timeout", Service.start_timeout_s),
        ignore=tuple(table.texts("ignore")) if "ignore" in table else (),
        origin=origin,
    )


def _program(table: Table) -> Program:
    words = read_command(table, "start")
    if any("\0" in word for word in words):
        raise table.error("start", "has a NUL character, which no command can")
    return Program(words, table.flag("listens"))


def service_keys(services: Mapping[str, Service]) -> dict[str, Any]:
    """What a report may say of each service, by dotted key. Of a command, that is its program's name."""
    keys: dict[str, Any] = {}
    for name, service in services.items():
        keys[f"system.{name}.quiet"] = duration_text(service.quiet_s)
        if service.ignore:
            keys[f"system.{name}.ignore"] = list(service.ignore)
        for target, program in service.programs.items():
            table = f"system.{name}"
            if target.startswith(PROCESS):
                table += f".process.{target.removeprefix(PROCESS)}"
            keys[f"{table}.start"] = command_label(program.words)
            if program.listens:
                keys[f"{table}.listens"] = True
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
    if service.ignore:
        table["ignore"] = list(service.ignore)
    for target, program in service.programs.items():
        if target.startswith(PROCESS):
            further = {"start": list(program.words), "listens": program.listens}
            table.setdefault("process", {})[target.removeprefix(PROCESS)] = further
        else:
            table["start"] = list(program.words)
    return concealed(table, service.folder, service.origin)
