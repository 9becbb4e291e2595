"""The peers in a crash, and without their libraries."""

import asyncio

import pandas as pd

from tests.support.running import indoubt, urls
from tests.support.servers import query

PATIENT = """
reader.rate = 0
load = { rate = 15, warmup = 0, duration = 1.5, timeout = 60 }
tuning.retry_budget = 60
tuning.call_timeout = 30
"""


async def run(tmp_path, servers, scenario, *words):
    path = tmp_path / "scenario.toml"
    path.write_text(PATIENT + scenario)
    return await asyncio.to_thread(indoubt, *words, path, out=tmp_path / "run", env=urls(servers))


async def test_a_crash_strands_sqlalchemy_and_dbos_recovers(tmp_path, servers):
    scenario = """
workload = "transfer"
transaction.east-to-west.weight = 0  # so the first commit is in MySQL, where only the inbox guards it
params.refuse.chance = 0
params.source = { uniform = [1, 10000] }
params.target = { uniform = [1, 10000] }

[[case]]
name = "no recovery"
protocols = ["sqlalchemy"]
settle.timeout = 0.5

[[case]]
name = "recovery"
protocols = ["dbos"]
"""
    done = await run(tmp_path, servers, scenario, "crash", "--point=half-done", "--point=after-do-commit")

    assert done.status == 1, done.output
    session, *workflows = done.trials
    assert (session["verdict"], session["expected"]) == ("violated", False)
    assert session["violations"]["stuck"] >= 1
    assert [trial["verdict"] for trial in workflows] == ["consistent", "consistent"]
    assert all(each["fired"] for trial in done.trials for each in trial["faults"])
    events = pd.read_parquet(min(done.folder.glob("trials/*dbos/events.parquet")))
    assert (events["mark"] == "duplicate").any()

    namespace = session["databases"]["east"].removesuffix("_east")
    for engine, listing in (("postgres", "SELECT gid FROM pg_prepared_xacts"), ("mysql", "XA RECOVER")):
        assert namespace not in repr(await query(servers[engine].address, engine, listing))


def test_a_missing_extra_is_bad_input(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(dbos=None, sqlalchemy=None)")
    done = indoubt("run", "peers", out=tmp_path / "run", env={"PYTHONPATH": str(tmp_path)})

    assert done.status == 2
    assert "pip install '.[peers]'" in done.output
    assert not done.folder.exists()
