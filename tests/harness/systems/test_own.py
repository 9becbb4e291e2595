"""A service of the user's own, from the command line."""

import json
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from tests.support.running import indoubt, urls
from tests.support.servers import query

ROOT = Path(__file__).parents[3]
WORKLOAD = (ROOT / "examples/payments.toml").read_text()
SCENARIO = """
workload = "w.toml"
protocols = ["mine"]
load = {{ rate = 7, warmup = 0, duration = "3s" }}
settle.timeout = "3s"
system.mine = {{ start = {}, quiet = "300ms" }}
"""
KILL = 'fault = [{{ kind = "kill", target = "coordinator", point = "{}", for = "1s" }}]'
# It imports no driver: on a busy machine that alone can take all of its start_timeout.
UNHEALTHY = r"""
import os, socket
print("connecting to", os.environ["INDOUBT_STORE_LEDGER_URL"], flush=True)
server = socket.create_server(("127.0.0.1", int(os.environ["INDOUBT_PORT"])))
while True:
    with server.accept()[0] as client:
        client.recv(65536)
        client.sendall(b"HTTP/1.0 503 Not yet\r\nContent-Length: 0\r\n\r\n")
"""


@pytest.fixture
def mine(servers, tmp_path):
    def run(command, *flaws, words=(), more="", workload=WORKLOAD, sets=()):
        start = json.dumps([sys.executable, str(ROOT / "tests/support/service.py"), *flaws])
        (tmp_path / "w.toml").write_text(workload)
        (tmp_path / "s.toml").write_text(SCENARIO.format(start) + more)
        out = None if command == "doctor" else tmp_path / "run"
        return indoubt(command, tmp_path / "s.toml", *words, out=out, env=urls(servers), sets=sets)

    return run


def test_a_crash_matrix_finds_its_points_and_the_ones_that_lose_money(mine, tmp_path):
    done = mine("crash", "daemon", sets=["settle.timeout=1s"])
    ends = {t["settings"]["point"]: {name for name, n in t["violations"].items() if n} for t in done.trials}
    assert ends == {
        "before-commit:ledger": set(),
        "after-commit:ledger": {"partial"},
        "before-commit:wallets": {"partial"},
        "after-commit:wallets": set(),
    }, done.output
    assert [trial["verdict"] for trial in done.trials] == ["consistent", "violated", "violated", "consistent"]
    assert {each["table"] for each in done.trials[1]["differences"]} == {"credit", "wallet"}
    assert done.status == 1
    assert not [pid for pid in (tmp_path / "pids").read_text().split() if psutil.pid_exists(int(pid))]


def test_a_prepare_is_a_point_and_a_branch_that_a_crash_leaves_is_stuck(mine):
    points = ["--point", "before-prepare:ledger", "--point", "after-prepare:wallets"]
    done = mine("crash", "xa", words=points, sets=["settle.timeout=1s"])
    ends = [(trial["verdict"], trial["violations"]["stuck"]) for trial in done.trials]
    assert ends == [("consistent", 0), ("violated", 1)], done.output
    assert done.summary["coverage"] == {"mine": {"points": 8, "crashed": 2}}


def test_it_runs_beside_a_protocol_and_no_secret_is_saved(mine, servers, monkeypatch):
    monkeypatch.setenv("STRIPE", "sk-4711")
    done = mine("run", "-phunter22", "${STRIPE}", words=["--protocol", "mine,saga-direct"])
    assert done.verdicts == {"mine": "consistent", "saga-direct": "consistent"}, done.output
    own = done.of("mine")
    assert own["applied"] == done.of("saga-direct")["applied"]
    assert own["exposed_ms"]["count"] == own["locked_ms"]["count"] == own["applied"]
    unknown = ("in_doubt_ms", "torn_reads", "retries", "messaging", "isolation", "time_split")
    assert [own[key] for key in unknown] == [None] * len(unknown)
    assert "Only mine reached the databases through the proxy" in " ".join(done.output.split())
    assert "settled after 300ms" in (done.folder / "report.md").read_text()
    assert "connecting to postgresql://" in (done.folder / "trials/001-mine/logs/coordinator.log").read_text()
    secrets = ["hunter22", "sk-4711", servers["postgres"].address.password, servers["mysql"].address.password]
    for path in filter(Path.is_file, done.folder.rglob("*")):
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        assert not [secret for secret in secrets if secret in text], path
    assert "service.py" not in (done.folder / "report.html").read_text()


async def test_branches_that_it_leaves_are_reported_and_cleared_and_no_others(mine, servers):
    mysql = servers["mysql"].address
    await query(mysql, "mysql", "XA START 'other'; XA END 'other'; XA PREPARE 'other'")
    try:
        done = mine("run", "xa", more=KILL.format("after-prepare:wallets"))
        own = done.of("mine")
        assert (done.status, own["verdict"]) == (1, "violated"), done.output
        assert own["violations"]["stuck"] >= 1
        assert own["in_doubt_ms"]["open"] >= 1
        record = json.loads((done.folder / "trials/001-mine/trial.json").read_text())
        held = [b["store"] for b in record["evidence"]["prepared"] if b["op_id"] == own["faults"][0]["op_id"]]
        assert held == ["ledger", "wallets"]
        assert [row[3] for row in await query(mysql, "mysql", "XA RECOVER")] in (["other"], [b"other"])
        assert not await query(servers["postgres"].address, "postgres", "SELECT 1 FROM pg_prepared_xacts")
    finally:
        await query(mysql, "mysql", "XA ROLLBACK 'other'")


