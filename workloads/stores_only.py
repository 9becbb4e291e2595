"""A workload that has stores and no steps, for an application that is sent requests of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workloads.errors import InputError
from workloads.files import Files
from workloads.model import Workload
from workloads.reading import Table, split_key
from workloads.stores import read_stores
from workloads.variants import apply_overrides


def is_stores_only(path: Path, files: Files) -> bool:
    """Whether this is such a workload's file, as a run saves it."""
    return path.is_file() and files.document(path).keys() == {"store"}


def stores_only(
    saved: Path | None, source: str, base: Path, overrides: Mapping[str, Any], files: Files
) -> Workload:
    """The stores of a saved file, if any, and those that a scenario's dotted `overrides` declare."""
    stores = files.document(saved)["store"] if saved else {}
    for key in overrides:
        section, *rest = split_key(key)
        if section != "store":
            raise InputError(f"{source}: {key}: changes a workload, and this scenario has none")
        if rest:
            stores.setdefault(rest[0], {})
    document = {"store": stores}
    apply_overrides(document, source, overrides)
    table = Table(document, source).table("store")
    specs, _, outside = read_stores(table, saved.parent if saved else base, files, has_steps=False)
    return Workload("none", source, specs, (), {}, (), {"store": table.values}, outside=outside)
