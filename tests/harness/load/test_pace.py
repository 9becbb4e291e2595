"""The generator's arithmetic: schedules whose rate changes, and a worker's view of the master's clock."""

from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.commands.run import CATALOG
from harness.load.clock import Offset
from harness.load.job import Job
from harness.load.schedule import Schedule
from harness.scenario.file import load_scenario
from workloads.errors import InputError
from workloads.schedule import Draw, arrivals


def job(*sets, live=False):
    sets = ["load.warmup=2s", "load.duration=20s", "load.rate=50", *sets]
    setting = load_scenario("steady", catalog=CATALOG, sets=sets).plans[0].setting
    return Job("2pc", setting.workload, 1, "t1-", setting.load, [], None, 0.0, Path(), live)


def drain(schedule):
    while schedule.next_s() is not None:
        yield schedule.take()


def test_a_steady_rate_gives_the_workloads_own_schedule():
    steady = job("variant=bystanders")
    expected = list(arrivals(steady.workload, seed=1, rate_per_s=50, seconds=22, prefix="t1-"))
    found = list(drain(Schedule(steady)))
    assert [a._replace(at_s=0) for a in found] == [a._replace(at_s=0) for a in expected]
    assert [a.at_s for a in found] == pytest.approx([a.at_s for a in expected])


def test_a_new_rate_moves_times_and_nothing_else():
    saved, live = job('load.change=[{at="10s", rate=200}]'), Schedule(job(live=True))
    early = list(islice(drain(live), 100))
    live.change(10.0, 200.0)
    replayed, clicked = list(drain(Schedule(saved))), [*early, *drain(live)]
    assert saved.load.mean_rate_per_s == 125
    assert len(replayed) == 12 * 50 + 10 * 200
    draw = Draw(saved.workload, 1, "t1-")
    for found in (replayed, clicked):
        times = [arrival.at_s for arrival in found]
        assert times == sorted(times) and times[-1] <= 22
        assert sum(at_s < 12 for at_s in times) == pytest.approx(600, rel=0.15)
        assert sum(at_s >= 12 for at_s in times) == pytest.approx(2000, rel=0.1)
        assert [(a.kind, a.params) for a in found] == [draw.at(seq) for seq in range(len(found))]


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        (['load.change=[{at="20s", rate=5}]'], "load.change.1.at: must be less than load.duration"),
        (["load.change=[{at=1, rate=5}, {at=1, rate=6}]"], "another change has this time"),
        (["load.change=[{at=1, rate=0}]"], "load.change.1.rate: must be a number"),
        (["load.clients=4", "load.change=[{at=1, rate=5}]"], "a closed loop has no rate"),
        (["load.duration=1000s", "load.change=[{at=1, rate=100000}]"], "the limit is 5,000,000"),
    ],
)
def test_a_change_that_cannot_happen_is_refused(sets, cause):
    with pytest.raises(InputError, match=cause):
        job(*sets)


@given(
    st.just(0) | st.integers(-(10**9), 10**9),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500)), min_size=1),
)
def test_a_clock_is_off_by_no_more_than_the_quickest_message(true_offset, delays):
    offset = Offset()
    for asked, (there, back) in enumerate(delays):
        offset.correct(asked, asked + there + true_offset, asked + there + back)
    assert -min(back for _, back in delays) <= offset.s - true_offset <= min(there for there, _ in delays)
    assert true_offset or not offset.s
