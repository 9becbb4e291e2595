"""Two PostgreSQL stores, each on a server of its own."""

import signal

import pytest

from coordinators.stores.connection import Lost
from harness.engines.options import ServerOptions
from harness.faults.network import rtt_s
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.outside import stuck_at
from tests.support.running import url
from workloads.errors import InputError

STORE = """
[store.{name}]
engine = "postgres"
setup = '''
CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);
INSERT INTO account SELECT n, 100000 FROM generate_series(1, 100) n;
'''
"""
WORKLOAD = """
params = { source = { uniform = [1, 50] }, other = { uniform = [51, 100] }, amount = { uniform = [1, 5] } }

[[transaction]]
name = "transfer"

[[transaction.step]]
name = "debit"
store = "ledger"
do = "UPDATE account SET balance = balance - :amount WHERE id = :source"
undo = "UPDATE account SET balance = balance + :amount WHERE id = :source"

[[transaction.step]]
name = "credit"
store = "wallets"
do = "UPDATE account SET balance = balance + :amount WHERE id = :source"

[[transaction]]
name = "local"
bystander = true

[[transaction.step]]
name = "touch"
store = "wallets"
do = "UPDATE account SET balance = balance WHERE id = :other"

[[invariant]]
name = "money"
constant_sum = { ledger = "SELECT sum(balance) FROM account", wallets = "SELECT sum(balance) FROM account" }
"""
SERVER = 'server.ledger-db = { engine = "postgres", stores = ["ledger"] }\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "two.toml").write_text(WORKLOAD + STORE.format(name="ledger") + STORE.format(name="wallets"))
    return tmp_path


def scenario(folder, text):
    (folder / "s.toml").write_text(f'workload = "two.toml"\n{SERVER}{text}')
    return folder / "s.toml"


@pytest.mark.parametrize("protocol", ["2pc", "saga"])
async def test_killing_one_leaves_the_other_answering(drive, folder, protocol):
    async with drive(scenario(folder, ""), protocol, breakable=True) as run:
        await run.strike("drop-reply", "ledger-db")
        await run.answered()
        kill = await run.strike("kill", "ledger-db", "half-done")
        run.send(4)
        assert not await run.stores["wallets"].witnesses(op_ids=["none"], limit=1)
        with pytest.raises(Lost):
            await run.stores["ledger"].witnesses(op_ids=[kill.op_id], limit=1)
    assert run.summary["verdict"] == "consistent"
    assert (run.history.clients["answered_s"] > kill.lifted_s).sum() >= 4


async def test_doctor_and_recover_reach_a_named_server_of_the_users(new, folder):
    named = ("--server", f"ledger-db={url(new.servers['log'])}")
    checked = await new.indoubt("doctor", scenario(folder, ""), *named)
    assert (checked.status, "ledger-db: commits are durable" in checked.output) == (0, True), checked.output

    async with new.started(folder, stuck_at("half-done", "2pc", "two.toml", SERVER), *named) as run:
        await run.until_held()
        await run.end(signal.SIGKILL)
    refused = await new.indoubt("recover", run.folder)
    assert (refused.status, "--server ledger-db=URL" in refused.output) == (2, True), refused.output
    done = await new.indoubt("recover", run.folder, "--apply", "--drop", *named)
    assert (done.status, '"money" holds' in done.output) == (0, True), done.output
    assert await new.left(run.folder) == (set(), set())


def test_a_servers_round_trip_is_paid_by_two_phase_commit_and_by_the_saga(folder):
    sets = ["server.ledger-db.rtt=30ms", "network.rtt=2ms"]
    setting = load_scenario(str(scenario(folder, "")), catalog=CATALOG, sets=sets).plans[0].setting
    assert [rtt_s(setting, "coordinator", end) for end in ("ledger-db", "postgres", "log")] == [
        0.03,
        0.002,
        0,
    ]
    assert [rtt_s(setting, "service:ledger", end) for end in ("broker", "ledger-db")] == [0.03, 0]
    assert rtt_s(setting, "service:wallets", "broker") == 0.002


def test_a_url_comes_from_the_option_or_the_variable(monkeypatch):
    monkeypatch.setenv("INDOUBT_SERVER_LEDGER_DB_URL", "postgresql://variable")
    assert ServerOptions.from_environment().has_url("ledger-db")
    options = ServerOptions.from_environment(named=["ledger-db=postgresql://option?sslmode=require"])
    assert options.urls["ledger-db"] == "postgresql://option?sslmode=require"


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("postgresql://u:hunter2@db?sslmode=require", "give NAME=URL"),
        ("ledgr-db=postgresql://u:hunter2@db", "no server has this name. There are: ledger-db"),
        ("mysql=postgresql://u:hunter2@db", "must start with mysql://"),
        ("log=postgresql://u:hunter2@db", "given twice"),
    ],
)
def test_a_wrong_server_option_is_refused_without_its_password(named, cause):
    with pytest.raises(InputError, match=cause) as error:
        ServerOptions.from_environment({"log": "postgresql://db"}, named=[named]).check_names(["ledger-db"])
    assert "hunter2" not in str(error.value)
