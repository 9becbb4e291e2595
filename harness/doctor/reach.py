"""What a step's SQL can set off: the tables that it writes, and the routines, triggers and views between.

It goes by names, in any schema, and by every branch of a routine. So it may find too much; it misses
only a name that is put together at run time.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NAMED = "NAMED"
WRITES = ("INSERT", "UPDATE", "DELETE")

_TARGET = r"(?:(?:LOW_PRIORITY|HIGH_PRIORITY|DELAYED|IGNORE|INTO|ONLY|TABLE) )*((?:\S+ \. )?\S+)"
_WRITTEN = {
    re.compile(rf"\bINSERT {_TARGET}"): ("INSERT",),
    re.compile(rf"\bINSERT {_TARGET}(?=[^;]*\b(?:KEY|DO) UPDATE )"): ("UPDATE",),
    re.compile(rf"\b(?:REPLACE|MERGE|TRUNCATE) {_TARGET}"): WRITES,
    re.compile(r"(?<!\bFOR )(?<!\bKEY )\bUPDATE ([^;]*?)\bSET "): ("UPDATE",),
    re.compile(r"\bDELETE ([^;]*?)(?:\b(?:WHERE|USING|RETURNING) |;|$)"): ("DELETE",),
}


class Link(NamedTuple):
    """Code that runs when `name` is used in one of these `ways`."""

    name: str
    ways: Sequence[str]
    shape: str  # its outline
    label: str


@dataclass
class Reach:
    uses: set[tuple[str, str]] = field(default_factory=set)  # a name and a way
    code: list[tuple[str, str]] = field(default_factory=list)  # an outline, and the labels that lead to it

    def writes(self, table: str) -> bool:
        return any((word(table), way) in self.uses for way in WRITES)

    def names(self, table: str) -> bool:
        return (word(table), NAMED) in self.uses


def word(name: str) -> str:
    """A name as an outline has it."""
    return re.sub(r"[^\w$]", "_", name.lower()).upper()


def by_use(links: Iterable[Link]) -> dict[tuple[str, str], list[Link]]:
    found = defaultdict(list)
    for link in links:
        for way in link.ways:
            found[word(link.name), way].append(link)
    return found


def reach(shapes: Iterable[str], links: Mapping[tuple[str, str], Sequence[Link]]) -> Reach:
    found = Reach(code=[(shape, "") for shape in shapes])
    for shape, path in found.code:  # it grows
        uses = {(name, NAMED) for name in shape.split()}
        for pattern, ways in _WRITTEN.items():
            uses |= {(name, way) for span in pattern.findall(shape) for name in span.split() for way in ways}
        for use in sorted(uses - found.uses):
            for link in links.get(use, ()):
                found.code.append((link.shape, ", ".join(filter(None, (path, link.label)))))
        found.uses |= uses
    return found
