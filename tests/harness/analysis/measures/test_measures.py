import pandas as pd
import pytest
from pytest import approx

from harness.runfolder.records import Branch, Cost, FaultRecord, KindRecord, StepRecord
from tests.harness.analysis.planted import Planted


def two_phase(outcome="committed", did="do0 do1"):
    planted = Planted("2pc").op("x", outcome, did=did)
    return planted.branch("x", "a", prepare_sent=2.01, prepared=2.02, commit_sent=2.04, committed=2.05)


def times(row):
    return [row[f"{name}_ms"] for name in ("reply", "settle", "in_doubt", "exposed")]


def test_the_four_measures_of_two_phase_commit():
    planted = two_phase().branch("x", "b", prepare_sent=2.01, prepared=2.03, commit_sent=2.04, committed=2.07)
    assert times(planted.row("x")) == approx([100, 70, 50, 20])


def test_a_saga_is_exposed_until_its_undo_and_never_in_doubt():
    planted = Planted().op("x", "rejected", did="do0 undo0")
    planted.action("x", "do0", applied=2.02).action("x", "undo0", applied=2.08)
    assert times(planted.row("x")) == approx([100, 80, float("nan"), 60], nan_ok=True)
    assert planted.analyse().summary.in_doubt_ms is None


def test_no_change_gives_no_sample_of_exposure():
    assert Planted().op("x", "rejected").analyse().summary.exposed_ms.count == 0


def test_reply_counts_from_the_schedule_and_failing_fast_never_looks_fast():
    planted = Planted().op("late", answered=4.0, sent_s=3.9).op("refused", "rejected", answered=2.001)
    planted.op("aborted", "aborted", answered=2.001).op("slow", "unknown", answered=9.0)
    planted.op("unsent", "unknown", sent_s=None, answered_s=None)
    result = planted.analyse()
    assert result.operations["reply_ms"].tolist() == approx([2000, 1, 5000, 7000, 5000])
    assert not result.summary.generator.on_time
    assert len(result.summary.warnings) == 2


def test_counts_include_warm_up_and_timings_and_goodput_do_not():
    planted = Planted().op("warm", at=0.1, answered=0.9, did="do0 do1").op("x", did="do0 do1")
    planted.op("refused", "rejected").op("answered late", at=10.9, answered=11.2, did="do0 do1")
    summary = planted.op("lost", "unknown", at=0.5).analyse().summary
    assert (summary.scheduled, summary.applied, summary.success) == (5, 3, 0.8)
    assert (summary.goodput_per_s, summary.reply_ms.count) == (0.1, 3)
    assert summary.reply_ms.max == approx(300)


@pytest.mark.parametrize(("count", "too_few"), [(100, ["p99"]), (300, [])])
def test_percentiles_are_real_samples_and_thin_ones_are_marked(count, too_few):
    planted = Planted()
    for n in range(1, count + 1):
        planted.op(str(n), "rejected", answered=2 + n / 1000)
    reply = planted.analyse().summary.reply_ms
    assert (reply.p50, reply.p99, reply.max) == approx((count / 2, count * 0.99, count))
    assert (reply.too_few_for, reply.worst_op) == (too_few, str(count))


@pytest.mark.parametrize("observation", ["gone", "unlisted", "seen", "scan"])
def test_a_commit_whose_answer_died_is_bounded_by_the_first_later_observation(observation):
    planted = two_phase().branch("x", "b", prepare_sent=2.01, prepared=2.03, commit_sent=2.04, gone=9.0)
    if observation == "scan":
        planted.event(2.5, "scanned", store="b", value=0.49).event(3.0, "scanned", store="b", value=0.01)
    elif observation == "seen":
        planted.action("x", "do1", seen=3.0)
    else:
        planted.branch("x", "b", **{observation: 3.0})
    row = planted.row("x")
    assert row.in_doubt_ms == approx(980)
    assert row.in_doubt_bounded


