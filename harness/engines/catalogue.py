"""How a SQL engine is asked about a store's schema, and what to do about its answers."""

from collections.abc import Mapping
from dataclasses import dataclass

WHERE_READ = "where :{0} is read, select "


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """Queries. Each comment gives the columns of a row."""

    tables: str  # a table's name, and its spelling in SQL. A partition is part of its parent
    columns: str  # the name of each of those tables, and of one of its columns
    checksum: str  # of the table at {}
    unsafe_tables: str  # the same two, and the kind of table that it is
    flaws: Mapping[str, tuple[str, str]]  # by that kind, with "" for any other: what is wrong, and the fix
    code: tuple[str, ...]  # a name, the ways of using it that run some code, that code, and a label for it
    passes_writes: str  # a table or view, and a table that a write to it may also write
    keyless_tables: str = ""  # as `tables`, if their prepared changes would block a standby
    bypassed_policies: str = ""  # as `tables`, if their row security filters nothing for this account
    # For a value that the server refuses: a sign in the error, a pattern for the value's text, and the fix.
    conversions: tuple[tuple[str, str, str], ...] = ()
