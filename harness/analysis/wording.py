"""How numbers and lists are written, wherever a person reads them."""

import json
import re
from collections.abc import Iterable
from typing import Any

VIOLATION_MEANINGS = {
    "partial": "some steps stand and others do not, or they ran out of order",
    "duplicate": "a step or an undo took effect more than once",
    "lost": "the client was told committed, but nothing stands",
    "phantom": "it stands, though no client was told that it might",
    "stuck": "still unfinished at the settle deadline",
    "parked": "an undo or a step that must succeed was refused, so a person is needed",
    "invariant": "a rule of the workload no longer holds in its own tables",
}

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that a terminal obeys or that XML forbids."""
    return _CONTROL.sub(" ", text)


def number(value: float) -> str:
    """To three significant digits or so, and never in scientific notation."""
    size = abs(value)
    if size == 0:
        return "0"
    return f"{value:,.{0 if size >= 99.95 else 1 if size >= 9.995 else 2}f}"


def duration(ms: float) -> str:
    if ms >= 999.5:
        return f"{number(ms / 1000)} s"
    return f"{ms:.1f} ms" if 1 <= ms < 99.95 else f"{number(ms)} ms"


def brief(ms: float) -> str:
    """A duration that was chosen, not measured, and so has no trailing zeros."""
    return f"{ms / 1000:,.6g} s" if ms >= 1000 else f"{ms:.6g} ms"


def roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(5 * round(seconds / 5), 5)} seconds"
    return f"{round(seconds / 60)} minutes" if seconds < 6000 else f"{round(seconds / 3600)} hours"


def percent(fraction: float) -> str:
    """Never rounded to 0% or 100% unless it is."""
    for digits in range(1, 5):
        text = f"{fraction * 100:.{digits}f}"
        if fraction in (0, 1) or 0 < float(text) < 100:
            break
    return f"{text.removesuffix('.0')}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 6, comma: str = ", ") -> str:
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (comma.join(names[:-1]), *names[-1:])))


def as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
