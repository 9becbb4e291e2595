"""Redis under the real command line."""

from importlib.resources import files

import pytest

from tests.support.running import PATIENT, indoubt, urls
from tests.support.waiting import until

SHORT = ["load.warmup=0", *PATIENT]
# The built-in steps, but no write is sent until two spenders have passed the check.
RACING_STEPS = """
import asyncio
from workloads import points_steps

passed, two_passed = set(), asyncio.Event()

async def wait_for_another(params):
    if params["op_id"].startswith("d"):
        return  # the doctor's rehearsal, which runs one operation at a time
    passed.add(params["op_id"])
    if len(passed) == 2:
        two_passed.set()
    await two_passed.wait()

async def check_then_spend(redis, params):
    await points_steps.check_then_spend(redis, params)
    await wait_for_another(params)

async def watch_then_spend(redis, params):
    await points_steps.watch_then_spend(redis, params)
    await wait_for_another(params)
"""


def test_two_phase_commit_alone_is_an_input_error(tmp_path):
    run = indoubt("run", "steady", "--protocol", "2pc", sets=["workload=points"], out=tmp_path / "run")
    assert run.status == 2 and "not applicable: Redis has no prepare" in " ".join(run.output.split())
    assert not run.folder.exists()


@pytest.mark.parametrize("protocol", ["saga", "saga-direct", "choreography"])
async def test_each_saga_survives_a_lost_reply_and_a_killed_redis_under_a_lock(drive, tmp_path, protocol):
    (tmp_path / "s.toml").write_text("""
        workload = "points"
        params.refuse.chance = 0.3
        lock = { key = "{account}", kind = "fair", fencing = true }""")
    async with drive(tmp_path / "s.toml", protocol, "tuning.call_timeout=1100ms", breakable=True) as run:
        await run.strike("drop-reply", "redis", "before-do-commit")
        await run.answered()
        await run.send(6)
        await run.strike("kill", "redis", "half-done")
        run.send(4)
    assert run.summary["verdict"] == "consistent"
    assert run.summary["lock"]["requests"] == run.summary["scheduled"]


@pytest.mark.parametrize(
    ("file", "verdict", "lost"), [("off", "violated", True), ("on", "consistent", False)]
)
async def test_a_kill_loses_acknowledged_writes_with_the_append_only_file_off(drive, file, verdict, lost):
    """No operation is under way: one whose reply is lost with the rest would never end."""
    own = 'server.cache={ engine = "redis", stores = ["points"] }', "fault.target=cache"
    async with drive("redis-durability", "saga", *own, case=f"append-only file {file}") as run:
        await run.send(4)
        await run.strike("kill", "cache")
    trial = run.summary
    assert (trial["verdict"], trial["expected"], trial["lost_writes"] > 0) == (verdict, True, lost)


@pytest.mark.parametrize("case", ["no fencing", "fencing"])
async def test_a_paused_holder_loses_an_update_unless_it_is_fenced(drive, case):
    async with drive("lock-expiry", "saga-direct", "tuning.lease=10m", case=case) as run:
        await run.strike("pause", "coordinator", "half-done")
        sent = [run.send() for _ in range(2)]  # one for each coordinator
        await until(lambda: any(task.done() for task in sent))
    trial, lock = run.summary, run.summary["lock"]
    if case == "fencing":
        assert trial["verdict"] == "consistent"
        assert lock["expired"] and lock["fenced"] and lock["taken_again"]
    else:
        assert (trial["verdict"], trial["control"], trial["violations"]["invariant"]) == ("violated", True, 1)


def test_the_unwatched_check_overdraws_and_the_watched_one_retries(servers, tmp_path):
    """The one account has 500 points and earns none, so it can pay for one spending."""
    (tmp_path / "w.toml").write_text((files("workloads") / "points.toml").read_text())
    (tmp_path / "points_steps.py").write_text(RACING_STEPS)
    (tmp_path / "s.toml").write_text("""
        workload = "w.toml"
        protocols = ["2pc", "saga-direct"]
        params = { account.uniform = [1, 1], amount.uniform = [400, 400], refuse.chance = 0 }
        transaction.earn.weight = 0
        load = { rate = 20, duration = "300ms" }
        sweep.variant = ["watch", "plain-multi"]""")
    run = indoubt("run", tmp_path / "s.toml", sets=SHORT, out=tmp_path / "run", env=urls(servers))
    watch, plain = (trial for trial in run.trials if trial["protocol"] == "saga-direct")
    assert run.verdicts["2pc"] == "not-applicable"
    assert run.trials[0]["why"].rstrip(".") in (run.folder / "decision.md").read_text()
    assert (watch["verdict"], plain["verdict"]) == ("consistent", "violated"), run.output
    assert [found["holds"] for found in plain["invariants"]] == [True, False]
    assert watch["outcomes"]["committed"] == 1 < plain["outcomes"]["committed"]
    assert watch["retries"] and run.status == 0
