"""Which tables of a SQL store have changed, told by their checksums.

A server's log cannot tell that under load: a kill or a failover ends its reader, and it needs a grant.
"""

from collections.abc import Collection

from coordinators.model import Invalid
from harness.engines.engine import StoreDatabase


class Checksums:
    def __init__(self, store: StoreDatabase) -> None:
        self.tables: dict[str, str] = {}  # each name, to its spelling in SQL
        self._store = store
        self._queries = store.place.catalogue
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
