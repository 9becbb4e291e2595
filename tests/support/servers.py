"""Servers and queries by their default names."""

from harness.engines import databases, launch
from harness.engines.table import ENGINES
from harness.scenario.model import DEFAULT_SERVERS

ROLES = {name: ENGINES[engine] for name, engine in DEFAULT_SERVERS.items()}


def open_servers(names, *arguments, **options):
    return launch.open_servers({name: DEFAULT_SERVERS[name] for name in names}, *arguments, **options)


async def query(address, engine, sql, **options):
    return await databases.query(address, ENGINES[engine].storage, sql, **options)
