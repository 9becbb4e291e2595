"""What a scenario may name. It is handed in, so that reading a file imports no system and no fault."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Catalog:
    points: Mapping[str, Collection[str]]  # each protocol's name, with the names of its points
