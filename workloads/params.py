"""Reading a workload's [params]."""

import math
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from workloads.reading import Table, shown, whole

GENERATORS = ("uniform", "zipf", "choice", "chance", "recent", "uuid", "each", "column")
OPTIONS = {"skew": "zipf", "decimals": "uniform", "count": "each"}  # each with the generator that takes it
MAX_PARAMS = 200
MAX_SKEW = 10
MAX_RECENT = 1_000_000
MAX_DECIMALS = 18
MAX_ITEMS = 1000
MAX_ITEM_NAMES = 50
_BIGINT = range(-(2**63), 2**63)
_EXACT_DIGITS = 15  # TOML reads a number with a point as a double


def read_params(params: Table) -> dict[str, dict[str, Any]]:
    _check_names(params, MAX_PARAMS)
    return {name: _generator(params.table(name), params.values) for name in params.values}


def _check_names(params: Table, limit: int) -> None:
    if len(params.values) > limit:
        raise params.error("", f"has {len(params.values):,} entries; the limit is {limit}")
    for name, value in params.values.items():
        if name == "op_id":
            raise params.error(name, "is always there, and cannot be defined")
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise params.error(name, "a name has only letters, digits and _, and does not start with a digit")
        if not isinstance(value, dict):
            raise params.wrong(name, "a generator, such as { uniform = [1, 100] } or { choice = [5] }")


def _generator(table: Table, taken: Collection[str]) -> dict[str, Any]:
    table.only((*GENERATORS, *OPTIONS))
    for option, owner in OPTIONS.items():
        if option in table and owner not in table:
            raise table.error(option, f"goes only with {owner}")
    match [name for name in GENERATORS if name in table]:
        case ["uniform"] if "decimals" in table:
            decimals = table.value("decimals", whole(0, MAX_DECIMALS))
            return {"uniform": _decimal_bounds(table, decimals), "decimals": decimals}
        case ["uniform"]:
            return {"uniform": _bounds(table, "uniform", "; for fractions, add decimals = 2")}
        case ["zipf"]:
            return {"zipf": _bounds(table, "zipf"), "skew": table.number("skew", 0, MAX_SKEW)}
        case ["choice"]:
            return {"choice": _choices(table)}
        case ["chance"]:
            return {"chance": table.number("chance", 0, 1)}
        case ["recent"]:
            return {"recent": table.value("recent", whole(1, MAX_RECENT))}
        case ["uuid"]:
            if table.get("uuid") is not True:
                raise table.wrong("uuid", "true")
            return {"uuid": True}
        case ["each"]:
            item = _item(table.table("each"), taken)
            if not any("column" in each for each in item.values()):
                return {"each": item, "count": _count(table)}
            if "count" in table:
                raise table.error("count", "an item takes a column, so the file's rows give the count")
            return {"each": item}
        case ["column"]:
            return {"column": table.name("column")}
    raise table.error("", f"needs exactly one of {', '.join(GENERATORS)}")


def _bounds(table: Table, key: str, for_fractions: str = "") -> list[int]:
    hint = ""
    match table.get(key):
        case [low, high] if all(type(end) is int and end in _BIGINT for end in (low, high)) and low <= high:
            return [low, high]
        case [float(), _] | [_, float()]:
            hint = for_fractions
    wanted = "[low, high]: two 64-bit whole numbers, the lower first"
    raise table.error(key, f"must be {wanted}, not {shown(table.get(key))}{hint}")


def _decimal_bounds(table: Table, decimals: int) -> list[float]:
    match table.get("uniform"):
        case [low, high] if all(type(end) in (int, float) and abs(end) < 2**63 for end in (low, high)):
            for end in (low, high):
                _, digits, exponent = Decimal(repr(end)).normalize().as_tuple()
                if isinstance(end, float) and len(digits) > _EXACT_DIGITS:
                    cause = f"an end with a decimal point has at most {_EXACT_DIGITS} digits"
                    raise table.error("uniform", f"{cause}; write a whole number")
                if -int(exponent) > decimals:
                    raise table.error("uniform", f"{end} has more places than decimals = {decimals}")
            if low <= high:
                return [low, high]
    raise table.wrong("uniform", "[low, high]: two numbers of up to 18 whole digits, the lower first")


def _choices(table: Table) -> list[Any]:
    values = table.get("choice")
    if not isinstance(values, list) or not values:
        raise table.wrong("choice", "a list of one or more values")
    for value in values:
        if not isinstance(value, str | int) and not (isinstance(value, float) and math.isfinite(value)):
            cause = f"{shown(value)} is not text, a finite number, true or false; write it in quotes"
            raise table.error("choice", cause)
    return values


def _item(item: Table, taken: Collection[str]) -> dict[str, dict[str, Any]]:
    if not item.values:
        raise item.error("", "needs at least one name, as in { sku = { uniform = [1, 100] } }")
    _check_names(item, MAX_ITEM_NAMES)
    for name in item.values:
        if name in taken:
            raise item.error(name, "[params] has this name too; rename one of them")
        if "each" in item.table(name):
            raise item.error(name, "an item cannot hold another list")
    return {name: _generator(item.table(name), ()) for name in item.values}


def _count(table: Table) -> list[int]:
    count = table.get("count")
    match [count, count] if isinstance(count, int) else count:
        case [low, high] if type(low) is type(high) is int and 0 <= low <= high <= MAX_ITEMS:
            return [low, high]
    raise table.wrong("count", f"[fewest, most], or one number: whole numbers from 0 to {MAX_ITEMS:,}")
