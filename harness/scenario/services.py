"""A scenario's [system.NAME] tables, each a service of the user's: reading them, and writing them again."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.scenario.model import PROCESS, Program, Service
from workloads.reading import Table, duration_text

MAX_SERVICES = 16
MAX_PROCESSES = 8
HIDDEN = "[hidden]"

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_SECRET = r"(?:password|passwd|pwd|secret|token|(?<![a-z])pass(?![a-z]))"
# Each has what comes before a password, and then the password.
_IN_TEXT = re.compile(
    rf"""(://[^/:@\s]*:)([^\s/]+)(?=@)|(\w:)([^\s:]+)(?=@tcp\()|({_SECRET}\w*["']?[=:] ?["']?)([^\s&;"']+)""",
    re.IGNORECASE,
)
_WHOLE_WORD = re.compile(rf"^([\w.-]*{_SECRET}\w*=)(.+)", re.IGNORECASE | re.DOTALL)
_OPTION = re.compile(rf"-[\w.-]*{_SECRET}", re.IGNORECASE)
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
    )


def _program(table: Table) -> Program:
    words = read_command(table, "start")
    if any(HIDDEN in word for word in words):
        raise table.error("start", f"a password was left out when this was saved; put it back at {HIDDEN}")
    if any("\0" in word for word in words):
        raise table.error("start", "has a NUL character, which no command can")
    return Program(words, table.flag("listens"))


def without_passwords(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command as it may be saved, and what was left out of it."""
    shown, hidden = [], []

    for before, word in zip(("", *words), words, strict=False):
        pattern = _WHOLE_WORD if _WHOLE_WORD.match(word) else _IN_TEXT
        if _OPTION.fullmatch(before):
            pattern = re.compile("()(.+)", re.DOTALL)
        hidden += [found[found.lastindex or 0] for found in pattern.finditer(word)]
        shown.append(pattern.sub(_hide, word))
    return shown, hidden


def scrubbed(text: str, secrets: Sequence[str]) -> str:
    """A service's own words, without these and without anything else that looks like a password."""
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _IN_TEXT.sub(_hide, text)


def _hide(found: re.Match[str]) -> str:
    return found[0].removesuffix(found[found.lastindex or 0]) + HIDDEN


def service_keys(services: Mapping[str, Service], *, placed: bool) -> dict[str, Any]:
    """Dotted. With `placed` they run from any folder of this machine."""
    keys: dict[str, Any] = {}
    for name, service in services.items():
        own: dict[str, Any] = {"quiet": duration_text(service.quiet_s)}
        if service.ignore:
            own["ignore"] = list(service.ignore)
        for target, program in service.programs.items():
            table = f"process.{target.removeprefix(PROCESS)}." * target.startswith(PROCESS)
            own[f"{table}start"] = without_passwords(program.words)[0]
            own |= {f"{table}listens": True} if program.listens else {}
        if placed:
            own["start_timeout"] = duration_text(service.start_timeout_s)
            own |= {"about": service.about, "folder": str(service.folder)}
        keys |= {f"system.{name}.{key}": value for key, value in own.items()}
    return keys
