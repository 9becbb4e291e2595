"""How the rows that a crash left differ from those of a whole operation, as summary.json gives it."""

from typing import Literal

from pydantic import BaseModel

from harness.runfolder.rows import Values

# "value" is in a row that was there before, and "detail" in one that the operation made.
Kind = Literal["missing", "extra", "null", "value", "parent", "detail"]


class DifferentRow(BaseModel):
    before: Values | None  # None where there was, or is, no such row
    found: Values | None
    whole_before: Values | None  # the row in its place in a fault-free run
    whole: Values | None
    columns: list[str] = []  # that differ


class Difference(BaseModel):
    store: str
    table: str
    kind: Kind
    rows: list[DifferentRow]
