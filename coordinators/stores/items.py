"""The items that a `for_each` action runs for.

A column that a statement returns for an item belongs to that item. A step hands on those of all its
items as one column of its own, so protocols carry them as they carry any other.
"""

import json
from collections.abc import Sequence
from decimal import Decimal

from coordinators.model import Action, Invalid, Params, Typed, Value
from coordinators.stores import codec


def items(action: Action, params: Params) -> list[dict[str, Value]]:
    """The parameters that each run of the statements adds. Without `for_each` they run once."""
    if not (each := action.for_each):
        return [{}]
    found = _read(each.name, params.get(each.name))
    for step in range(each.step + 1):
        if isinstance(kept := params.get(_column(each.name, step)), str):
            for item, columns in zip(found, codec.loads(kept), strict=False):
                item.update(columns)
    return found


def handed_on(action: Action, returned: Sequence[dict[str, Value]]) -> dict[str, Value]:
    """The action's columns, given those of each item."""
    if not (each := action.for_each):
        return returned[0]
    return {_column(each.name, each.step): codec.dumps(returned)} if any(returned) else {}


def _column(name: str, step: int) -> str:
    return f"#{name} {step}"


def _read(name: str, value: Value) -> list[dict[str, Value]]:
    """The list as it was drawn, unless a step has returned a column of the same name."""
    try:
        found = json.loads(value.text if isinstance(value, Typed) else str(value), parse_float=Decimal)
    except ValueError:
        found = None
    if isinstance(found, list) and all(_is_item(item) for item in found):
        return found
    raise Invalid(f"an earlier step returned a column named {name}, which hides the list; rename it with AS")


def _is_item(item: object) -> bool:
    return isinstance(item, dict) and not any(isinstance(value, list | dict) for value in item.values())
