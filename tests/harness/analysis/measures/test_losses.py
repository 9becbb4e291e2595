"""What a failover lost, from histories in which every fact is planted."""

from harness.runfolder.records import FaultRecord
from tests.harness.analysis.planted import Planted


def failed_over(protocol, mode="async", target="a-db", **fields):
    times = {"struck_s": 3.0, "lifted_s": 3.0, "ready_s": 3.2}
    fault = FaultRecord(kind="failover", target=target, fired=True, standby=mode, **times)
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


def test_what_the_log_forgot_is_repaired_noticed_or_lost_in_silence():
    trial = failed_over("2pc", target="log")
    trial.op("restored", did="do0 do1").event(2.1, "logged", "restored").event(3.5, "restored", "restored")
    trial.op("defied", "unknown", did="do0").branch("defied", "a", defied=3.5)
    trial.op("run twice", did="do0 do1 do0 do1").event(2.1, "logged", "run twice")
    trial.op("broken later", "unknown", did="do0").event(5.0, "logged", "broken later")
    assert trial.analyse().summary.losses.model_dump() == {"repaired": 1, "noticed": 1, "silent": 1}


def test_with_no_failover_there_is_nothing_to_sort():
    assert Planted().op("whole", did="do0 do1").analyse().summary.losses is None
