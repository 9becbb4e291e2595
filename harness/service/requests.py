"""Building a request to the user's service, and classifying its answer. There is no I/O here."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from coordinators.model import Outcome
from harness.runfolder.crashes import Told
from harness.scenario.operations import Request, as_text, is_environment
from workloads.routes import VARIABLE

OUTCOMES: Mapping[Told, str] = {"yes": "committed", "no": "rejected", "unknown": "unknown"}
_IN_A_URL = "/?&=%:@,;+$!*'()[]"
_TOLD: Mapping[str, Told] = {
    Outcome.COMMITTED: "yes",
    Outcome.REJECTED: "no",
    Outcome.ABORTED: "no",
    Outcome.UNKNOWN: "unknown",
}


class HttpRequest(NamedTuple):
    method: str
    target: str  # the path and the query, percent-encoded
    headers: dict[str, str]
    body: bytes | None


class NoSuchValue(Exception):
    """A request names a value that there is not. The text says which."""


def http_request(request: Request, values: Mapping[str, Any]) -> HttpRequest:
    """`values` are `unique`, `base`, `op_id`, `params`, `cookie`, and each answer kept by `as`."""
    headers, body = {}, None
    if request.json is not None:
        headers["Content-Type"] = "application/json"
        body = json.dumps(_filled(request.json, values)).encode()
    elif request.form is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        fields = [
            (name, _text(item))
            for name, value in _filled(request.form, values).items()
            for item in (value if isinstance(value, list) else [value])
        ]
        body = urlencode(fields).encode()
    own = {name.title(): filled_text(value, values) for name, value in request.headers.items()}
    return HttpRequest(request.method, _target(request.path, values), headers | own, body)


def operations_request(transaction: str, params: Mapping[str, Any], lists: Collection[str]) -> HttpRequest:
    """POST /operations. A list is JSON text already, and stays so, so that no decimal in it is rounded."""
    pairs = (
        f"{json.dumps(name)}: {value if name in lists else json.dumps(value)}"
        for name, value in params.items()
        if not name.startswith("#")
    )
    head = json.dumps({"id": params["op_id"], "transaction": transaction})[:-1]
    body = f'{head}, "params": {{{", ".join(pairs)}}}}}'.encode()
    return HttpRequest("POST", "/operations", {"Content-Type": "application/json"}, body)


def told_by(request: Request, status: int) -> Told:
    """A command that fails may have got half way, so only its success is definite."""
    if request.run:
        return "yes" if status == 0 else "unknown"
    if 200 <= status < 300:
        return "yes"
    return "no" if 400 <= status < 500 else "unknown"


def outcome_in(answer: Any) -> tuple[Told, str]:
    """What the JSON of an answer to POST /operations tells, and its outcome if it has one."""
    outcome = answer.get("outcome") if isinstance(answer, dict) else None
    return (_TOLD[outcome], outcome) if isinstance(outcome, str) and outcome in _TOLD else ("unknown", "")


def parsed(text: str) -> Any:
    """An answer's JSON, or else its text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text.strip()


def filled_text(text: str, values: Mapping[str, Any]) -> str:
    return VARIABLE.sub(lambda found: _text(_value(found[1], values)), text)


def filled_word(word: str, values: Mapping[str, Any]) -> str:
    """A word of a command, in which any other variable is the environment's or a shell's."""
    return VARIABLE.sub(
        lambda found: _text(_value(found[1], values)) if found[1].partition(".")[0] in values else found[0],
        word,
    )


def _target(path: str, values: Mapping[str, Any]) -> str:
    """A value is one part of the path. One that begins the path is a link from an earlier answer."""
    first, *rest = VARIABLE.split(path)
    target = quote(first, safe=_IN_A_URL)
    for name, after in zip(rest[::2], rest[1::2], strict=True):
        value = _text(_value(name, values))
        target += (
            quote(value, safe="") if target else quote(value.removeprefix(values["base"]), safe=_IN_A_URL)
        )
        target += quote(after, safe=_IN_A_URL)
    if not target.startswith("/"):
        raise NoSuchValue(f"{path} is no path of the service, nor an address under ${{base}}")
    return target


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """A text that is one variable and nothing else keeps that value's type."""
    if isinstance(template, Mapping):
        return {name: _filled(inner, values) for name, inner in template.items()}
    if isinstance(template, list):
        return [_filled(inner, values) for inner in template]
    if not isinstance(template, str):
        return template
    return (
        _value(whole[1], values) if (whole := VARIABLE.fullmatch(template)) else filled_text(template, values)
    )


def _value(name: str, values: Mapping[str, Any]) -> Any:
    if is_environment(name):
        if name not in os.environ:
            raise NoSuchValue(f"there is no environment variable {name}")
        return os.environ[name]
    found: Any = values
    parts = name.split(".")
    for n, part in enumerate(parts):
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, Mapping) or part not in found:
            has = f"it has {', '.join(list(found)[:20]) or 'nothing'}" if isinstance(found, Mapping) else ""
            owner = ".".join(parts[:n]) or "the operation"
            raise NoSuchValue(f"${{{name}}}: {owner} has no {part!r}; {has or 'it is no JSON object'}")
        found = found[part]
    return found


def _text(value: Any) -> str:
    return json.dumps(value) if value is None or isinstance(value, dict | list) else as_text(value)
