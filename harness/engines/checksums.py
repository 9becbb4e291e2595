"""Which tables of a SQL store have changed, told by their checksums.

A server's log cannot tell that under load: a kill or a failover ends its reader, and it needs a grant.
"""

from collections.abc import Collection
from typing import NamedTuple

from coordinators.model import Invalid
from harness.engines.engine import StoreDatabase


class _Queries(NamedTuple):
    tables: str  # each one's name, and its spelling in SQL. A partition is part of its parent
    checksum: str


_QUERIES = {
    "postgres": _Queries(
        """SELECT CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname, c.oid::regclass::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')
        AND NOT relispartition AND nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')""",
        "SELECT sum(hashtextextended(ROW(t.*)::text, 0)) FROM {} AS t",
    ),
    "mysql": _Queries(
        """SELECT table_name, concat('`', replace(table_name, '`', '``'), '`') FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE'""",
        "CHECKSUM TABLE {}",
    ),
}


class Checksums:
    def __init__(self, store: StoreDatabase) -> None:
        self.tables: dict[str, str] = {}  # each name, to its spelling in SQL
        self._store = store
        self._queries = _QUERIES[store.place.store.engine]
        self._before: dict[str, object] = {}

    async def list_tables(self) -> None:
        """Without our own."""
        rows = await self._store.query(self._queries.tables)
        self.tables = {name: spelling for name, spelling in rows if not name.startswith("indoubt_")}

    async def begin(self, tables: Collection[str]) -> None:
        self._before = {table: await self._checksum(table) for table in tables}

    async def changed(self) -> list[str]:
        return [table for table, before in self._before.items() if await self._checksum(table) != before]

    async def _checksum(self, table: str) -> object:
        try:
            return list(await self._store.query(self._queries.checksum.format(self.tables[table])))
        except Invalid:  # it has been dropped
            return None
