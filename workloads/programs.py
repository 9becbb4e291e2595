"""Compiling a step on Redis: a Lua script, or a function of a Python module. Neither is run here."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path

from coordinators.model import Program
from coordinators.stores.redis.commands import COMMANDS
from workloads.errors import InputError
from workloads.reading import MEGABYTE, Table, read_text, unknown
from workloads.sql_compile import Scope
from workloads.sql_scan import SqlError

FUNCTION = re.compile(r"\s*([\w-]+?)(?:\.py)?:(\w+)\s*")

_LUA_TOKEN = re.compile(
    r"""(?P<comment>--\[(?P<c>=*)\[.*?(?:\](?P=c)\]|\Z)|--[^\n]*)
    | \[(?P<s>=*)\[.*?(?:\](?P=s)\]|\Z) | "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'?
    | \w+ | [=~<>]= | \.\. | \S""",
    re.VERBOSE | re.DOTALL,
)


def compile_lua(script: str, scope: Scope, *, only_read: bool = False) -> tuple[Program, Scope]:
    """The script, and the scope that it leaves. The server checks its syntax, and what is computed."""
    found = [token for token in _LUA_TOKEN.finditer(script) if not token["comment"]]
    words = [*(token[0] for token in found), "", "", "", "", ""]
    used: set[str] = set()
    writes = False

    def error(cause: str) -> SqlError:
        return SqlError(cause, script.count("\n", 0, found[n].start()) + 1)

    for n in range(len(found)):
        match words[n - 1], *words[n : n + 6]:
            case (".", *_):
                pass
            case (_, "KEYS" | "ARGV", *_):
                raise error(f"there is no {words[n]}: name keys in the script, and read params.NAME")
            case (_, "params", ".", name, *_):
                if name not in scope.names and not scope.anything:
                    raise error(unknown("parameter", name, sorted(scope.names)))
                used.add(name)
            case (_, "params", *_):
                used |= scope.names
            case (_, "redis", ".", "call" | "pcall", "(", quoted, "," | ")") if quoted.startswith(("'", '"')):
                if (command := quoted[1:-1].upper()) not in COMMANDS:
                    raise error(f"{command} is not among the commands that a workload may use")
                if only_read and COMMANDS[command].effect != "reads":
                    raise error(f"must only read, but uses {command}")
                writes |= COMMANDS[command].effect != "reads"
            case (_, "redis", *_):
                writes = True
    return Program(script, names=tuple(sorted(used)), writes=writes), scope | _returned(words)


def _returned(words: list[str]) -> Scope:
    """Every name that the script assigns: those that it returns are among them."""
    if "return" not in words:
        return Scope()
    assigned = [words[n - 1] for n, word in enumerate(words) if word == "="]
    return Scope(frozenset(name.lower() for name in assigned), anything="]" in assigned)


class Modules:
    """The Python modules that steps name. Each one's text joins the document, so that a saved run replays."""

    def __init__(self, table: Table, folder: Path) -> None:
        self.sources: dict[str, str] = {name: _migrated(table.text(name)) for name in table.values}
        self._folder = folder

    def compile(self, module: str, name: str, scope: Scope) -> tuple[Program, Scope]:
        if module not in self.sources:
            try:
                self.sources[module] = read_text(self._folder / f"{module}.py", MEGABYTE)
            except InputError as error:
                raise SqlError(str(error)) from None
        functions = _functions(module, self.sources[module])
        if name not in functions:
            raise SqlError(f"{module}.py: {unknown('function', name, functions)}")
        if not isinstance(functions[name], ast.AsyncFunctionDef):
            raise SqlError(f"{module}.py: {name} must be written as async def {name}(redis, params)")
        program = Program(self.sources[module], f"{module}:{name}", tuple(sorted(scope.names)))
        return program, scope | Scope(anything=True)


def _migrated(source: str) -> str:
    """Run folders of format 1 hold a copy of points_steps.py that imports a private name, for its types."""
    return source.replace("from coordinators.stores.redis_functions import Session", "Session = object")


def _functions(module: str, source: str) -> Mapping[str, ast.stmt]:
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise SqlError(f"{module}.py is not valid Python: {error}".replace("<unknown>, ", "")) from None
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
