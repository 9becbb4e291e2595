"""Every kind of fault, on real processes and sockets."""

import tomllib

import pytest

from harness.runfolder.history import trial_folders
from tests.support.running import PATIENT, indoubt, urls
from tests.support.waiting import until

NO_REFUSALS = "params.target.uniform=[1, 100]"


def all_consistent(done):
    assert done.status == 0, done.output
    assert {trial["verdict"] for trial in done.trials} == {"consistent"}, done.output


@pytest.mark.parametrize("protocol", ["2pc", "saga"])
async def test_a_server_is_killed_in_the_middle_of_an_operation(drive, wallet, protocol):
    async with drive(wallet, protocol, NO_REFUSALS) as run:
        killed = await run.strike("kill", "mysql", "half-done")
        run.send(4)
    assert run.summary["verdict"] == "consistent"
    assert killed.op_id and killed.struck_s < killed.lifted_s < killed.ready_s


async def test_servers_are_broken_at_overlapping_times(run):
    done = await run(
        """fault = [
            { kind = "kill", target = "mysql", at = "50ms", for = "200ms" },
            { kind = "kill", target = "broker", at = "100ms", for = "300ms" },
            { kind = "stop", target = "postgres", at = "500ms", for = "200ms" },
            { kind = "pause", target = "log", at = "800ms", for = "400ms" },
            { kind = "kill", target = "log", at = "1s", for = "400ms" },
            { kind = "stop", target = "service:wallets", at = "1200ms", for = "200ms" },
        ]""",
        own=True,
        sets=[*PATIENT, "load.rate=10", "load.duration=2s"],
    )
    all_consistent(done)
    two_phase, saga = (history.trial.faults for history in done.histories)
    assert [fault.fired for fault in two_phase] == [True, None, True, True, True, None]
    assert all(fault.fired for fault in saga)
    assert saga[0].struck_s + 0.2 <= saga[0].lifted_s or "lifted before its time" in saga[0].note


async def test_a_pause_shows_in_latency_and_holds_back_no_arrival(run):
    done = await run(
        'protocols = ["2pc"]\nfault = [{ kind = "pause", target = "coordinator", at = 0 }]',
        sets=["load.rate=8", "load.duration=3s", *PATIENT],
    )
    all_consistent(done)
    (trial,), (history,) = done.trials, done.histories
    pause = history.trial.faults[0]
    waiting = history.clients.query("sent_s < @pause.lifted_s < answered_s")
    assert trial["scheduled"] == 24 and len(waiting) > 1
    assert trial["reply_ms"]["max"] >= 1000 * (pause.lifted_s - waiting["scheduled_s"].min())


@pytest.mark.parametrize(
    ("protocol", "others"),
    [
        ("2pc", ["log"]),
        ("saga", ["service:bank", "log"]),
        ("saga-direct", ["log"]),
        ("choreography", ["service:bank"]),
        ("dual-write", []),
    ],
)
async def test_a_lost_answer_is_a_duplicate_only_for_a_protocol_with_no_memory(
    drive, wallet, protocol, others
):
    """Each loss has an operation to itself, or it could strike the resend of the one before."""
    losses = [("coordinator", "half-done"), ("mysql", "half-done"), *((other, None) for other in others)]
    async with drive(wallet, protocol, "load.retries=1", NO_REFUSALS, breakable=True) as run:
        for target, point in losses:
            await run.strike("drop-reply", target, point)
            await run.answered()
    resent = run.history.clients.query("resends > 0")
    assert list(resent["op_id"]) == [run.history.trial.faults[0].op_id]
    assert list(resent["outcome"]) == ["committed"]
    assert run.summary["violations"]["duplicate"] == (protocol == "dual-write")
    assert run.summary["verdict"] == ("violated" if protocol == "dual-write" else "consistent")


async def test_a_round_trip_time_is_added_and_a_partition_stops_the_traffic(run):
    done = await run(
        """network.rtt = "40ms"
        fault = [{ kind = "partition", target = "mysql", at = "300ms", for = "500ms" }]""",
        sets=["load.rate=8", *PATIENT],
    )
    all_consistent(done)
    for history in done.histories:
        cut, committed = history.trial.faults[0], history.clients.query("outcome == 'committed'")
        round_trips = {"2pc": 3, "saga": 4}[history.trial.protocol]
        assert (committed["answered_s"] - committed["sent_s"]).min() >= round_trips * 0.040
        assert (committed.query("@cut.struck_s < sent_s")["answered_s"] > cut.lifted_s).all()


async def test_duplicates_are_absorbed_only_by_an_inbox(run):
    done = await run(
        """protocols = ["saga", "choreography", "saga-no-inbox", "2pc"]
        fault = [{ kind = "duplicate", target = "broker", at = 0 }]""",
        sets=PATIENT,
    )
    assert done.status == 0, done.output
    assert done.of("saga-no-inbox")["violations"]["duplicate"] > 0
    assert done.of("2pc")["faults"][0]["fired"] is None
    for history in done.histories[:2]:
        assert (history.events["mark"] == "duplicate").sum() > 5


