"""The routes of a stand-in for another company's API: reading them, and finding the one for a call."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workloads.reading import Table, json_value, shown, unknown, whole

MAX_ROUTES = 500
MAX_PATH_LENGTH = 500
METHODS = ("get", "post", "put", "patch", "delete")
VARIABLE = re.compile(r"\$\{([^{}]*)\}")
UNIQUE = "unique"  # in an answer: a word that is new for each call

_PART = re.compile(r"\{(\w+)\}")  # of a path, which may be any text
_WITH_AN_ID = 'a part that varies is written as in "/v1/charges/{id}/capture"'


@dataclass(frozen=True)
class Route:
    method: str  # in capitals
    path: str
    status: int
    json: Any = field(hash=False)

    @property
    def name(self) -> str:
        """Also the name of the table of its calls."""
        return f"{self.method} {self.path}"

    @property
    def has_rows(self) -> bool:
        return self.method != "GET"

    @property
    def parts(self) -> list[str]:
        return _PART.findall(self.path)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("([^/]+)".join(map(re.escape, _PART.split(self.path)[::2])))


def find_route(routes: Iterable[Route], method: str, path: str) -> tuple[Route, dict[str, str]] | None:
    """Returns the route that spells out most of the path, with the value of each part that varies."""
    for route in sorted(routes, key=lambda route: -len(_PART.sub("", route.path))):
        if route.method == method and (found := route.pattern.fullmatch(path)):
            return route, dict(zip(route.parts, found.groups(), strict=True))
    return None


def read_routes(store: Table) -> tuple[Route, ...]:
    if isinstance(store.values.get("route"), dict):
        raise store.error("route", 'is a list, so it needs brackets: route = [{ post = "/v1/charges" }]')
    routes: dict[str, Route] = {}
    for table in store.tables("route", MAX_ROUTES):
        route = _route(table)
        if (earlier := routes.setdefault(_PART.sub("{}", route.name), route)) is not route:
            raise table.error("", f"takes the same calls as {shown(earlier.name)}, which comes before it")
    return tuple(routes.values())


def _route(table: Table) -> Route:
    table.only((*METHODS, "status", "json"))
    methods = [method for method in METHODS if method in table]
    if len(methods) != 1:
        raise table.error("", f"needs exactly one of {', '.join(METHODS)}, with a path")
    answer = json_value(table, "json", table.get("json", {}))
    if isinstance(answer, str) and answer.lstrip().startswith(("{", "[")):
        raise table.error("json", 'is in quotes; write it as a table, such as { id = "ch_${unique}" }')
    status = table.value("status", whole(200, 599), 200)
    route = Route(methods[0].upper(), _path(table, methods[0]), status, answer)
    known = [UNIQUE, *route.parts]
    if len(set(known)) < len(known):
        raise table.error(methods[0], f"each part that varies needs a name of its own, and not {UNIQUE}")
    for name in VARIABLE.findall(json.dumps(answer)):
        if name not in known:
            raise table.error("json", f"${{{name}}}: {unknown('variable', name, known)}")
    return route


def _path(table: Table, method: str) -> str:
    """No error quotes it, since an address may hold a secret."""
    path = table.text(method).strip()
    if not path.startswith("/") or path.startswith("//"):
        raise table.error(method, "must be a path that begins with /; indoubt chooses the address")
    if len(path) > MAX_PATH_LENGTH or not path.isprintable():
        raise table.error(method, f"must be one line of at most {MAX_PATH_LENGTH} characters")
    if "?" in path:
        raise table.error(method, "a route takes its path with any query, so leave out all from the ?")
    if re.search(r"[{}<>*]|/:", _PART.sub("x", path)) or "${" in path:
        raise table.error(method, _WITH_AN_ID)
    if any(len(_PART.findall(segment)) > 1 for segment in path.split("/")):
        raise table.error(method, "only one part can vary between two slashes")
    return path
