"""What each engine can do. Code asks this table, and never tests an engine's name.

It is plain data, so that a workload file can be read, and a saved run reported, with no driver.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final, Literal


@dataclass(frozen=True)
class Traits:
    title: str
    # Of its stores' steps. SQL comes with tables, isolation levels and prepared branches.
    # A Lua script writes and commits in one round trip.
    language: Literal["sql", "lua"] | None = None  # None if no step can run there
    lists_prepared: str = ""  # the query by which a person sees its prepared branches
    has_standby: bool = False  # a server of it can be given one
    has_appendfsync: bool = False  # the scenario's key of that name says what a crash makes it forget
    carries_messages: bool = False
    outside: bool = False  # a user's service can be given a whole server of it, empty in each trial
    has_routes: bool = False  # it stands in for another company's API; any other outside store is a broker


TRAITS: Mapping[str, Traits] = {
    "postgres": Traits("PostgreSQL", "sql", "SELECT gid, prepared FROM pg_prepared_xacts", has_standby=True),
    "mysql": Traits("MySQL", "sql", "XA RECOVER", has_standby=True),
    "redis": Traits("Redis", "lua", has_appendfsync=True, outside=True),
    "mosquitto": Traits("Mosquitto", carries_messages=True),
    "mqtt": Traits("Mosquitto", outside=True),
    "rabbitmq": Traits("RabbitMQ", outside=True),
    "http": Traits("HTTP stand-in", outside=True, has_routes=True),
}
LOG_ENGINE: Final = "postgres"  # of the coordinators' log
LOCK_SERVER: Final = "redis"  # it holds a saga's locks, and is named after its engine


def traits(engine: str) -> Traits:
    """Returns an engine's traits. One that the table lacks, as in a later version's run, has none."""
    return TRAITS.get(engine, Traits(engine))


def engines_where(has: Callable[[Traits], bool]) -> tuple[str, ...]:
    return tuple(name for name, each in TRAITS.items() if has(each))
