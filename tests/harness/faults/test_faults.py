"""Every kind of fault, through the command line, on real processes and sockets."""

import tomllib

from harness.runfolder.history import trial_folders
from tests.support.running import PATIENT, indoubt, urls


def all_consistent(done):
    assert done.status == 0, done.output
    assert {trial["verdict"] for trial in done.trials} == {"consistent"}, done.output


async def test_servers_are_killed_in_the_middle_of_an_operation_and_at_overlapping_times(run):
    done = await run(
        """
        [[case]]
        name = "at a point"
        load.duration = "1s"
        fault = [{ kind = "kill", target = "mysql", point = "half-done", for = "200ms" }]
        [[case]]
        name = "overlapping"
        fault = [
            { kind = "kill", target = "mysql", at = "50ms", for = "200ms" },
            { kind = "kill", target = "broker", at = "100ms", for = "300ms" },
            { kind = "stop", target = "postgres", at = "500ms", for = "200ms" },
            { kind = "pause", target = "log", at = "800ms", for = "400ms" },
            { kind = "kill", target = "log", at = "1s", for = "400ms" },
            { kind = "stop", target = "service:wallets", at = "1200ms", for = "200ms" },
        ]""",
        own=True,
        sets=PATIENT,
    )
    all_consistent(done)
    faults = {
        (each.trial.settings["case"], each.trial.protocol): each.trial.faults for each in done.histories
    }
    for protocol in ("2pc", "saga"):
        (killed,) = faults["at a point", protocol]
        assert killed.fired and killed.op_id
        assert killed.struck_s < killed.lifted_s < killed.ready_s
        assert killed.struck_s + 0.2 <= killed.lifted_s or "lifted before its time" in killed.note
    assert [fault.fired for fault in faults["overlapping", "2pc"]] == [True, None, True, True, True, None]
    assert all(fault.fired for fault in faults["overlapping", "saga"])


async def test_a_pause_shows_in_latency_and_holds_back_no_arrival(run):
    done = await run("""fault = [{ kind = "pause", target = "coordinator", at = 0, for = "1900ms" }]""")
    all_consistent(done)
    for trial, history in zip(done.trials, done.histories, strict=True):
        assert trial["scheduled"] == 66
        assert trial["reply_ms"]["p99"] > 1200
        pause = history.trial.faults[0]
        assert history.clients["sent_s"].between(pause.struck_s, pause.lifted_s).sum() > 20


async def test_a_lost_answer_is_a_duplicate_only_for_a_protocol_with_no_memory(run):
    done = await run(
        """protocols = ["2pc", "saga", "saga-direct", "choreography", "dual-write"]
        fault = [
            { kind = "drop-reply", target = "coordinator", point = "half-done" },
            { kind = "drop-reply", target = "mysql", point = "half-done", at = "300ms" },
            { kind = "drop-reply", target = "service:bank", at = "400ms" },
            { kind = "drop-reply", target = "log", at = "500ms" },
        ]""",
        sets=["load.retries=1", "params.target.uniform=[1, 100]", "load.rate=8", "load.duration=600ms"],
    )
    assert done.status == 0, done.output
    for trial, history in zip(done.trials, done.histories, strict=True):
        assert False not in [fault["fired"] for fault in trial["faults"]]
        resent = history.clients.query("resends > 0")
        assert list(resent["op_id"]) == [history.trial.faults[0].op_id]
        assert list(resent["outcome"]) == ["committed"]
        assert trial["violations"]["duplicate"] == (trial["protocol"] == "dual-write")


async def test_a_round_trip_time_is_added_and_a_partition_stops_the_traffic(run):
    done = await run(
        """network.rtt = "40ms"
        fault = [{ kind = "partition", target = "mysql", at = "500ms", for = "1s" }]""",
        sets=["load.rate=15"],
    )
    all_consistent(done)
    for history in done.histories:
        cut, committed = history.trial.faults[0], history.clients.query("outcome == 'committed'")
        round_trips = {"2pc": 3, "saga": 4}[history.trial.protocol]
        assert (committed["answered_s"] - committed["sent_s"]).min() >= round_trips * 0.040
        assert (committed.query("@cut.struck_s < sent_s")["answered_s"] > cut.lifted_s).all()


