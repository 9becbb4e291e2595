"""What committed in one database, read from its server's own log: no SQL is parsed, and no table is read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from harness.errors import RunError
from harness.runfolder.rows import Change, TableKeys, Verb


class Logged(NamedTuple):
    """A transaction that changed rows. A prepared one is logged again, with the same rows, when it ends."""

    verb: Verb
    changes: Sequence[Change]
    xid: str = ""  # if it was prepared, as `Wire.listed` spells it


class LogUnreadable(RunError):
    """The text says why, and names any setting or grant that is lacking."""


class TooManyRows(RunError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"more than the limit of {limit:,} rows were changed at once")


class CommitLog(Protocol):
    """It begins at the moment at which it is opened. Each method may raise `LogUnreadable`."""

    async def read(self, limit: int | None = None) -> list[Logged]:
        """All that the server has answered since the last call, in order. `limit` is of rows."""

    async def keep_old_values(self) -> list[str]:
        """Have the log show every present table's rows, before and after. Returns those that were locked."""

    async def keys(self) -> dict[str, TableKeys]:
        """Of every table, by its name."""


def table_keys(rows: Iterable[Sequence[str]]) -> dict[str, TableKeys]:
    """Each row is a table, a column, that column's role, and for a foreign key its table and column."""
    tables: dict[str, TableKeys] = {}
    for table, column, role, parent, parent_column in rows:
        keys = tables.setdefault(table, TableKeys())
        if role == "parent":
            keys.parents[column] = parent, parent_column
        else:
            {"primary": keys.primary, "unique": keys.unique, "generated": keys.generated}[role].append(column)
    return tables
