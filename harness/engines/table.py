"""The table of engines. A new one is a folder and a line here."""

from collections.abc import Mapping

from harness.engines.engine import Engine
from harness.engines.http import engine as http
from harness.engines.mosquitto import engine as mosquitto
from harness.engines.mysql import engine as mysql
from harness.engines.postgres import engine as postgres
from harness.engines.rabbitmq import engine as rabbitmq
from harness.engines.redis import engine as redis

ENGINES: Mapping[str, Engine] = {
    "postgres": postgres.ENGINE,
    "mysql": mysql.ENGINE,
    "redis": redis.ENGINE,
    "mosquitto": mosquitto.ENGINE,
    "mqtt": mosquitto.FOR_A_SERVICE,
    "rabbitmq": rabbitmq.ENGINE,
    "http": http.ENGINE,
}