async def test_duplicates_are_absorbed_only_by_an_inbox(run):
    done = await run("""protocols = ["saga", "choreography", "saga-no-inbox", "2pc"]
        fault = [{ kind = "duplicate", target = "broker", at = 0 }]""")
    assert done.status == 0, done.output
    assert done.of("saga-no-inbox")["violations"]["duplicate"] > 0
    assert done.of("2pc")["faults"][0]["fired"] is None
    for history in done.histories[:2]:
        assert (history.events["mark"] == "duplicate").sum() > 10


async def test_an_operator_who_rolls_back_by_hand_breaks_2pc(run):
    done = await run(
        """fault = [{ kind = "heuristic", target = "postgres", point = "half-done" }]""",
        sets=["load.duration=300ms"],
    )
    assert done.status == 1, done.output
    assert done.verdicts == {"2pc": "violated", "saga": "consistent"}
    assert done.of("2pc")["violations"]["partial"] == done.of("2pc")["violations"]["invariant"] == 1


async def test_the_second_coordinator_finishes_the_work_of_one_that_stays_down(run):
    done = await run(
        """coordinators = 2
        tuning.lease = "500ms"
        fault = [{ kind = "kill", target = "coordinator", point = "half-done" }]""",
        sets=["load.duration=5s", "load.rate=15", "load.retries=1"],
    )
    all_consistent(done)
    for trial, history in zip(done.trials, done.histories, strict=True):
        assert trial["outcomes"]["unknown"] == 0
        fault = history.trial.faults[0]
        seen = history.events.query("op_id == @fault.op_id and mark == 'seen'")
        assert len(seen) == 2 and seen["t_s"].max() < fault.lifted_s


async def test_a_paused_coordinator_that_wakes_does_not_contradict_its_successor(run):
    done = await run(
        """coordinators = 2
        protocols = ["2pc"]
        tuning.lease = "500ms"
        fault = [{ kind = "pause", target = "coordinator", point = "before-log-commit" }]""",
        sets=["load.duration=3s"],
    )
    all_consistent(done)
    (history,) = done.histories
    story = history.events.query("op_id == @history.trial.faults[0].op_id")
    assert set(story.query("point == 'after-recovery-rollback'")["process"]) == {"coordinator:2"}
    assert story.query("point == 'after-log-commit'")["detail"].iloc[0] == "the log says aborted"


async def test_chaos_is_saved_as_a_scenario_that_replays(run, servers, tmp_path):
    done = await run(
        'protocols = ["saga"]\nchaos.every = "400ms"', sets=["load.retries=1", "load.duration=3s"]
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
        sets=["params.target.uniform=[1, 100]", "load.duration=1s", "load.rate=90", *PATIENT],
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
        sets=["load.rate=5", "load.warmup=0", "load.duration=400ms"],
    )
    assert [trial["verdict"] for trial in done.trials] == ["consistent", "inconclusive"], done.output
    late = done.trials[0]["faults"][1]
    assert late["struck_s"] > 0.4 and late["down_s"] >= 0.1
    assert any("only after load.duration" in warning for warning in done.trials[0]["warnings"])


async def test_excess_work_is_refused_and_has_no_effect(run):
    done = await run(
        'tuning.max_in_flight = 4\nstep.credit.delay = "200ms"', sets=["load.rate=100", "load.duration=1s"]
    )
    all_consistent(done)
    for trial in done.trials:
        assert trial["outcomes"]["aborted"] > 60
        assert trial["applied"] == trial["outcomes"]["committed"] > 0
        assert trial["reply_ms"]["p50"] >= 10_000  # failing fast never looks fast
