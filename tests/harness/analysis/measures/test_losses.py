"""What a failover lost, from histories in which every fact is planted."""

from harness.runfolder.records import FaultRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report.answer.answered import answered, findings


def failed_over(protocol, mode="async", **fields):
    times = {"struck_s": 3.0, "lifted_s": 3.0, "ready_s": 3.2}
    fault = FaultRecord(kind="failover", target="a-db", fired=True, standby=mode, **times)
    return Planted(protocol, faults=[fault], **fields)


def two_phase(**fields):
    trial = failed_over("2pc", **fields)
    for op_id, outcome, did, in_a in (
        ("untouched", "committed", "do0 do1", {"committed": 2.1}),
        ("came back", "committed", "do0 do1", {"committed": [2.1, 3.5]}),
        ("found gone", "unknown", "do1", {"gone": 3.3, "mixed": 3.4}),
        ("forgotten", "committed", "do1", {"committed": 2.1}),
    ):
        trial.op(op_id, outcome, did=did).branch(op_id, "a", prepared=2.0, **in_a)
        trial.branch(op_id, "b", prepared=2.0, committed=2.1)
    return trial


def test_a_branch_is_repaired_noticed_or_lost_in_silence():
    summary = two_phase().analyse().summary
    assert summary.lost_writes == 2
    assert summary.losses.model_dump() == {"repaired": 1, "noticed": 1, "silent": 1}


def test_a_saga_repairs_a_step_by_running_it_again_or_by_turning_back():
    trial = failed_over("saga").op("again", did="do0 do1").action("again", "do0", applied=[2.0, 3.5])
    trial.op("turned back", "rejected").action("turned back", "do0", applied=2.0)
    trial.op("forgotten", did="do1").action("forgotten", "do0", applied=2.0)
    summary = trial.analyse().summary
    assert (summary.lost_writes, summary.losses.model_dump()) == (
        2,
        {"repaired": 2, "noticed": 0, "silent": 1},
    )


def test_with_no_failover_there_is_nothing_to_sort():
    assert Planted().op("whole", did="do0 do1").analyse().summary.losses is None


def test_replication_is_blamed_only_where_it_was_asynchronous_and_lost_something():
    safe = failed_over("2pc", "sync", number=2, settings={"case": "sync"}).op("whole", did="do0 do1")
    found = answered([two_phase(settings={"case": "async"}), safe])
    assert "lost 2 acknowledged writes, because a-db replicated asynchronously" in found.headline
    assert "With a synchronous standby, nothing was lost." in found.headline
    assert (
        "repaired 1, noticed and recorded 1 for a person, and left 1 broken in silence"
        in findings(found)["2pc"]
    )

    broken_anyway = failed_over("saga").op("half", "unknown", did="do0")
    assert "asynchronously" not in answered([broken_anyway]).headline
