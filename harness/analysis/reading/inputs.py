"""What a trial ran on, beyond what its record says: its workload's text, and the user's servers."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.analysis.reading.saved import reading

_ROW_BY_ID = re.compile(
    r"\b(?:UPDATE|FROM) +(?:\w+\.)?(\w+)\b[^;]{0,400}?\bWHERE +id *= *:(\w+)", re.IGNORECASE
)


@dataclass(frozen=True)
class Inputs:
    workload: dict[str, str] | None = field(default_factory=dict)  # a hash of each part; None if not saved
    addresses: dict[str, str] = field(default_factory=dict)  # of the user's own servers, by role
    tables: dict[str, str] = field(default_factory=dict)  # by parameter, the table in which it picks a row


def read_inputs(trial_folder: Path) -> Inputs:
    workload, addresses, tables = None, {}, {}
    with reading(path := trial_folder / "workload.toml"):
        if path.exists():
            document = tomllib.loads(path.read_text(encoding="utf-8"))
            workload, tables = dict(_parts(document, ())), _tables(document)
    with reading(path := trial_folder / "databases.json"):
        if path.exists():
            addresses = dict(dict(json.loads(path.read_bytes())).get("servers", {}))
    return Inputs(workload, addresses, tables)


def _tables(document: dict[str, Any]) -> dict[str, str]:
    """Only to name things: a parameter that picks a row of `account` by its id stands for an account."""
    steps = [step for kind in (document, *document.get("transaction", ())) for step in kind.get("step", ())]
    written = (step.get("do", "") for step in steps)
    statements = [text for do in written for text in (do if isinstance(do, list) else [do])]
    found = _ROW_BY_ID.findall(";".join(" ".join(str(text).split()) for text in statements))
    return {name: table for table, name in reversed(found) if not table.endswith("s")}


def _parts(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """By dotted name, as `step.debit.do`. A description changes nothing that runs, so it is no part."""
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
        yield ".".join(path), hashlib.sha256(repr(value).encode()).hexdigest()
