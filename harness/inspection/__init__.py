"""The harness's own view of the stores. It goes through no proxy and asks no coordinator."""

from collections.abc import Callable, Mapping

from harness.inspection.model import Place, Scratch, Witness
from harness.inspection.redis import RedisScratch
from harness.inspection.sql import SqlScratch

__all__ = ["ENGINES", "Place", "Scratch", "Witness"]

ENGINES: Mapping[str, Callable[[Place], Scratch]] = {
    "postgres": SqlScratch,
    "mysql": SqlScratch,
    "redis": RedisScratch,
}
