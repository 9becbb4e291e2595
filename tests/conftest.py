import pytest

from harness.engines.options import ServerOptions
from harness.processes.supervisor import Supervisor
from tests.support.servers import open_servers

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("needs", "hanging", "own_servers", "till", "wallet", "workload_files")
]


@pytest.fixture(scope="session")
async def supervisor():
    async with Supervisor() as supervisor:
        yield supervisor


@pytest.fixture(scope="session")
async def servers(supervisor, tmp_path_factory):
    """Local servers that all tests share. A test that breaks one starts it again."""
    roles = ["postgres", "mysql", "log", "broker", "redis"]
    async with open_servers(roles, ServerOptions(), supervisor, tmp_path_factory.mktemp("logs")) as servers:
        yield servers
