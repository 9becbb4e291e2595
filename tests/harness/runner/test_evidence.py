"""What is read after a trial that did not end well, and what is made of it."""

import asyncio
import sys

import psutil
import pytest

from harness.engines.databases import drop_database
from harness.faults.proxy import Proxy
from harness.runfolder.history import load_trial, trial_folders
from tests.support.running import indoubt, urls
from tests.support.waiting import until
from tests.support.wallet import SHORT

WORKLOAD = """
store.a = {{ engine = "postgres", setup = "CREATE TABLE debit (amount int)" }}
store.b = {{ engine = "postgres", setup = "CREATE TABLE credit (amount int)" }}
[[transaction]]
name = "quick"
step = [
    {{ name = "debit", store = "a", do = "INSERT INTO debit VALUES (-10)", undo = [] }},
    {{ name = "credit", store = "b", do = "INSERT INTO credit VALUES (9)" }},
]
[[transaction]]
name = "other"
step = [{{ name = "wait", store = "a", do = "SELECT 1", delay = "{delay}" }}]
{invariants}
"""
LEAK = """[[invariant]]
name = "money"
constant_sum = { a = "SELECT sum(amount) FROM debit", b = "SELECT sum(amount) FROM credit" }
"""
UNREADABLE = """[[invariant]]
name = "fails"
empty.a = "SELECT 1 FROM debit WHERE 1 / (amount + 10) > 0"
[[invariant]]
name = "null"
constant_sum.a = "SELECT sum(amount) FROM debit WHERE amount > 0"
[[invariant]]
name = "holds"
empty.b = "SELECT 1 FROM credit WHERE amount < 0"
"""


@pytest.fixture
def two_phase(tmp_path, servers):
    def run(invariants, *sets, delay="1ms", more=""):
        (tmp_path / "workload.toml").write_text(WORKLOAD.format(invariants=invariants, delay=delay))
        (tmp_path / "scenario.toml").write_text(
            'workload = "workload.toml"\nprotocols = ["2pc"]\n'
            'load = { rate = 16, warmup = 0, duration = "500ms", timeout = "1m" }\n' + more
        )
        return indoubt("run", tmp_path / "scenario.toml", out=tmp_path / "out", env=urls(servers), sets=sets)

    return run


def test_a_leak_is_found_though_attempts_are_open_at_the_settle_deadline(two_phase):
    done = two_phase(LEAK, "settle.timeout=1s", "load.timeout=2s", delay="5m")
    (trial,) = done.trials
    assert any("settle deadline" in warning for warning in trial["warnings"])
    assert (done.status, trial["verdict"], trial["why"]) == (1, "violated", "1 invariant")


def test_an_invariant_that_gives_no_answer_is_named_and_the_others_are_judged(two_phase):
    done = two_phase(UNREADABLE)
    (trial,) = done.trials
    assert (done.status, trial["verdict"]) == (3, "inconclusive")
    assert [invariant["holds"] for invariant in trial["invariants"]] == [None, None, True]
    assert "division by zero" in trial["why"] and "coalesce" in trial["why"]


def test_chaos_that_draws_no_fault_is_inconclusive(two_phase):
    done = two_phase("", more='chaos.every = "600s"')
    assert (done.status, done.verdicts) == (3, {"2pc": "inconclusive"})
    assert "chaos.every" in done.trials[0]["why"]


NO_RESTART = """
fault = [{{ kind = "kill", target = "mysql", point = "half-done", for = "100ms" }}]
commands.mysql = {{ kill = ["touch", "{}"], start = ["false"] }}
"""


@pytest.mark.parametrize("by_fault", [False, True])
async def test_a_server_that_is_gone_costs_only_its_own_evidence(servers, tmp_path, by_fault):
    killed = tmp_path / "killed"
    text = 'protocols = ["saga-direct"]\nsettle.timeout = "1s"' + NO_RESTART.format(killed) * by_fault
    (tmp_path / "scenario.toml").write_text(SHORT + text)
    at, env, out = servers["mysql"].address, urls(servers), tmp_path / "out"
    async with Proxy(at.host, at.port) as proxy:
        env["INDOUBT_MYSQL_URL"] = env["INDOUBT_MYSQL_URL"].replace(f":{at.port}/", f":{proxy.port}/")
        sets = ["load.timeout=1s", "load.duration=2s"]
        running = asyncio.create_task(
            asyncio.to_thread(indoubt, "run", tmp_path / "scenario.toml", out=out, env=env, sets=sets)
        )

        def under_way():
            files = out.glob("trials/*/events/*coordinator.tsv")
            return sum(file.read_text().count("\tapplied\t") for file in files) > 9

        await until(lambda: running.done() or (killed.exists() if by_fault else under_way()))
    done = await running
    (history,) = map(load_trial, trial_folders(out))
    await drop_database(servers["mysql"], history.trial.databases["wallets"])
    assert (done.status, done.verdicts) == (3, {"saga-direct": "inconclusive"}), done.output
    assert ("commands.mysql.start" if by_fault else "the mysql server") in done.trials[0]["why"]
    assert set(history.witnesses["store"]) == {"bank"}
    assert [invariant.holds for invariant in history.trial.evidence.invariants] == [None]


async def test_memory_that_processes_share_is_counted_once(supervisor, tmp_path):
    script = (
        "import mmap, os, time\n"
        "shared = mmap.mmap(-1, 100 * 2**20)\n"
        "os.fork(), os.fork()\n"
        "shared[::4096] = bytes(len(shared) // 4096)\n"
        "os.write(1, b'.\\n'), time.sleep(600)"
    )
    process = await supervisor.spawn([sys.executable, "-c", script], log=tmp_path / "out.log")
    await until(lambda: (tmp_path / "out.log").read_text() == ".\n" * 4)
    members, size_mb = len(psutil.Process(process.pid).children(recursive=True)) + 1, process.rss_mb()
    await process.kill()
    assert members == 4
    assert 100 <= size_mb < 200
