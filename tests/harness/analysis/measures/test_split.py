"""Lock times and the parts of a reply time, in trials whose every instant is chosen."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coordinators.marks import BATCHED, Mark
from harness.report import write_report
from harness.runfolder.records import KindRecord, StepRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report.reading import rows
from tests.harness.report.synthetic import save

STEPS = [
    StepRecord(name="debit", store="a", undo=True, key="a/{source}"),
    StepRecord(name="credit", store="b", key="b/{target}"),
]
THERE = KindRecord(name="there", steps=STEPS)
BACK = KindRecord(name="back", steps=STEPS[::-1])


def statement(trial, op_id, step, sent, answered, mark="wrote"):
    store = trial.trial.kinds[trial.kinds[op_id]].steps[step].store
    columns = {"store": store, "step": step, "verb": "do", "attempt": f"{op_id}/x1"}
    trial.event(sent, "started", op_id, **columns).event(answered, mark, op_id, value=1, **columns)


def transfer(trial, op_id, at, source=1, waits=0.0):
    """Ten milliseconds for each exchange with a server, and so 50 in all."""
    t = at + waits
    trial.op(op_id, at=at, answered=t + 0.05, did="do0 do1", params={"source": source, "target": op_id})
    statement(trial, op_id, 0, at, t + 0.01)
    statement(trial, op_id, 1, t + 0.01, t + 0.02)
    for store in "ab":
        times = {"prepare_sent": 0.02, "prepared": 0.03, "commit_sent": 0.04, "committed": 0.05}
        trial.branch(op_id, store, **{mark: t + after for mark, after in times.items()})
    return trial.event(t + 0.0399999, "logged", op_id, value=0.0099999)


def parts(split):
    return {name: round(ms) for name, ms in split.parts_ms.items() if round(ms)}


def test_each_stretch_lands_in_its_part_and_branches_side_by_side_count_once():
    typical = transfer(Planted("2pc", [THERE]), "only", 2).analyse().summary.time_split.typical
    assert parts(typical) == {"steps": 20, "prepare": 10, "log": 10, "commit": 10}
    assert (typical.round_trips, typical.fsyncs) == (5, 3)


def test_a_try_that_was_not_serialized_is_a_part_of_its_own_with_its_pause():
    trial = transfer(Planted("2pc", [THERE]), "only", 2.03)
    trial.rows["clients"][0] |= {"scheduled_s": 2.0, "sent_s": 2.0}
    statement(trial, "only", 0, 2.0, 2.02, "failed")
    trial.event(2.03, "not-serialized", "only", value=0.03).event(2.04, "not-serialized")
    summary = trial.analyse().summary
    whole = {"steps": 20, "prepare": 10, "log": 10, "commit": 10}
    assert parts(summary.time_split.typical) == {"serialization": 30, **whole}
    assert summary.serialization_failures == 1


def test_a_wait_for_a_lock_is_neither_step_time_nor_time_locked():
    trial = Planted("2pc", [THERE])
    transfer(trial, "holder", 2)
    transfer(trial, "waiter", 2.02, waits=0.03)
    for n in (3, 4):
        transfer(trial, f"alone {n}", n, source=n)
    summary = trial.analyse().summary
    assert parts(summary.time_split.slow) == parts(summary.time_split.typical) | {"lock_wait": 30}
    assert summary.locked_ms.max == pytest.approx(40)
    hottest = summary.hottest_key
    assert (hottest.key, hottest.share, hottest.locked_ms) == ("a/1", 0.5, pytest.approx(40))
    assert hottest.ceiling_per_s == pytest.approx(50)


@pytest.mark.parametrize("shared", [True, False])
def test_the_record_gives_a_lock_that_is_never_free_as_the_cause_of_a_miss(tmp_path, shared):
    trial = Planted("2pc", [THERE], rate_per_s=25, duration_s=2, slo={"reply_p50": 0.01})
    for n in range(50):
        transfer(trial, f"t1-{n}", 1 + n / 25, source=1 if shared else n)
    (row,) = rows(write_report([save(tmp_path, [trial])]), "objectives")
    assert ("Why" in row and "a/1" in row["Why"].text) == shared


def test_goodput_cannot_pass_the_ceiling_when_only_cold_operations_get_through():
    trial = Planted("2pc", [THERE], duration_s=2)
    for n in range(40):
        transfer(trial, f"cold {n}", 2, source=n + 2)
    transfer(trial, "hot", 2)
    for n in range(400):
        trial.op(f"late {n}", "aborted", params={"source": 1, "target": f"late {n}"})
    for n in range(40):
        trial.op(f"cheap {n}", did="do0 do1", params={"source": n + 50, "target": f"cheap {n}"})
    summary = trial.analyse().summary
    assert (summary.hottest_key.key, summary.goodput_per_s) == ("a/1", 40.5)
    assert summary.hottest_key.ceiling_per_s >= summary.goodput_per_s


@pytest.mark.parametrize(("crossed", "broke"), [(True, 1), (False, 0)])
def test_a_timeout_that_broke_a_deadlock_across_stores_is_counted_apart(crossed, broke):
    trial = Planted("2pc", [THERE, BACK])
    trial.op("victim", "aborted", answered=3.2, params={"source": 1, "target": 1})
    trial.op("other", answered=3.3, kind=1, did="do0 do1", params={"source": 2 - crossed, "target": 1})
    statement(trial, "victim", 0, 2, 2.01)
    statement(trial, "other", 0, 2, 2.01)
    statement(trial, "victim", 1, 2.02, 3.02, mark="lock-timeout")
    trial.event(3.03, "released", "victim", store="a", attempt="victim/x1")
    statement(trial, "other", 1, 2.03, 3.04)
    for store in "ab":
        trial.branch("other", store, prepare_sent=3.1, prepared=3.15, commit_sent=3.2, committed=3.25)
    timeouts = trial.analyse().summary.lock_timeouts
    assert (timeouts.count, timeouts.broke_deadlock) == (1, broke)


ACTION_MARKS = [Mark.STARTED, Mark.READ, Mark.WROTE, Mark.APPLY_SENT, Mark.APPLIED, Mark.FAILED]
OTHER_MARKS = [Mark.LOGGED, Mark.DELAYED, Mark.PUBLISHED, Mark.RELEASED, Mark.LOCK_TIMEOUT]


@settings(max_examples=50)
@given(
    events=st.lists(
        st.tuples(st.floats(1.5, 9), st.sampled_from(ACTION_MARKS + OTHER_MARKS), st.floats(0, 2)),
        max_size=12,
    ),
    outcome=st.sampled_from(["committed", "rejected", "aborted", "unknown"]),
    answered=st.floats(2.001, 7),
)
def test_whatever_was_recorded_the_parts_add_up_to_the_reply_time(events, outcome, answered):
    trial = Planted(kinds=[THERE]).op("one", outcome, answered=answered, params={"source": 1, "target": 1})
    for t_s, mark, value in [(2.0005, Mark.READ, 1), *events]:
        trial.event(t_s, mark.value, "one", store="a", step=0, verb="do", value=value)
    summary = trial.analyse().summary
    found = summary.time_split.typical.parts_ms.values()
    assert min(found) >= 0
    assert sum(found) == pytest.approx(summary.reply_ms.p50, abs=0.01)


def test_a_write_that_went_with_an_unanswered_prepare_is_locked_for_as_long_as_its_branch():
    trial = Planted("2pc", [THERE])
    transfer(trial, "usual", 2)
    trial.op("cut off", at=3, answered=6, outcome="unknown", params={"source": 2, "target": 2})
    columns = {"store": "a", "step": 0, "verb": "do", "attempt": "cut off/x1"}
    trial.event(3, "started", "cut off", **columns)
    trial.event(3, "prepare-sent", "cut off", value=BATCHED, **columns)
    trial.branch("cut off", "a", listed=4, rollback_sent=4.99, rolled_back=5)
    assert trial.analyse().summary.locked_ms.max == pytest.approx(2000)


def test_steps_that_share_one_commit_are_never_exposed_though_its_answer_is_lost():
    both = KindRecord(name="both", steps=[STEPS[0], StepRecord(name="credit", store="a")])
    trial = Planted("2pc", [both])
    trial.op("one", at=2, answered=4, did="do0 do1", params={"source": 1})
    trial.branch("one", "a", commit_sent=2.1)
    assert trial.analyse().summary.exposed_ms.max == 0
