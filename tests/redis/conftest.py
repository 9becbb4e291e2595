import secrets

import pytest

from harness.engines.databases import create_database, drop_database
from tests.redis.till import Till
from workloads.model import SetupStatement


@pytest.fixture
async def till(servers):
    """A scratch database on Redis whose key `balance` is 100."""
    server, name = servers["redis"], f"indoubt_{secrets.token_hex(4)}"
    setup = [SetupStatement("redis.call('SET', 'balance', 100)")]
    till = Till(await create_database(server, name, setup, [], where="setup"))
    yield till
    till.keyspace.close()
    await server.start()
    await drop_database(server, name)
