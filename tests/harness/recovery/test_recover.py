"""kill -9 of the harness, and what `indoubt recover` makes of it."""

import json
import re
import signal

import pytest

from harness.commands.recover import recover
from harness.engines.options import ServerOptions
from harness.engines.redis import engine as redis
from harness.errors import RunError
from harness.runfolder.manifest import holding
from tests.support.outside import TOTAL, manifests, stuck_at
from workloads.errors import InputError

LOCKED = 'lock = { kind = "fair", key = "points/{account}" }'
PARKING = """
[store.wallets]
engine = "postgres"
setup = '''
CREATE TABLE wallet (balance int); INSERT INTO wallet VALUES (0);
CREATE TABLE rule (frozen bool); INSERT INTO rule VALUES (true);
'''
[store.cards]
engine = "mysql"
setup = '''
CREATE TABLE charge (amount int); CREATE TABLE customer (id int PRIMARY KEY);
CREATE TABLE receipt (amount int, customer int, FOREIGN KEY (customer) REFERENCES customer (id));
'''
[params]
amount = { uniform = [1, 100] }
decline = { chance = 0.5 }
[[step]]
name = "credit"
store = "wallets"
do = "UPDATE wallet SET balance = balance + :amount RETURNING :amount AS credited"
undo = "UPDATE wallet SET balance = balance - :credited FROM rule WHERE NOT frozen"
undo_rows = 1
[[step]]
name = "charge"
store = "cards"
do = "INSERT INTO charge SELECT :amount FROM DUAL WHERE :decline = 0"
rows = 1
[[step]]
name = "receipt"
store = "cards"
after_commit = true
do = "INSERT INTO receipt VALUES (:credited, 1)"
[[invariant]]
name = "charged"
constant_sum.wallets = "SELECT balance FROM wallet"
constant_sum.cards = "SELECT -coalesce(sum(amount), 0) FROM charge"
[[invariant]]
name = "receipted"
constant_sum.cards = '''SELECT sum(n)
    FROM (SELECT amount n FROM receipt UNION ALL SELECT -amount FROM charge) t'''
"""


async def killed(outside, tmp_path, scenario, without=()):
    async with outside.started(tmp_path, scenario, without=without) as run:
        await run.until_held()
        await run.end(signal.SIGKILL)
    return run.folder


async def test_a_half_committed_transfer_is_listed_and_then_committed(old, tmp_path):
    folder = await killed(old, tmp_path, stuck_at("half-done", "2pc"))
    listed = await old.indoubt("recover", folder)
    assert listed.status == 0
    assert re.search(r"(east|west) +\S+ +\d+ s +commit +commit", listed.output), listed.output
    assert (await old.left(folder))[1]
    applied = await old.indoubt("recover", folder, "--apply")
    assert applied.status == 0, applied.output
    assert (await old.money(folder), (await old.left(folder))[1]) == (TOTAL, set())


async def test_an_undecided_transfer_is_aborted_in_the_log(old, tmp_path):
    folder = await killed(old, tmp_path, stuck_at("before-log-commit", "2pc"))
    attempts = {xid.split(":")[1] for xid in (await old.left(folder))[1]}
    applied = await old.indoubt("recover", folder, "--apply")
    assert "log an abort, then roll back" in applied.output
    assert (applied.status, await old.money(folder), (await old.left(folder))[1]) == (0, TOTAL, set())
    decisions = await old.ask(
        "log", "SELECT attempt, outcome FROM indoubt_decision", manifests(folder)[0]["log"]
    )
    assert attempts <= dict(decisions).keys()
    assert "aborted" in map(dict(decisions).get, attempts)


async def test_a_log_that_died_with_the_harness_is_not_needed(old, tmp_path):
    folder = await killed(old, tmp_path, stuck_at("half-done", "2pc"), without=["log"])
    applied = await old.indoubt("recover", folder, "--apply", without=["log"])
    assert "no log; a commit was sent" in applied.output
    assert (applied.status, await old.money(folder), (await old.left(folder))[1]) == (0, TOTAL, set())


async def test_open_sagas_are_finished(old, tmp_path):
    folder = await killed(old, tmp_path, stuck_at("half-done", "saga"))
    assert await old.money(folder) < TOTAL
    applied = await old.indoubt("recover", folder, "--apply")
    assert re.search(r"t1-\d+ +open; in effect: debit +undo", applied.output), applied.output
    assert (applied.status, await old.money(folder)) == (0, TOTAL)


async def test_sagas_on_redis_are_finished_and_their_locks_dropped(new, tmp_path):
    scenario = stuck_at("half-done", "saga-direct", "points", LOCKED)
    folder = await killed(new, tmp_path, scenario)
    applied = await new.indoubt("recover", folder, "--apply", "--drop")
    assert re.search(r"open; in effect: (spend +undo|grant +finish)", applied.output), applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 2), applied.output
    async with redis.connect(new.servers["redis"].address) as session:
        assert await session.call("KEYS", f"{manifests(folder)[0]['namespace']}*") == []


async def test_a_checkout_past_its_pivot_goes_forward(new, tmp_path):
    scenario = stuck_at("before-confirm-commit", "choreography", "checkout")
    folder = await killed(new, tmp_path, scenario.replace('"coordinator"', '"service:stock"'))
    applied = await new.indoubt("recover", folder, "--apply", "--drop")
    assert re.search(r"approve, ship +finish", applied.output), applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 7), applied.output
    assert await new.left(folder) == (set(), set())


async def test_parked_work_is_retried_until_a_person_has_repaired_it(new, tmp_path):
    (tmp_path / "parking.toml").write_text(PARKING)
    (tmp_path / "s.toml").write_text('workload = "parking.toml"\nload = { warmup = 0, duration = "500ms" }')
    done = await new.indoubt("run", tmp_path / "s.toml", "--keep", out=tmp_path / "run")
    assert done.of("2pc")["violations"]["parked"] and done.of("saga")["violations"]["parked"], done.output
    again = await new.indoubt("recover", done.folder, "--apply")
    assert (again.status, again.output.count("Operations: 0 finished")) == (1, 2), again.output
    for manifest in manifests(done.folder):
        wallets, cards = (store["database"] for store in manifest["stores"])
        await new.ask("postgres", "UPDATE rule SET frozen = false", wallets)
        await new.ask("mysql", "INSERT INTO customer VALUES (1)", cards)
    repaired = await new.indoubt("recover", done.folder, "--apply", "--drop")
    assert (repaired.status, repaired.output.count(" holds")) == (0, 4), repaired.output


def test_bad_input_is_refused_before_any_server_is_asked(tmp_path):
    def refusal(error, **actions):
        with pytest.raises(error) as raised:
            recover(tmp_path, ServerOptions(), **{"apply": False, "drop": False, **actions})
        return str(raised.value)

    assert "is not a run folder" in refusal(InputError)
    (tmp_path / "logs").mkdir()
    with holding(tmp_path):
        assert "in use by its run" in refusal(RunError, drop=True)
    path = tmp_path / "trials/001-2pc/databases.json"
    path.parent.mkdir(parents=True)
    manifest = {"protocol": "2pc", "namespace": "indoubt_0123abcd", "stores": [], "servers": {"log": "db:5"}}
    path.write_text(json.dumps({**manifest, "log": "indoubt_0123abcd"}))
    assert "--log URL (it was at db:5)" in refusal(InputError)
    path.write_text(json.dumps({**manifest, "log": "production"}))
    assert "databases.json is damaged: log" in refusal(InputError, drop=True)
