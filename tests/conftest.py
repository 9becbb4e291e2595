import pytest

from harness.engines import ServerOptions, open_servers
from harness.processes.supervisor import Warden

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("needs", "hanging", "own_servers", "till", "wallet", "workload_files")
]


@pytest.fixture(scope="session")
async def warden():
    async with Warden() as warden:
        yield warden


@pytest.fixture(scope="session")
async def servers(warden, tmp_path_factory):
    """Local servers that all tests share. A test that breaks one starts it again."""
    roles = ["postgres", "mysql", "log", "broker", "redis"]
    async with open_servers(roles, ServerOptions(), warden, tmp_path_factory.mktemp("logs")) as servers:
        yield servers
