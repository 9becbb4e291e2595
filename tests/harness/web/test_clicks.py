"""What the panel says of each fault, and saves. The faults are the real ones; their target only counts."""

import asyncio
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from coordinators.points import Point
from harness.faults.outages import Outages
from harness.faults.schedule import FaultSchedule
from harness.faults.targets import Targets
from harness.scenario.file import load_scenario
from harness.scenario.model import Fault
from harness.systems.table import CATALOG
from harness.web import clicks as module
from harness.web.clicks import Clicks

SETTING = load_scenario("coordinator-crash", catalog=CATALOG).plans[0].setting
POINTS = (Point("half-done"),)


class Nodes(dict):
    @contextmanager
    def armed(self, *_):
        self.sprung = asyncio.Future()
        yield self.sprung


class Trial:
    now_s = staticmethod(time.monotonic)

    def __init__(self, protocol):
        self.nodes, self.faults = Nodes(coordinator=AsyncMock()), []
        self.plan = SimpleNamespace(protocol=protocol)
        self.deployment = Mock(**{"databases.servers": {}, "system.points": POINTS, "taps": None})
        targets = Targets(SETTING, "", POINTS, True, self.nodes, {}, {}, Mock(to_standbys=[]), Outages())
        self.fault_schedule = FaultSchedule(targets, self.now_s)

    def inflict(self, fault):
        record, work = self.fault_schedule.inflict(fault, fault.at_s)
        self.faults.append((fault, record))
        return asyncio.create_task(work)


@pytest.fixture
def trials():
    return [Trial("2pc"), Trial("saga")]


async def until(clicks, *phases):
    """Each fault's phases, in the two trials."""
    async with asyncio.timeout(60):
        while [[p["phase"] for p in each["protocols"].values()] for each in clicks.state()] != list(phases):
            await asyncio.sleep(0.001)
    return clicks.state()


@pytest.mark.parametrize("waits", [{"point": "half-done"}, {"at_s": 600}])
async def test_healing_withdraws_a_fault_that_still_waits(trials, waits):
    clicks = Clicks(trials)
    clicks.inflict(Fault("kill", "coordinator", for_s=5, **waits))
    await asyncio.sleep(0)
    clicks.heal()
    (shown,) = await until(clicks, ["withdrawn"] * 2)
    await clicks.close()
    assert (shown["over"], shown["lasted_s"]) == (True, None)
    assert (clicks.faults, [trial.faults for trial in trials]) == ((), [[], []])


async def test_a_fault_that_struck_one_protocol_is_kept_with_its_real_length(trials):
    clicks = Clicks(trials)
    clicks.inflict(Fault("kill", "coordinator", for_s=600, point="half-done"))
    await asyncio.sleep(0)
    trials[0].nodes.sprung.set_result((None, ["t1-1"]))
    await until(clicks, ["in force", "waiting"])
    assert [clicks.in_force(trial) for trial in trials] == [True, False]
    clicks.heal()
    (shown,) = await until(clicks, ["healed", "never fired"])
    await clicks.close()
    ((saved, record),) = trials[0].faults
    assert saved.for_s == shown["lasted_s"] == pytest.approx(record.lifted_s - record.struck_s, abs=0.0011)
    assert clicks.faults == (saved,)


async def test_a_fault_that_still_waits_at_the_end_never_fired(trials):
    clicks = Clicks(trials)
    clicks.inflict(Fault("kill", "coordinator", point="half-done"))
    await clicks.close()
    assert [record.fired for trial in trials for _, record in trial.faults] == [False, False]


async def test_no_pause_is_healed_or_out_of_view_while_the_target_is_frozen(trials, monkeypatch):
    monkeypatch.setattr(module, "SHOWN", 1)
    clicks = Clicks(trials)
    for for_s in (None, 0.001, 0.001):
        clicks.inflict(Fault("pause", "coordinator", for_s=for_s))
    shown = await until(clicks, ["in force"] * 2, ["still down"] * 2, ["still down"] * 2)
    assert [(each["over"], each["protocols"]["2pc"]["ended_s"]) for each in shown] == [(False, None)] * 3
    trials[0].nodes["coordinator"].start.assert_not_called()
    clicks.heal()
    (last,) = await until(clicks, ["healed"] * 2)
    assert (last["number"], last["for"]) == (3, "1ms")
    assert last["protocols"]["2pc"]["ended_s"] == trials[0].faults[0][1].ready_s


def test_each_kind_is_offered_with_the_keys_that_it_takes(trials):
    keys = Clicks(trials).offers["keys"]
    assert [keys[kind] for kind in ("kill", "delay", "drop-reply")] == [["for"], ["from", "by", "for"], []]
