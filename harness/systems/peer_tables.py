"""What a peer has made for itself in a trial's databases."""

from collections.abc import Collection

from harness.engines.databases import query
from harness.engines.store_database import StoreDatabase
from harness.systems.log_database import LogDatabase


async def count_tables(schema: str, log: LogDatabase | None, stores: Collection[StoreDatabase]) -> int:
    """Those in its schema in PostgreSQL, and one inbox in any other store."""
    in_postgres = [store.address for store in stores if store.place.store.engine == "postgres"]
    total = len(stores) - len(in_postgres)
    for address in (*in_postgres, *([log.address] if log else ())):
        total += len(
            await query(address, "postgres", f"SELECT 1 FROM pg_tables WHERE schemaname = '{schema}'")
        )
    return total
