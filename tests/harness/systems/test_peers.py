"""The peers, through the command line."""

from pathlib import Path

import pandas as pd

from tests.support.peers import run
from tests.support.running import indoubt
from tests.support.servers import query

WORKLOAD = Path(__file__).with_name("peers.toml")


async def test_the_peers_do_all_that_a_workload_asks_through_the_proxy(tmp_path, servers):
    scenario = f'workload = "{WORKLOAD}"\nprotocols = ["sqlalchemy", "dbos"]\nnetwork.rtt = "1ms"'
    done = await run(tmp_path, servers, scenario, "run")

    assert done.status == 0, done.output
    assert done.verdicts == {"sqlalchemy": "consistent", "dbos": "consistent"}
    operations = pd.read_parquet(done.folder / "operations.parquet")
    for _, own in operations.groupby("protocol", observed=True):
        assert own["transaction"].nunique() == 5
        assert list(own["outcome"]) == [kind.split()[0] for kind in own["transaction"]]
    assert done.of("sqlalchemy")["in_doubt_ms"]["count"] >= done.of("sqlalchemy")["applied"] > 0
    assert done.of("dbos")["in_doubt_ms"] is None
    assert all(trial["exposed_ms"]["count"] >= trial["applied"] for trial in done.trials)
    assert {"sqlalchemy", "dbos"} <= done.summary["versions"].keys()
    saved = b"".join(path.read_bytes() for path in done.folder.rglob("*") if path.is_file())
    assert not any(server.address.password.encode() in saved for server in servers.values())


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
