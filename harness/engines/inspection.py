"""The harness's own view of the stores. It goes through no proxy and asks no coordinator."""

from collections.abc import Callable, Mapping

from harness.engines.redis.database import RedisDatabase
from harness.engines.sql_database import SqlDatabase
from harness.engines.store_database import Place, StoreDatabase, Witness

__all__ = ["ENGINES", "Place", "StoreDatabase", "Witness"]

ENGINES: Mapping[str, Callable[[Place], StoreDatabase]] = {
    "postgres": SqlDatabase,
    "mysql": SqlDatabase,
    "redis": RedisDatabase,
}
