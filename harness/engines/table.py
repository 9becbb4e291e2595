"""The table of servers. A new kind is one module and one entry."""

from collections.abc import Mapping

from harness.engines.model import ServerKind
from harness.engines.mosquitto import server as mosquitto
from harness.engines.mysql import server as mysql
from harness.engines.postgres import server as postgres
from harness.engines.redis import server as redis

ROLES: Mapping[str, ServerKind] = {
    "postgres": postgres.KIND,
    "mysql": mysql.KIND,
    "log": postgres.KIND,
    "broker": mosquitto.KIND,
    "redis": redis.KIND,
}
