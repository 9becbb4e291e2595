"""What a stand-in answers to each call, and what it remembers. There is no I/O here.

It treats an Idempotency-Key as card providers do. A repeat gets the first answer, even if that was an error.
The same key with other parameters gets 400, and while its first call is still running it gets 409.
"""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from harness.engines.http.request import Request, cells
from harness.runfolder.crashes import Reception
from harness.runfolder.rows import KEY, TableKeys, Values
from workloads.routes import METHODS, UNIQUE, VARIABLE, Route

_WORD = re.compile(r"|[A-Za-z._-]{1,30}|v\d[a-z\d.]{0,8}|\d{4}-\d\d(-\d\d)?|oauth2")  # and no id


class Reply(NamedTuple):
    status: int
    json: Any


class Effect(NamedTuple):
    reply: Reply
    reception: Reception
    row: Values | None = None


def refusal(status: int, kind: str, message: str) -> Reply:
    return Reply(status, {"error": {"type": kind, "message": message}})


STILL_RUNNING = refusal(409, "idempotency_error", "the first call with this key is still running")
KEY_REUSED = refusal(400, "idempotency_error", "this key was first sent with other parameters")


class Ledger:
    def __init__(self) -> None:
        self._saved: dict[str, tuple[str, Reply]] = {}  # by key, with the fingerprint of its first call
        self._running: set[str] = set()

    def is_running(self, request: Request) -> bool:
        """Whether the first call with its key has begun, and is not yet carried out."""
        return request.key in self._running and request.key not in self._saved

    @contextmanager
    def running(self, request: Request) -> Iterator[None]:
        keys = {request.key} if request.key else set()
        self._running |= keys
        try:
            yield
        finally:
            self._running -= keys

    def carry_out(self, request: Request, route: Route, parts: Mapping[str, str]) -> Effect:
        if not route.has_rows:
            return Effect(_answer(route, parts), "carried-out")
        if request.key in self._saved:
            fingerprint, reply = self._saved[request.key]
            if fingerprint == request.fingerprint:
                return Effect(reply, "replayed")
            return Effect(KEY_REUSED, "key-reused")
        reply = _answer(route, parts)
        if request.key:
            self._saved[request.key] = request.fingerprint, reply
        ids = {column: text for column, text in cells("answer", reply.json) if column in _ids(route)}
        key = request.key and request.hidden(request.key)
        return Effect(reply, "carried-out", {KEY: key, **request.row(dict(parts)), **ids})


def _answer(route: Route, parts: Mapping[str, str]) -> Reply:
    values = {**parts, UNIQUE: f"u{uuid.uuid4().hex[:15]}"}
    text = VARIABLE.sub(lambda found: json.dumps(values[found[1]])[1:-1], json.dumps(route.json))
    return Reply(route.status, json.loads(text))


def route_keys(route: Route) -> TableKeys:
    """An id in its answer identifies a call, so a row that keeps that id is seen to refer to the call."""
    return TableKeys(unique=_ids(route), generated=_ids(route))


def route_to_add(request: Request, secrets: Sequence[str]) -> str:
    """Returns '{ post = "/v1/charges/{id}/capture" }'. What could be an id or a secret becomes a part."""
    segments, count = [], 0
    for segment in request.path.split("/"):
        if not _WORD.fullmatch(segment) or any(each in segment for each in (*request.credentials, *secrets)):
            count += 1
            segment = f"{{id{count}}}" if count > 1 else "{id}"
        segments.append(segment)
    method = request.method.lower()
    return f'{{ {method} = "{"/".join(segments)}" }}' if method in METHODS else ""


def _ids(route: Route) -> list[str]:
    """The columns of its answer that are new for each call."""
    return [
        column
        for column, text in cells("answer", route.json)
        if text and set(VARIABLE.findall(text)) == {UNIQUE}
    ]
