"""A service of the user's own under `run`: its faults, its times, its failures and what it leaves."""

import json

import pandas as pd
import psutil
import pytest

from tests.harness.service.payments import on_one_line, scenario, system
from tests.support.running import indoubt, points, urls
from tests.support.servers import query

KILL = '[{ kind = "kill", target = "coordinator", point = "after-prepare:wallets", for = "100ms" }]'
TWICE = "SELECT payment FROM credit, (SELECT 1 UNION SELECT 2) AS two"
CASES = f"""
[[case]]
name = "lost answer"
protocols = ["plain"]
fault = [{{ kind = "drop-reply", target = "mysql", point = "before-commit:wallets" }}]
[[case]]
name = "no id"
protocols = ["hidden-id"]
slo.exposed_max = "1m"
[[case]]
name = "failing"
protocols = ["dies", "wrong-shape", "tls"]
[[case]]
name = "on the wire"
protocols = ["2pc"]
network.wire = true
fault = {KILL}
[[case]]
name = "wrong evidence"
protocols = ["saga-direct"]
step.credit.evidence = "{TWICE}"
"""


@pytest.fixture(scope="module")
def done(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    systems = [system(name, name) for name in ("plain", "hidden-id", "dies", "wrong-shape", "tls")]
    done = indoubt(
        "run", scenario(folder, *systems, CASES), out=folder / "run", env=urls(servers), checked=True
    )
    assert (done.status, (done.folder / "summary.json").exists()) == (1, True), done.output
    return done


def test_a_lost_answer_to_its_commit_is_a_fault_like_any_other(done):
    own = done.of("plain")
    assert (own["verdict"], own["faults"][0]["fired"], own["applied_unknown"]) == ("consistent", True, 1)
    assert own["exposed_ms"]["bounded"] == 1


def test_what_the_wire_cannot_tie_is_missing_and_meets_no_objective(done):
    own = done.of("hidden-id")
    assert own["verdict"] == "consistent"
    assert [own[f"{name}_ms"] for name in ("settle", "exposed", "locked")] == [None] * 3
    assert "could be tied to an operation" in " ".join(own["warnings"])
    (judged,) = [
        each["protocols"] for each in done.summary["comparisons"] if "hidden-id" in each["protocols"]
    ]
    assert judged["hidden-id"]["objectives"]["exposed_max"] != "met"


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ("dies", "dies ended by itself with status 7"),
        ("wrong-shape", 'an answer in the wrong shape: status 200, with no "outcome"'),
        ("tls", 'its driver for "ledger" seems to insist on TLS'),
    ],
)
def test_what_goes_wrong_is_said(done, flaw, said):
    assert done.of(flaw)["verdict"] == "inconclusive"
    assert said in done.of(flaw)["why"]


def test_its_last_words_are_shown(done):
    assert "out of cheese" in done.output


def test_built_in_protocols_are_checked_against_evidence_too(done):
    own = done.of("saga-direct")
    assert own["violations"]["duplicate"] == own["outcomes"]["committed"] > 0


def test_the_wire_agrees_with_the_events_of_our_own_two_phase_commit(done):
    own = done.of("2pc")
    assert own["verdict"] == "consistent", done.output
    (kill,) = own["faults"]
    assert own["from_wire"]["in_doubt_ms"]["max"] >= 1000 * (kill["lifted_s"] - kill["struck_s"])
    operations = pd.read_parquet(done.folder / "operations.parquet").query("protocol == '2pc'")
    for name in ("in_doubt", "exposed", "locked"):
        assert operations.query("applied and not in_doubt_bounded")[f"wire_{name}_ms"].notna().all()


