"""What a trial ran on, beyond what its record says: its workload's text, and the user's servers."""

import hashlib
import json
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.analysis.reading.saved import reading


@dataclass(frozen=True)
class Inputs:
    workload: dict[str, str] | None = field(default_factory=dict)  # a hash of each part; None if not saved
    addresses: dict[str, str] = field(default_factory=dict)  # of the user's own servers, by role


def read_inputs(trial_folder: Path) -> Inputs:
    workload, addresses = None, {}
    with reading(path := trial_folder / "workload.toml"):
        if path.exists():
            workload = dict(_parts(tomllib.loads(path.read_text(encoding="utf-8")), ()))
    with reading(path := trial_folder / "databases.json"):
        if path.exists():
            addresses = dict(dict(json.loads(path.read_bytes())).get("servers", {}))
    return Inputs(workload, addresses)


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
