"""What the panel says of each fault, and saves."""

import asyncio
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest

from harness.engines.findings import Finding, Level
from harness.engines.table import ENGINES
from harness.scenario.model import Fault
from harness.web import clicks as module
from harness.web.clicks import Clicks
from harness.web.offers import offers
from tests.harness.faults.stand_in import PLAN, Trial
from workloads.errors import InputError
from workloads.loader import load_workload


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


async def test_healing_withdraws_a_kill_that_waits_for_its_targets_restart(trials):
    clicks, restarted = Clicks(trials), asyncio.Event()
    for trial in trials:
        trial.nodes["coordinator"].start.side_effect = restarted.wait
    clicks.inflict(Fault("kill", "coordinator", for_s=0.001))
    await until(clicks, ["healing"] * 2)
    clicks.inflict(Fault("kill", "coordinator", for_s=600))
    await asyncio.sleep(0)
    clicks.heal()
    restarted.set()
    await until(clicks, ["healed"] * 2, ["withdrawn"] * 2)
    assert [fault.for_s for fault in clicks.faults] == [0.001]
    trials[0].nodes["coordinator"].kill.assert_called_once()


async def test_a_partition_is_not_healed_while_another_cuts_its_links_nor_if_it_met_no_traffic(trials):
    clicks = Clicks(trials)
    for for_s in (0.001, None):
        clicks.inflict(Fault("partition", "coordinator", for_s=for_s))
    await asyncio.sleep(0)
    trials[0].link.chunks += 1
    first, _ = await until(clicks, ["still cut off", "met no traffic"], ["in force"] * 2)
    assert not first["over"]
    clicks.heal()
    first, _ = await until(clicks, *[["healed", "met no traffic"]] * 2)
    assert first["protocols"]["2pc"]["ended_s"] == trials[0].faults[1][1].lifted_s


async def test_a_kill_after_which_mysql_itself_could_lose_a_branch_is_refused():
    mysql = AsyncMock(engine=ENGINES["mysql"], storage=ENGINES["mysql"].storage, can=Mock(), kill_hazard=None)
    two_phase, other, saga = (Trial(name, {"mysql": mysql}) for name in ("2pc", "2pc", "saga"))
    kill = Fault("kill", "mysql", for_s=0.001)
    Clicks([two_phase, other]).inflict(kill)
    other.deployment.layout.service = Mock()
    with pytest.raises(InputError, match="may both prepare branches on mysql"):
        Clicks([two_phase, other]).inflict(kill)
    mysql.kill_hazard = Finding(Level.UNFIT, "no new binary log", "GRANT RELOAD")
    with pytest.raises(InputError, match="GRANT RELOAD"):
        Clicks([two_phase]).inflict(kill)
    (clicks := Clicks([saga])).inflict(kill)
    await until(clicks, ["healed"])


def test_each_kind_is_offered_with_the_keys_that_it_takes_and_its_true_length(trials):
    found = offers(trials)
    assert [found["keys"][kind] for kind in ("kill", "delay", "drop-reply")] == [
        ["for"],
        ["from", "by", "for"],
        [],
    ]
    assert [kind for kind, words in found["without_length"].items() if words != "until healed"] == [
        "failover",
        "reset",
    ]


def test_only_the_points_within_the_workloads_reach_are_offered(trials):
    def points():
        return {point["name"]: point["takes"] for point in offers(trials)["points"]}

    transfer = points()
    assert [transfer[name] for name in ("half-done", "before-save-rejected", "before-resume")] == [
        "",
        "a refusal",
        "an earlier crash",
    ]
    assert not [name for name in transfer if any(word in name for word in ("call", "confirm", "follow-up"))]
    checkout = replace(PLAN.setting, workload=load_workload("checkout", base=Path()))
    trials[1].plan = replace(trials[1].plan, setting=checkout)
    assert "before-publish-confirm" in points()