def test_it_runs_beside_a_protocol_and_no_secret_is_saved(servers, tmp_path):
    path = scenario(
        tmp_path, 'protocols = ["mine", "saga-direct"]\n', system("mine", "-phunter22", "${PYTEST_STRIPE}")
    )
    done = indoubt("run", path, out=tmp_path / "run", env=urls(servers) | {"PYTEST_STRIPE": "sk-4711"})
    assert done.verdicts == {"mine": "consistent", "saga-direct": "consistent"}, done.output
    own = done.of("mine")
    assert own["applied"] == done.of("saga-direct")["applied"]
    assert own["exposed_ms"]["count"] == own["locked_ms"]["count"] == own["applied"]
    unknown = ("in_doubt_ms", "torn_reads", "retries", "messaging", "isolation", "time_split")
    assert [own[key] for key in unknown] == [None] * len(unknown)
    assert "Only mine reached the databases through the proxy" in on_one_line(done.output)
    assert "settled after 100ms" in (done.folder / "report.md").read_text()
    assert "connecting to postgresql://" in (done.folder / "trials/001-mine/logs/coordinator.log").read_text()
    secrets = ["hunter22", "sk-4711", servers["postgres"].address.password, servers["mysql"].address.password]
    for path in (path for path in done.folder.rglob("*") if path.is_file()):
        text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        assert not [secret for secret in secrets if secret in text], path
    assert "service.py" not in (done.folder / "report.html").read_text()


async def test_its_branches_are_reported_and_cleared_and_recover_knows_them_from_others(servers, tmp_path):
    mysql, env = servers["mysql"].address, urls(servers)

    async def prepared():
        return [row[3] for row in await query(mysql, "mysql", "XA RECOVER CONVERT XID")]

    await query(mysql, "mysql", "XA START 'other'; XA END 'other'; XA PREPARE 'other'")
    try:
        others = await prepared()
        keys = f'protocols = ["xa"]\nsettle.timeout = "200ms"\nfault = {KILL}\n'
        done = indoubt(
            "run", scenario(tmp_path, keys, system("xa", "xa")), "--keep", out=tmp_path / "run", env=env
        )
        own, trial = done.of("xa"), done.folder / "trials/001-xa"
        assert (done.status, own["verdict"]) == (1, "violated"), done.output
        assert own["violations"]["stuck"] >= 1
        assert own["in_doubt_ms"]["open"] >= 1
        branches = json.loads((trial / "trial.json").read_text())["evidence"]["prepared"]
        assert [b["store"] for b in branches if b["op_id"] == own["faults"][0]["op_id"]] == [
            "ledger",
            "wallets",
        ]
        assert await prepared() == others
        assert not await query(servers["postgres"].address, "postgres", "SELECT 1 FROM pg_prepared_xacts")

        xid = (trial / "xids.tsv").read_text().partition("wallets\t")[2].split()[0]
        write = f"UPDATE `{own['databases']['wallets']}`.wallet SET balance = 1 WHERE id = 5"
        await query(mysql, "mysql", f"XA START {xid}; {write}; XA END {xid}; XA PREPARE {xid}")
        assert f"{xid} stays prepared" in indoubt("recover", done.folder, "--apply", env=env).output
        assert indoubt("recover", done.folder, "--drop", env=env).status == 0
        assert await prepared() == others
    finally:
        await query(mysql, "mysql", "XA ROLLBACK 'other'")


def test_a_crash_matrix_finds_its_points_and_the_ones_that_lose_money(servers, tmp_path):
    path = scenario(tmp_path, 'protocols = ["mine"]\nsettle.timeout = "1s"\n', system("mine", "daemon"))
    done = indoubt("crash", path, out=tmp_path / "run", env=urls(servers))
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


def test_a_prepare_is_a_point_and_a_branch_that_a_crash_leaves_is_stuck(servers, tmp_path):
    path = scenario(tmp_path, 'protocols = ["mine"]\nsettle.timeout = "1s"\n', system("mine", "xa"))
    only = points("before-prepare:ledger", "after-prepare:wallets")
    done = indoubt("crash", path, *only, out=tmp_path / "run", env=urls(servers))
    ends = [(trial["verdict"], trial["violations"]["stuck"]) for trial in done.trials]
    assert ends == [("consistent", 0), ("violated", 1)], done.output
    assert done.summary["coverage"] == {"mine": {"points": 8, "crashed": 2}}