async def test_an_operator_who_rolls_back_by_hand_breaks_2pc(run):
    done = await run(
        """fault = [{ kind = "heuristic", target = "postgres", point = "half-done" }]""",
        sets=["load.duration=200ms", *PATIENT],
    )
    assert done.status == 1, done.output
    assert done.verdicts == {"2pc": "violated", "saga": "consistent"}
    assert done.of("2pc")["violations"]["partial"] == done.of("2pc")["violations"]["invariant"] == 1


@pytest.mark.parametrize("protocol", ["2pc", "saga"])
async def test_the_second_coordinator_finishes_the_work_of_one_that_stays_down(drive, wallet, protocol):
    sets = "coordinators=2", "tuning.lease=500ms", "load.retries=1", NO_REFUSALS
    async with drive(wallet, protocol, *sets) as run:
        killed = await run.strike("kill", "coordinator", "half-done")
        for store in run.stores.values():
            await until(lambda store=store: store.witnesses(op_ids=[killed.op_id], limit=1))
        run.send(2)
        await run.answered()
    assert (run.summary["verdict"], run.summary["outcomes"]["unknown"]) == ("consistent", 0)


async def test_a_paused_coordinator_that_wakes_does_not_contradict_its_successor(drive, wallet):
    async with drive(wallet, "2pc", "coordinators=2", "tuning.lease=500ms") as run:
        paused = await run.strike("pause", "coordinator", "before-log-commit")
        await until(lambda: run.has_passed("coordinator:2", "after-recovery-rollback"))
    assert run.summary["verdict"] == "consistent"
    story = run.history.events.query("op_id == @op_id", local_dict={"op_id": paused.op_id})
    assert story.query("point == 'after-log-commit'")["detail"].iloc[0] == "the log says aborted"


async def test_chaos_is_saved_as_a_scenario_that_replays(run, servers, tmp_path):
    done = await run(
        'protocols = ["saga"]\nchaos.every = "400ms"',
        sets=["load.retries=1", "load.rate=8", "load.duration=3s", *PATIENT],
    )
    all_consistent(done)
    saved = trial_folders(done.folder)[0] / "scenario.toml"
    assert len(tomllib.loads(saved.read_text())["fault"]) >= 3
    again = indoubt("run", saved, out=tmp_path / "again", env=urls(servers))
    assert again.trials[0]["verdict"] != "violated"
    faults = [
        [(fault["kind"], fault["target"]) for fault in each.trials[0]["faults"]] for each in (done, again)
    ]
    assert faults[0] == faults[1]


async def test_a_fault_that_never_fires_makes_the_trial_inconclusive(run):
    done = await run(
        """protocols = ["saga"]
        fault = [{ kind = "kill", target = "coordinator", point = "before-save-undo" }]""",
        sets=[NO_REFUSALS, "load.duration=1s", "load.rate=90", *PATIENT],
    )
    assert (done.status, done.verdicts) == (3, {"saga": "inconclusive"})


async def test_a_fault_that_no_operation_could_reach_in_time_strikes_in_overtime(run):
    """The coordinator is down for the whole load, as if its restart were slow."""
    done = await run(
        """protocols = ["saga-direct"]
        fault = [
            { kind = "kill", target = "coordinator", at = 0 },
            { kind = "kill", target = "coordinator", point = "half-done", at = "200ms", for = "100ms" },
        ]
        case = [{ name = "safety" }, { name = "objectives", slo.success = 0.5 }]""",
        sets=["load.rate=5", "load.duration=400ms", NO_REFUSALS, *PATIENT],
    )
    assert [trial["verdict"] for trial in done.trials] == ["consistent", "inconclusive"], done.output
    late = done.trials[0]["faults"][1]
    assert late["struck_s"] > 0.4 and late["down_s"] >= 0.1
    assert any("only after load.duration" in warning for warning in done.trials[0]["warnings"])


async def test_operations_follow_a_fault_that_came_after_the_load_or_let_none_through(run):
    """Each case schedules one operation."""
    done = await run(
        """protocols = ["2pc"]
        fault = [{ kind = "kill", target = "coordinator", point = "before-log-commit", for = "100ms" }]
        case = [
            { name = "late", step.debit.delay = "600ms", load = { rate = 5, duration = "200ms" } },
            { name = "in time", load = { rate = 1, duration = "1s" } },
        ]""",
        sets=[NO_REFUSALS, *PATIENT],
    )
    all_consistent(done)
    for history in done.histories:
        assert (history.clients["sent_s"] > history.trial.faults[0].ready_s).sum() == 3


async def test_excess_work_is_refused_and_has_no_effect(run):
    done = await run('tuning.max_in_flight = 4\nstep.credit.delay = "500ms"', sets=["load.rate=80", *PATIENT])
    all_consistent(done)
    for trial in done.trials:
        assert trial["outcomes"]["aborted"] > 20
        assert trial["applied"] == trial["outcomes"]["committed"] > 0
        assert trial["reply_ms"]["p50"] >= 10_000  # failing fast never looks fast
