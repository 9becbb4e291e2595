"""One thing that a comparison of two runs has to say."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "violation",  # one that the base did not have
    "worse",  # clearly, and by more than the tolerance
    "unclear",  # it cannot be told
    "tolerated",  # clearly worse, but seemingly within the tolerance
    "noisy",  # a tail that rose no more than a stall of the machine explains
    "better",
    "note",
]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    text: str
    size: float = float("inf")  # among those of its kind, the largest comes first
    remedy: str = ""  # what would settle an unclear one
