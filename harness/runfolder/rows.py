"""Rows as a server's own log shows them, and what the comparison must know of their tables."""

from typing import Literal

from pydantic import BaseModel

Values = dict[str, str | None]  # by column, as text
Action = Literal["insert", "update", "delete", "truncate"]
Verb = Literal["prepare", "commit", "rollback", "call"]
KEY = "key"  # in the table of a route's calls: the column that holds the Idempotency-Key


class Change(BaseModel):
    """One row, before and after. A truncation has neither side."""

    table: str  # with its schema, unless that is the default one
    old: Values | None = None
    new: Values | None = None

    @property
    def action(self) -> Action:
        if self.old is None:
            return "truncate" if self.new is None else "insert"
        return "delete" if self.new is None else "update"


class TableKeys(BaseModel):
    primary: list[str] = []
    unique: list[str] = []  # columns that alone identify a row
    generated: list[str] = []  # columns that the server numbers
    parents: dict[str, tuple[str, str]] = {}  # each foreign key's column, to its table and column
