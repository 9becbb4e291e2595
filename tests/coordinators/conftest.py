import asyncio
import time

import pytest

from coordinators import model
from coordinators.retry import until_done
from coordinators.runtime import lease
from coordinators.saga import log as saga_log
from coordinators.twophase import log as decision_log
from tests.coordinators.cluster import Cluster
from tests.coordinators.stores.bank import open_bank, revive

LOG_TABLES = ("saga", "decision", "lease")


class StoppedClock:
    def __init__(self):
        self._ns = time.time_ns()

    def time_ns(self):
        return self._ns

    def advance(self, seconds):
        self._ns += round(1e9 * seconds)


@pytest.fixture
def clock(monkeypatch):
    """Stops `now_ms`, so that only the test spends a retry budget. The loop's timers still run."""
    monkeypatch.setattr(model, "time", stopped := StoppedClock())
    return stopped


@pytest.fixture(scope="session")
async def databases(servers):
    async with (
        open_bank(servers["postgres"]) as postgres,
        open_bank(servers["mysql"]) as mysql,
        open_bank(servers["log"], *lease.SCHEMA, *saga_log.SCHEMA, *decision_log.SCHEMA) as log,
    ):
        yield postgres, mysql, log


@pytest.fixture
async def cluster(databases, servers, fork_server, tmp_path):
    async with (
        databases[0].client() as postgres,
        databases[1].client() as mysql,
        databases[2].client() as log,
    ):
        cluster = Cluster(
            {"postgres": postgres, "mysql": mysql}, log, servers["broker"], fork_server, tmp_path
        )

        async def reset():
            await revive(servers["broker"])
            await cluster.roll_back_all()
            for bank in databases[:2]:
                await bank.reset()
            await databases[2].reset(*(f"DELETE FROM indoubt_{name}" for name in LOG_TABLES))

        try:
            yield cluster
            await cluster.close()
        finally:
            async with asyncio.timeout(120):  # after a failure, a branch may still be on its way
                await until_done(reset, log.points)
