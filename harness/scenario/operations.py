"""A system's [[operation]] tables: the requests that an unchanged application is sent."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from workloads.reading import Table, json_value, shown, unknown
from workloads.routes import METHODS, VARIABLE

MAX_OPERATIONS = 100
MAX_GIVEN = 100

_OURS = ("unique", "base", "op_id", "params", "cookie")  # the variables that need no `as`
_ENVIRONMENT = re.compile(r"[A-Z_][A-Z0-9_]*")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Request:
    """An HTTP request, or a command. Any of its texts may hold `${...}`."""

    method: str = ""  # in capitals; empty for a command
    path: str = ""
    json: Any = None
    form: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    run: tuple[str, ...] = ()
    kept_as: str = ""  # the name under which later requests find its answer

    @property
    def texts(self) -> list[str]:
        return list(_texts([self.path, self.json, self.form, self.headers, self.run]))

    @property
    def variables(self) -> list[str]:
        """In a command, a name that is none of ours may be a shell's own."""
        return [name for text in self.texts for name in VARIABLE.findall(text)]


@dataclass(frozen=True)
class Operation:
    name: str
    request: Request
    given: tuple[Request, ...] = ()
    resend: bool = False

    @property
    def requests(self) -> tuple[Request, ...]:
        return *self.given, self.request


def is_environment(name: str) -> bool:
    """Whether `${name}` is an environment variable."""
    return bool(_ENVIRONMENT.fullmatch(name))


def read_command(table: Table, key: str, value: Any = None) -> tuple[str, ...]:
    """A command may hold a password, so no error quotes it. `value` is one of several under the key."""
    value = table.get(key) if value is None else value
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise table.error(key, f"cannot be split into words: {str(error).lower()}") from None
    if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
        raise table.error(key, "must be a command: a string, or a list of words in quotes")
    if any("\0" in word for word in words):
        raise table.error(key, "has a NUL character, which no command can")
    return tuple(words)


def read_texts(table: Table, key: str) -> dict[str, str]:
    """A table of names and values, as of `env`. A value may be secret, so no error quotes it."""
    values = table.table(key)
    for name, value in values.values.items():
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise values.error(name, "must be text in quotes, a number, true or false")
    return {name: as_text(value) for name, value in values.values.items()}


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def read_operations(system: Table, outermost: Collection[str]) -> tuple[Operation, ...]:
    operations = []
    for name, table in system.named_tables("operation", MAX_OPERATIONS).items():
        table.only(("name", "request", "given", "resend"), outermost)
        if "request" not in table:
            raise table.error("request", 'is missing; write it as request = { post = "/orders" }')
        requests, known = [], list(_OURS)
        for each in (*table.tables("given", MAX_GIVEN), table.table("request")):
            requests.append(request := _request(each, known))
            if request.kept_as:
                known.append(request.kept_as)
        operations.append(Operation(name, requests[-1], tuple(requests[:-1]), table.flag("resend")))
    return tuple(operations)


def _request(table: Table, known: list[str]) -> Request:
    table.only((*METHODS, "run", "json", "form", "headers", "as"))
    ways = [key for key in (*METHODS, "run") if key in table]
    if len(ways) != 1:
        raise table.error("", f"needs exactly one of {', '.join(METHODS)} and run")
    name = table.text("as", "")
    if "as" in table and (not name.isidentifier() or name in _OURS or is_environment(name)):
        raise table.wrong("as", f"one word that is not in capitals, and none of {', '.join(_OURS)}")
    if ways == ["run"]:
        if extra := [key for key in ("json", "form", "headers") if key in table]:
            raise table.error(extra[0], "belongs to an HTTP request, and not to a command")
        request = Request(run=read_command(table, "run"), kept_as=name)
    else:
        request = _http(table, ways[0], name)
    for variable in request.variables:
        root = variable.partition(".")[0]
        if root not in known and not is_environment(variable) and (not request.run or "." in variable):
            cause = unknown("variable", root, known)
            raise table.error("", f'${{{variable}}}: {cause}. An earlier request is named with as = "{root}"')
    return request


def _http(table: Table, method: str, name: str) -> Request:
    path = table.text(method).strip().removeprefix("${base}")
    if not path.startswith(("/", "${")) or path.startswith("//"):
        raise table.error(method, "must be a path that begins with /; indoubt chooses the address")
    if "json" in table and "form" in table:
        raise table.error("form", "give json or form, not both")
    headers = read_texts(table, "headers")
    for header, value in headers.items():
        if not _HEADER.fullmatch(header) or not value.isprintable():
            raise table.error("headers", f"{shown(header)} must have a plain name, and a value of one line")
    form = None
    if "form" in table:
        form = {key: json_value(table, "form", value) for key, value in table.table("form").values.items()}
        if nested := [key for key, value in form.items() if isinstance(value, dict)]:
            raise table.error("form", f"{shown(nested[0])} is a table; put a name with a dot in quotes")
    json = json_value(table, "json", table.values["json"]) if "json" in table else None
    return Request(method.upper(), path, json, form, headers, kept_as=name)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)


def operation_table(operation: Operation) -> dict[str, Any]:
    """As a file would write it."""
    return {
        "name": operation.name,
        "given": [_request_table(request) for request in operation.given],
        "request": _request_table(operation.request),
        "resend": operation.resend,
    }


def _request_table(request: Request) -> dict[str, Any]:
    table: dict[str, Any] = (
        {"run": list(request.run)} if request.run else {request.method.lower(): request.path}
    )
    more = {
        "json": request.json,
        "form": request.form,
        "headers": dict(request.headers) or None,
        "as": request.kept_as or None,
    }
    return table | {key: value for key, value in more.items() if value is not None}
