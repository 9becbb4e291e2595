import gc

import pytest
from hypothesis import HealthCheck, settings

from harness.engines.options import ServerOptions
from harness.processes.nodes import ForkServer
from harness.processes.supervisor import Supervisor
from harness.runner.shared import FORK_SERVER
from tests.support import blanks
from tests.support.servers import open_servers

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("needs", "driven", "golden", "hanging", "own_servers", "till", "wallet", "workload_files")
]

# A busy machine must not fail a test, and every run draws the same examples.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

gc.set_threshold(20_000)  # as the command line does
blanks.begin()
blanks.use()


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


@pytest.fixture(scope="session")
async def fork_server(supervisor, tmp_path_factory):
    return await ForkServer.start(supervisor, tmp_path_factory.mktemp("fork-server") / "log", FORK_SERVER)