def test_a_prepare_whose_answer_died_counts_from_its_sending_if_it_was_ever_listed():
    planted = Planted("2pc").op("listed", "unknown").op("never arrived", "unknown")
    planted.branch("listed", "a", prepare_sent=2.01, listed=5.0, rollback_sent=5.1, rolled_back=5.11)
    planted.branch("never arrived", "a", prepare_sent=2.01)
    assert (planted.row("listed").in_doubt_ms, planted.row("listed").in_doubt_bounded) == (approx(3100), True)
    assert pd.isna(planted.row("never arrived").in_doubt_ms)


@pytest.mark.parametrize(("scan_s", "in_doubt_ms"), [(0.1, 2900), (4.0, 10)])
def test_a_branch_is_in_doubt_once_listed_even_if_its_coordinator_is_paused(scan_s, in_doubt_ms):
    planted = Planted("2pc").op("x", "aborted").event(2.01 + scan_s, "scanned", store="a", value=scan_s)
    planted.branch("x", "a", prepare_sent=2.0, listed=2.01, prepared=5.0, rolled_back=5.01)
    assert planted.row("x").in_doubt_ms == approx(in_doubt_ms)


def test_the_wait_between_attempts_is_not_in_doubt():
    planted = Planted("2pc").op("x", "aborted")
    planted.branch("x", "a", "first", prepared=2.0, rolled_back=2.1)
    assert planted.branch("x", "a", "second", prepared=3.0, rolled_back=3.2).row("x").in_doubt_ms == approx(
        300
    )


def test_a_step_whose_answer_died_is_exposed_from_its_sending():
    planted = Planted().op("x", "unknown", did="do0 do1").action("x", "do0", started=2.0, apply_sent=2.01)
    row = planted.action("x", "do1", started=5.0, applied=5.01).row("x")
    assert (row.exposed_ms, row.exposed_bounded, row.settle_bounded) == (approx(3000), True, False)


def test_an_interval_still_open_counts_at_its_age():
    planted = two_phase("unknown", "do0").branch("x", "b", prepare_sent=2.01, prepared=2.03)
    planted.trial.evidence.prepared = [Branch(store="b", attempt="x/x1", op_id="x")]
    assert times(planted.row("x"))[1:] == approx([18_000, 17_980, 17_950])
    assert planted.analyse().summary.in_doubt_ms.open == 1


def crashed(planted):
    times = {"struck_s": 2.06, "lifted_s": 5.06, "ready_s": 5.56}
    planted.trial.faults = [FaultRecord(kind="kill", target="coordinator", fired=True, **times)]
    return planted.analyse()


def test_recovery_splits_into_down_restart_and_repair():
    planted = two_phase("unknown").branch("x", "b", prepared=2.03, commit_sent=5.7, committed=5.76)
    planted.op("later", at=5.6, did="do0 do1").branch("later", "a", prepared=5.61, committed=9.0)
    planted.op("waited", at=4.0, answered=6.06, did="do0 do1")
    result = crashed(planted)
    fault = result.summary.faults[0].model_dump()
    parts = [fault[f"{key}_s"] for key in ("down", "restart", "repair", "heal", "catch_up")]
    assert parts == approx([3, 0.5, 0.2, 0.7, 0.5])
    assert fault["in_doubt"] == {"most_at_once": 1, "longest_ms": approx(3740), "open": False}
    timeline = result.timeline.set_index("t_s")
    assert timeline.loc[[0.75, 1.25, 2.25], "in_doubt"].tolist() == approx([0, 0.96, 1])


def test_what_a_fault_held_up_has_the_same_window_as_every_other_time():
    planted = Planted()
    for op_id, at in (("warming", 0.5), ("measured", 2.0)):
        planted.op(op_id, at=at, answered=6, did="do0 do1")
        planted.action(op_id, "do0", applied=at + 0.05).action(op_id, "do1", applied=6)
    summary = crashed(planted).summary
    assert summary.faults[0].exposed.longest_ms == summary.exposed_ms.max == approx(3950)


