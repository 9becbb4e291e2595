"""Reading a workload's [params]."""

import math
import re
from typing import Any

from workloads.reading import Table, shown, whole

GENERATORS = ("uniform", "zipf", "choice", "chance", "recent")
MAX_PARAMS = 200
MAX_SKEW = 10
MAX_RECENT = 1_000_000
_BIGINT = range(-(2**63), 2**63)


def read_params(params: Table) -> dict[str, dict[str, Any]]:
    if len(params.values) > MAX_PARAMS:
        raise params.error("", f"has {len(params.values):,} entries; the limit is {MAX_PARAMS}")
    for name, value in params.values.items():
        if name == "op_id":
            raise params.error(name, "is always there, and cannot be defined")
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise params.error(name, "a name has only letters, digits and _, and does not start with a digit")
        if not isinstance(value, dict):
            raise params.wrong(name, "a generator, such as { uniform = [1, 100] } or { choice = [5] }")
    return {name: _generator(params.table(name)) for name in params.values}


def _generator(table: Table) -> dict[str, Any]:
    table.only((*GENERATORS, "skew"))
    if "skew" in table and "zipf" not in table:
        raise table.error("skew", "only a zipf generator has a skew")
    match [name for name in GENERATORS if name in table]:
        case ["uniform"]:
            return {"uniform": _bounds(table, "uniform")}
        case ["zipf"]:
            return {"zipf": _bounds(table, "zipf"), "skew": table.number("skew", 0, MAX_SKEW)}
        case ["choice"]:
            return {"choice": _choices(table)}
        case ["chance"]:
            return {"chance": table.number("chance", 0, 1)}
        case ["recent"]:
            return {"recent": table.value("recent", whole(1, MAX_RECENT))}
    raise table.error("", f"needs exactly one of {', '.join(GENERATORS)}")


def _bounds(table: Table, key: str) -> list[int]:
    match table.get(key):
        case [low, high] if all(type(end) is int and end in _BIGINT for end in (low, high)) and low <= high:
            return [low, high]
    raise table.wrong(key, "[low, high]: two 64-bit whole numbers, the lower first")


def _choices(table: Table) -> list[Any]:
    values = table.get("choice")
    if not isinstance(values, list) or not values:
        raise table.wrong("choice", "a list of one or more values")
    for value in values:
        if not isinstance(value, str | int) and not (isinstance(value, float) and math.isfinite(value)):
            cause = f"{shown(value)} is not text, a finite number, true or false; write it in quotes"
            raise table.error("choice", cause)
    return values
