"""When a fault strikes. The faults are the real ones; their targets only count."""

import asyncio
import time
from unittest.mock import AsyncMock, Mock

import pytest

from harness.engines.table import ENGINES
from harness.faults.outages import Outages
from harness.faults.schedule import FaultSchedule
from harness.faults.targets import Targets
from harness.scenario.file import load_scenario
from harness.scenario.model import Fault
from harness.systems.table import CATALOG


def targets(*sets):
    setting = load_scenario("steady", catalog=CATALOG, sets=["workload=points", *sets]).plans[0].setting
    redis = AsyncMock(engine=ENGINES["redis"])
    nodes, network = {"coordinator": AsyncMock()}, Mock(to_standbys=[])
    return Targets(setting, "", (), True, nodes, {"redis": redis}, {}, network, Outages())


async def begun(work):
    """The task, once it has done all that needs no timer."""
    task = asyncio.create_task(work)
    for _ in range(50):
        await asyncio.sleep(0)
    return task


async def test_a_fault_keeps_its_time_however_late_its_work_begins():
    clock = [0]
    record, work = FaultSchedule(targets(), lambda: clock[0]).inflict(
        Fault("kill", "coordinator", for_s=0.01), 3600
    )
    clock[0] = 3600
    await work
    assert (record.fired, record.struck_s) == (True, 3600)


@pytest.mark.parametrize(("appendfsync", "waits"), [("off", True), ("always", False)])
async def test_a_kill_that_is_to_lose_a_write_waits_for_one(appendfsync, waits):
    aimed = targets(f"redis.appendfsync={appendfsync}")
    record, work = FaultSchedule(aimed, time.monotonic).inflict(Fault("kill", "redis", for_s=0.01))
    task = await begun(work)
    assert record.fired != waits
    aimed.committed_s[0] = time.monotonic()
    await task
    assert record.fired


async def test_a_fault_that_never_had_a_write_to_lose_says_so():
    schedule = FaultSchedule(targets("redis.appendfsync=off"), time.monotonic)
    record, work = schedule.inflict(Fault("kill", "redis"))
    task = await begun(work)
    schedule.heal()
    await task
    assert (record.fired, record.note) == (False, "nothing was committed there that it could lose")
