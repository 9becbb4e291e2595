"""Ctrl-C, on servers that the run knows only by their URL and their commands."""

import os
import signal
from contextlib import AsyncExitStack

from harness.faults.pair import open_pair
from harness.scenario.model import Replica
from tests.support.outside import Outside
from tests.support.waiting import until

SCENARIO = """
workload = "transfer"
protocols = ["2pc"]
load = { rate = 10, warmup = 0, duration = "10m" }
server.postgres.replica.mode = "sync"
commands.postgres.failover = ["sh", "fail-over.sh"]
fault = [{ kind = "failover", target = "postgres", point = "half-done" }]
"""
# It asks the test for each of its two steps.
FAIL_OVER = "for step in kill promote; do touch $step; until [ -e $step.done ]; do sleep 0.02; done; done"


async def test_in_the_middle_of_a_failover_it_leaves_a_working_primary(servers, tmp_path):
    (tmp_path / "fail-over.sh").write_text(FAIL_OVER)
    async with AsyncExitStack() as stack:
        pair = await open_pair(servers["postgres"], Replica("sync"), tmp_path, stack, may_fail_over=True)
        await pair.begin()
        users = Outside({**servers, "postgres": pair})
        async with users.started(tmp_path, SCENARIO) as run:
            await run.until((tmp_path / "kill").exists)
            await pair.lose_primary()
            os.killpg(run.process.pid, signal.SIGINT)
            await run.until(lambda: "Waiting for commands.postgres.failover" in run.output)
            (tmp_path / "kill.done").touch()
            await until((tmp_path / "promote").exists)
            await pair.start()
            (tmp_path / "promote.done").touch()
            assert await run.wait() == 3, run.output
        assert await users.ask("postgres", "SELECT pg_is_in_recovery()") == [(False,)]
        assert await users.left(run.folder) == (set(), set()), run.output