async def test_recover_knows_its_branches_by_the_saved_xids(mine, servers):
    done = mine("run", "xa", words=["--keep"])
    assert done.verdicts == {"mine": "consistent"}, done.output
    xid = (done.folder / "trials/001-mine/xids.tsv").read_text().partition("wallets\t")[2].split()[0]
    mysql, database = servers["mysql"].address, done.of("mine")["databases"]["wallets"]
    write = f"UPDATE `{database}`.wallet SET balance = 1 WHERE id = 5"
    await query(mysql, "mysql", f"XA START {xid}; {write}; XA END {xid}; XA PREPARE {xid}")
    looked = indoubt("recover", done.folder, "--apply", env=urls(servers))
    assert f"{xid} stays prepared" in looked.output
    assert indoubt("recover", done.folder, "--drop", env=urls(servers)).status == 0
    assert not await query(mysql, "mysql", "XA RECOVER")


def test_a_lost_answer_to_its_commit_is_a_fault_like_any_other(mine):
    fault = 'fault = [{ kind = "drop-reply", target = "mysql", point = "before-commit:wallets" }]'
    own = mine("run", more=fault).of("mine")
    assert (own["verdict"], own["faults"][0]["fired"], own["applied_unknown"]) == ("consistent", True, 1)
    assert own["exposed_ms"]["bounded"] == 1


def test_what_the_wire_cannot_tie_is_missing_and_meets_no_objective(mine):
    done = mine("run", "hidden-id", sets=["slo.exposed_max=1m"])
    own = done.of("mine")
    assert own["verdict"] == "consistent"
    assert [own[f"{name}_ms"] for name in ("settle", "exposed", "locked")] == [None] * 3
    assert "could be tied to an operation" in " ".join(done.output.split())
    assert done.status != 0


def test_built_in_protocols_are_checked_against_evidence_too(mine):
    twice = WORKLOAD.replace("payment FROM credit", "payment FROM credit, (SELECT 1 UNION SELECT 2) AS two")
    done = mine("run", words=["--protocol", "2pc"], workload=twice)
    assert done.of("2pc")["violations"]["duplicate"] == done.of("2pc")["outcomes"]["committed"] > 0
    checked = mine("doctor", words=["--protocol", "2pc"], workload=twice)
    assert checked.status == 2
    assert 'step "credit", evidence: returned the operation\'s id 2 times' in checked.output


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ("dies", ["mine ended by itself with status 7", "out of cheese"]),
        ("wrong-shape", ['an answer in the wrong shape: status 200, with no "outcome"']),
        ("tls", ['its driver for "ledger" seems to insist on TLS']),
    ],
)
def test_what_goes_wrong_is_said(mine, flaw, said):
    done = mine("run", flaw)
    assert done.status == 3
    for text in said:
        assert text in " ".join(done.output.split())


def test_a_service_that_is_never_healthy_is_given_up_with_its_answer_and_its_output(mine, tmp_path):
    (tmp_path / "unhealthy.py").write_text(UNHEALTHY)
    start = json.dumps([sys.executable, "-S", "unhealthy.py"])
    done = mine("run", sets=[f"system.mine.start={start}", "system.mine.start_timeout=3s"])
    assert done.status == 3
    for text in ("was not ready 3s after its start (GET /health gave 503)", "connecting to postgresql://"):
        assert text in " ".join(done.output.split())


def test_doctor_sends_an_operation_and_checks_its_evidence(mine):
    assert 'mine: one "w" committed, and its evidence is there' in mine("doctor").output
    done = mine("doctor", workload=WORKLOAD.replace("payment FROM credit", "payment FROM credit WHERE false"))
    assert done.status == 2
    assert 'the evidence of step "credit" returned its id 0 times' in done.output


def test_the_wire_agrees_with_the_events_of_our_own_two_phase_commit(mine):
    more = KILL.format("after-prepare:wallets")
    done = mine(
        "run", words=["--protocol", "2pc"], more=more, sets=["network.wire=true", "settle.timeout=30s"]
    )
    own = done.of("2pc")
    assert own["verdict"] == "consistent", done.output
    (kill,) = own["faults"]  # the load's end may cut it short
    assert own["from_wire"]["in_doubt_ms"]["max"] >= 1000 * (kill["lifted_s"] - kill["struck_s"])
    operations = pd.read_parquet(done.folder / "operations.parquet").query("applied and not in_doubt_bounded")
    for name in ("in_doubt", "exposed", "locked"):
        assert operations[f"wire_{name}_ms"].notna().all()
