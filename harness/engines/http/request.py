"""What a call asks for, and how much of that may be saved."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from harness.analysis.crashes.rows import INSIDE
from harness.runfolder.rows import KEY, Values
from harness.scenario.secrets import HIDDEN, SHORTEST_KNOWN, scrubbed

MAX_CELLS = 200  # of one call; the rest are kept as a digest
MAX_DEPTH = 20
SECTIONS = (KEY, "path", "query", "body", "rest", "answer")  # with which the columns of a call begin

_SECRET_NAME = re.compile(
    r"secret|passw|token|auth(?!or$|or[^i])|credential|signature|assertion|cookie|cv[cv]|card.{0,2}number"
    r"|(api|access|private|subscription).?key|(?<![a-z_-])(key|sig)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    body: Any = None
    key: str | None = None  # its Idempotency-Key
    credentials: tuple[str, ...] = field(default=(), repr=False)  # in its headers

    @property
    def fingerprint(self) -> str:
        """The same for a repeat, in whatever order it gives its parameters."""
        return _digest(json.dumps([self.method, self.path, self.query, self.body], sort_keys=True).encode())

    def row(self, parts: dict[str, str]) -> Values:
        """Its values, without those that it shows or names to be secret. `parts` are of its path."""
        sections = {"path": parts, "query": self.query, "body": self.body}
        found = [cell for name, value in sections.items() if value for cell in cells(name, value)]
        row: Values = {}
        for column, text in found[:MAX_CELLS]:
            is_secret = text and _SECRET_NAME.search(column)
            row[self.hidden(column)] = HIDDEN if is_secret else text and self.hidden(text)
        if len(found) > MAX_CELLS:
            row["rest"] = _digest(json.dumps(found[MAX_CELLS:]).encode())
        return row

    def hidden(self, text: str) -> str:
        """The text without its credentials, and without the half characters that JSON can spell."""
        return scrubbed(text, self.credentials).encode(errors="backslashreplace").decode()


async def read_request(request: web.Request) -> Request:
    secrets = (value for name, value in request.headers.items() if _SECRET_NAME.search(name))
    credentials = {each for value in secrets for each in _credentials(value) if len(each) >= SHORTEST_KNOWN}
    return Request(
        "GET" if request.method == "HEAD" else request.method,
        unquote(request.rel_url.raw_path.replace("%2F", "%252F").replace("%2f", "%252f")),
        _grouped(request.query.items()),
        await _body(request),
        request.headers.get("Idempotency-Key") or None,
        tuple(sorted(credentials, key=len, reverse=True)),
    )


def cells(name: str, value: Any, depth: int = MAX_DEPTH) -> Iterator[tuple[str, str | None]]:
    """Each plain value within this one, as a column and its text."""
    if not isinstance(value, dict | list) or not value:
        yield name, value if value is None or isinstance(value, str) else json.dumps(value)
    elif not depth:
        yield name, _digest(json.dumps(value).encode())
    else:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from cells(f"{name}{INSIDE}{key}", inner, depth - 1)


async def _body(request: web.Request) -> Any:
    """JSON may come under any content type. Of what is no JSON and no form, no name says what is secret."""
    data = b"" if request.content_type == "multipart/form-data" else await request.read()
    with suppress(ValueError, RecursionError):
        return json.loads(data, parse_float=str)
    with suppress(ValueError, LookupError):
        if form := await request.post():
            return _grouped((name, _field(value)) for name, value in form.items())
    return _digest(data) if data else None


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that comes several times has a list."""
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}


def _field(value: str | bytes | bytearray | web.FileField) -> str:
    if isinstance(value, web.FileField):
        with value.file:
            return _digest(value.file.read())
    return value if isinstance(value, str) else _digest(bytes(value))


def _credentials(header: str) -> list[str]:
    scheme, _, token = header.rpartition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return [token, *base64.b64decode(token).decode().split(":", 1)]
    return [token]


def _digest(data: bytes) -> str:
    return f"#{hashlib.sha256(data).hexdigest()[:12]}"
