"""The harness's own view of the stores. It goes through no proxy and asks no coordinator."""

from collections.abc import Callable, Mapping

from harness.engines.redis.database import RedisScratch
from harness.engines.sql_database import SqlScratch
from harness.engines.store_database import Place, Scratch, Witness

__all__ = ["ENGINES", "Place", "Scratch", "Witness"]

ENGINES: Mapping[str, Callable[[Place], Scratch]] = {
    "postgres": SqlScratch,
    "mysql": SqlScratch,
    "redis": RedisScratch,
}
