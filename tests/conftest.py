import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from harness.engines.options import ServerOptions
from harness.processes.supervisor import Supervisor
from tests.support import blanks
from tests.support.servers import open_servers

pytest_plugins = [
    f"tests.support.{name}"
    for name in (
        "needs",
        "driven",
        "golden",
        "hanging",
        "own_servers",
        "sharing",
        "till",
        "wallet",
        "workload_files",
    )
]

# A busy machine must not fail a test, and every run draws the same examples.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

gc.disable()  # until the tests are collected, which makes much and frees little
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin in each process that is started
blanks.begin()
blanks.use()


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)  # as the command line does
    gc.enable()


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
def fork_server(supervisor, tmp_path_factory):
    from tests.support import warm  # it notes the environment as it is imported

    return warm.fork_server(supervisor, tmp_path_factory.mktemp("fork-server") / "log")
