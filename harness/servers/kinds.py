"""The table of servers. A new kind is one module and one entry."""

from collections.abc import Mapping

from harness.servers import mosquitto, mysql, postgres, redis
from harness.servers.model import ServerKind

ROLES: Mapping[str, ServerKind] = {
    "postgres": postgres.KIND,
    "mysql": mysql.KIND,
    "log": postgres.KIND,
    "broker": mosquitto.KIND,
    "redis": redis.KIND,
}