def test_work_that_never_finishes_has_no_repair_time():
    fault = crashed(Planted().op("x", "unknown", did="do0").action("x", "do0", applied=2.05)).summary.faults[
        0
    ]
    assert (fault.repair_s, fault.exposed.open) == (None, True)


def test_a_look_is_possibly_dirty_only_over_anothers_undone_write_to_its_key():
    steps = [
        StepRecord(name="read", store="a", undo=True, writes=False, key="stock/{item}"),
        StepRecord(name="take", store="a", undo=True, key="stock/{item}"),
        StepRecord(name="pay", store="b"),
    ]
    planted = Planted(kinds=[KindRecord(name="buy", steps=steps)])

    def buy(op_id, item, at, did, **take):
        planted.op(op_id, "rejected", at, did=did, params={"item": item})
        planted.action(op_id, "do0", started=at, applied=at + 0.01).action(op_id, "do1", **take)

    buy("undone", 1, 2.0, "do0 do1 undo1 undo0", started=2.0, applied=2.005)
    planted.action("undone", "undo1", applied=3.0)
    buy("kept", 2, 2.0, "do0 do1 do2", started=2.02, applied=2.03)
    for op_id, item, at in (("during", 1, 2.5), ("after", 1, 3.5), ("other key", 2, 2.5)):
        buy(op_id, item, at, "do0 undo0", started=at + 0.02, refused=at + 0.03)
    result = planted.analyse()
    for column in ("possibly_dirty_read", "possibly_dirty_refusal"):
        assert result.operations.query(column)["op_id"].tolist() == ["during"]
    assert list(result.summary.isolation.model_dump().values()) == [5, 1, 3, 1]


def test_messages_reads_and_costs():
    planted = Planted().op("x", did="do0 do1").op("y", "rejected").op("warm", "rejected", at=0.1)
    for t_s, lag_ms in ((0.5, 99), (2, 1), (3, 3)):
        planted.event(t_s, "published", value=lag_ms)
    for mark in ("resent", "resent", "duplicate", "expired", "retry"):
        planted.event(2, mark, "x")
    planted.event(2, "backlog", value=7).event(3, "backlog", value=2)
    planted.rows["reads"] = [{"t_s": t_s, "torn": t_s < 3} for t_s in (0.5, 2, 3, 4, 5)]
    cpu_s = {"coordinator": 0.08, "locust": 0.015, "harness": 0.005}
    planted.trial.cost = Cost(cpu_s=cpu_s, counts={"fsyncs": 7}, machine_busy=0.95)
    summary = planted.analyse().summary
    messaging, cost = summary.messaging.model_dump(), summary.cost
    assert messaging.pop("relay_lag_ms")["max"] == 3
    assert messaging == {
        "published": 3,
        "max_backlog": 7,
        "resends": 2,
        "duplicates_absorbed": 1,
        "expired": 1,
    }
    assert (summary.torn_reads, summary.retries) == (0.25, 1)
    assert (cost.protocol_cpu_ms_per_op, cost.harness_cpu_share) == (40, 0.2)
    assert cost.counts_per_op == {"fsyncs": 3.5}
    assert "saturated" in summary.warnings[0]


def test_overload_is_not_charged_to_the_few_operations_that_were_answered():
    planted = Planted(cost=Cost(counts={"commits": 6})).op("x", did="do0 do1").op("y", "unknown")
    assert planted.analyse().summary.cost.counts_per_op == {"commits": None}


def test_a_total_of_cpu_that_lacks_a_process_is_not_given():
    cost = Cost(cpu_s={"postgres": 0.1, "locust": 0.1}, processes=["coordinator", "postgres"])
    found = Planted(cost=cost).op("x", did="do0 do1").analyse().summary.cost
    assert (found.protocol_cpu_ms_per_op, found.harness_cpu_share) == (None, None)
    assert found.cpu_ms_per_op["postgres"] == 100
