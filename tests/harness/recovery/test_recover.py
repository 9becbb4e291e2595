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


async def assert_whole(run, applied):
    found = applied.status, await run.outside.money(run.folder), await run.prepared()
    assert found == (0, TOTAL, set()), applied.output


async def test_a_real_kill_leaves_a_half_committed_transfer_that_is_listed_and_then_committed(old, tmp_path):
    async with old.started(tmp_path, stuck_at("half-done", "2pc")) as run:
        await run.until_held()
        await run.end(signal.SIGKILL)
    listed = await old.indoubt("recover", run.folder)
    assert listed.status == 0 and "Mixed" not in listed.output, listed.output
    assert re.search(r"(east|west) +\S+ +\d+ s +commit +commit", listed.output), listed.output
    assert (await old.left(run.folder))[1]
    applied = await old.indoubt("recover", run.folder, "--apply")
    assert applied.status == 0, applied.output
    assert (await old.money(run.folder), (await old.left(run.folder))[1]) == (TOTAL, set())


async def test_an_undecided_transfer_is_aborted_in_the_log(stop):
    run = await stop("2pc", "before-log-commit")
    [attempt] = await run.databases.stores["east"].prepared()
    applied = await run.recover("--apply")
    assert "log an abort, then roll back" in applied.output
    await assert_whole(run, applied)
    assert await run.databases.log.decision(attempt) == "aborted"


async def test_a_log_that_died_with_the_harness_is_not_needed(stop):
    run = await stop("2pc", "half-done", died=["log"])
    applied = await run.recover("--apply")
    assert "no log; a commit was sent" in applied.output
    await assert_whole(run, applied)


@pytest.mark.parametrize("lost", [["west"], ["east", "west"]])
async def test_a_logged_commit_that_has_lost_a_branch_is_mixed(stop, lost):
    run = await stop("2pc", "after-log-commit")
    for store in lost:
        await run.finish_by_hand(store, commit=False)
    for words, status in (([], 0), (["--apply"], 1), (["--apply", "--drop"], 1)):
        done = await run.recover(*words)
        missing = re.findall(r"(\S+) +(\S+) +its part of the operation is missing", done.output)
        assert (done.status, missing) == (status, [(run.op_id, store) for store in lost]), done.output


async def test_a_branch_committed_by_hand_against_a_logged_abort_is_mixed(stop):
    run = await stop("2pc", "before-log-commit")
    await run.databases.log.settle(*await run.databases.stores["east"].prepared())
    await run.finish_by_hand("east", commit=True)
    done = await run.recover("--apply", "--drop")
    assert done.status == 1 and re.search(rf"{run.op_id} +west +its part", done.output), done.output


async def test_open_sagas_are_finished(stop):
    run = await stop("saga", "half-done")
    assert await run.outside.money(run.folder) < TOTAL
    applied = await run.recover("--apply")
    assert re.search(rf"{run.op_id} +open; in effect: debit +undo", applied.output), applied.output
    await assert_whole(run, applied)


async def test_sagas_on_redis_are_finished_and_their_locks_dropped(stop, servers):
    run = await stop("saga-direct", "half-done", "points", LOCKED)
    applied = await run.recover("--apply", "--drop")
    assert re.search(r"open; in effect: (spend +undo|grant +finish)", applied.output), applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 2), applied.output
    async with redis.connect(servers["redis"].address) as session:
        assert await session.call("KEYS", f"{run.databases.namespace}*") == []


async def test_a_checkout_past_its_pivot_goes_forward(stop):
    run = await stop("choreography", "before-confirm-commit", "checkout")
    applied = await run.recover("--apply", "--drop")
    assert re.search(r"approve, ship +finish", applied.output), applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 7), applied.output
    assert await run.outside.left(run.folder) == (set(), set())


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
