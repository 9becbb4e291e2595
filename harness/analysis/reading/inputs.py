"""What a trial ran on, beyond what its record says: its workload's text, and the user's servers."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.analysis.reading.saved import reading

_ROW_BY_ID = re.compile(
    r"\b(?:UPDATE|FROM) +(?:\w+\.)?(\w+)\b[^;]{0,400}?\bWHERE +id *= *:(\w+)", re.IGNORECASE
)


@dataclass(frozen=True)
class Inputs:
    workload: dict[str, Any] | None = field(default_factory=dict)  # by dotted key; None if not saved
    addresses: dict[str, str] = field(default_factory=dict)  # of the user's own servers, by role
    tables: dict[str, str] = field(default_factory=dict)  # by parameter, the table in which it picks a row


def read_inputs(trial_folder: Path) -> Inputs:
    workload, addresses = None, {}
    tables: dict[str, str] = {}
    with reading(path := trial_folder / "workload.toml"):
        if path.exists():
            workload, tables = _parsed(path.read_text(encoding="utf-8"))
    with reading(path := trial_folder / "databases.json"):
        if path.exists():
            addresses = dict(dict(json.loads(path.read_bytes())).get("servers", {}))
    return Inputs(workload, addresses, tables)


def may_hold_a_secret(key: str) -> bool:
    """Whether this key of a workload is SQL that sets up a store, which can create a user."""
    return key.endswith(("setup", ".setup_file"))


@lru_cache(maxsize=64)  # most trials of a run saved the same text
def _parsed(text: str) -> tuple[dict[str, Any], dict[str, str]]:
    document = tomllib.loads(text)
    return dict(_parts(document, ())), _tables(document)


def _tables(document: dict[str, Any]) -> dict[str, str]:
    """Only to name things: a parameter that picks a row of `account` by its id stands for an account."""
    steps = [step for kind in (document, *document.get("transaction", ())) for step in kind.get("step", ())]
    written = (step.get("do", "") for step in steps)
    statements = [text for do in written for text in (do if isinstance(do, list) else [do])]
    found = _ROW_BY_ID.findall(";".join(" ".join(str(text).split()) for text in statements))
    return {name: table for table, name in reversed(found) if not table.endswith("s")}


def _parts(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yields each value by its key, as `step.debit.do`. A description runs nothing, and is left out."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != "about" or path[:1] in (("params",), ("module",)):
                yield from _parts(inner, (*path, key))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = [str(item.get("name", index)) for index, item in enumerate(value, 1)]
        yield from _parts(names, (*path, "order"))
        for name, item in zip(names, value, strict=True):
            yield from _parts({key: item[key] for key in item if key != "name"}, (*path, name))
    else:
        yield ".".join(path), value
