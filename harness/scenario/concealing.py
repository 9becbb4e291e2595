"""A service's table in a saved scenario, without the values that could be secret.

The table names the user's own scenario file instead. A replay takes those values from there, and a digest
shows that they are still the same.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.scenario.secrets import HIDDEN, digest, may_hold_secret
from workloads.errors import InputError
from workloads.reading import MEGABYTE, Table, join_key, read_toml

MAX_ORIGIN_BYTES = 4 * MEGABYTE

_GUARDED = ("start", "prepare", "run", "env", "headers")  # keys under which a text could be secret
_Place = tuple[Any, ...]  # keys and indexes, from the service's table down


def concealed(table: dict[str, Any], folder: Path, origin: Path | None) -> dict[str, Any]:
    """A service's table as it may be saved. `origin` is the user's file that has it whole."""
    saved = deepcopy(table)
    secret = {place: text for place, text in _guarded(saved) if may_hold_secret(text, folder)}
    for place in secret:
        _put(saved, place, HIDDEN)
    if secret and origin:
        saved["hidden"] = {"file": str(origin), "digest": digest(sorted(secret.values()))}
    return saved


def restored(table: Table) -> tuple[Table, Path]:
    """A service's table with all that `concealed` left out, and the file that has it whole."""
    values = deepcopy({key: value for key, value in table.values.items() if key != "hidden"})
    places = [place for place, text in _guarded(values) if HIDDEN in text]
    if not places:
        return replace(table, values=values), Path(table.source).absolute()
    cause = "a value that could be secret was left out when this was saved"
    if "hidden" in table:
        hidden = table.table("hidden").only(("file", "digest"))
        origin = Path(hidden.text("file"))
        with suppress(InputError, LookupError, TypeError, ValueError):
            document = read_toml(origin, MAX_ORIGIN_BYTES)
            texts = [_get(document, (*table.path, *place)) for place in places]
            if digest(sorted(texts)) == hidden.text("digest"):
                for place, text in zip(places, texts, strict=True):
                    _put(values, place, text)
                return replace(table, values=values), origin
        cause += f", and {origin} does not have it"
    key = join_key((*table.path, *(part for part in places[0] if isinstance(part, str))))
    raise InputError(
        f"{table.source}: {key}: {cause}; put it back at each {HIDDEN}, or write ${{NAME}} there"
    )


def _guarded(value: Any, place: _Place = ()) -> Iterator[tuple[_Place, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _guarded(inner, (*place, key))
    elif isinstance(value, str) and any(key in _GUARDED for key in place):
        yield place, value


def _get(value: Any, place: _Place) -> Any:
    for key in place:
        value = shlex.split(value)[key] if isinstance(value, str) else value[key]  # a command may be a string
    return value


def _put(table: dict[str, Any], place: _Place, text: str) -> None:
    _get(table, place[:-1])[place[-1]] = text
