"""kill -9 of the harness while a card is being charged, and what `indoubt recover` makes of it."""

import re

import pytest

from coordinators.twophase.coordinator import ABANDONED
from harness.recovery.clearing import clear
from tests.support.card_first import WORKLOAD

REPLAY = """
params.postage = { column = "postage" }
store.cards.api = { latency = "20ms", lost_replies = 0 }
load = { rate = 20, replay = { file = "log.csv", time = "at", cycle = true } }
"""
ROWS = "at,postage\n" + "".join(f"10:00:0{n},{n}.25\n" for n in range(5))
# Its provider works until a row is put into `outage` or taken out of `open`.
CHARGE = """
store.shop = { engine = "mysql", setup = "CREATE TABLE sale (op varchar(64))" }
[store.cards]
engine = "postgres"
api = {}
setup = '''
CREATE TABLE outage (n int); CREATE TABLE open AS SELECT 1 AS n;
CREATE FUNCTION fail() RETURNS int LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'try again' USING ERRCODE = '40001'; END $$;
'''
[[step]]
name = "sell"
store = "shop"
do = "INSERT INTO sale VALUES (:op_id)"
undo = "DELETE FROM sale WHERE op = :op_id"
[[step]]
name = "charge"
store = "cards"
do = "SELECT fail() FROM outage"
confirm = "UPDATE open SET n = n + 1"
confirm_rows = 1
"""


@pytest.fixture
def charging(stop, tmp_path):
    async def charging(change):
        (tmp_path / "w.toml").write_text(CHARGE)
        run = await stop("2pc", "after-log-intent", "w.toml")
        await run.outside.ask("log", change, run.databases.names["cards"])
        return run

    return charging


@pytest.mark.parametrize(
    ("protocol", "point", "words"),
    [
        ("2pc", "after-call", "ask the provider again"),
        ("2pc", "after-log-intent", "ask the provider again"),
        ("saga-direct", "after-intent-commit", "go on if cards may have been called"),
    ],
)
async def test_a_call_that_may_have_been_sent_is_made_again(stop, tmp_path, protocol, point, words):
    (tmp_path / "log.csv").write_text(ROWS)
    run = await stop(protocol, point, "card-checkout", REPLAY)
    (tmp_path / "log.csv").unlink()
    assert "Mixed" not in (await run.recover()).output
    applied = await run.recover("--apply", "--drop")
    assert words in applied.output, applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 3), applied.output
    assert await run.outside.left(run.folder) == (set(), set())


async def test_no_outcome_is_guessed_once_the_providers_record_is_gone(stop):
    lossless = "store.cards.api.lost_replies = 0"
    run = await stop("2pc", "before-call", "card-checkout", lossless, died=["cards-api-db"])
    applied = await run.recover("--apply")
    assert applied.status == 3 and "the provider's record is gone" in applied.output, applied.output
    assert await run.prepared()
    dropped = await run.recover("--drop")
    assert await run.outside.left(run.folder) == (set(), set()), dropped.output


RECEIPT = """
[[step]]
name = "receipt"
store = "shop"
do = "UPDATE orders SET number = number WHERE number = :number"
after_commit = true
"""


@pytest.fixture
def selling(stop, tmp_path):
    async def selling(point, died=(), workload=WORKLOAD):
        (tmp_path / "w.toml").write_text(workload)
        return await stop("2pc", point, "w.toml", died=died)

    return selling


async def verbs(run, store):
    rows = await run.databases.stores[store].witnesses(op_ids=[run.op_id], limit=10)
    return [row.verb for row in rows]


@pytest.mark.parametrize(
    ("point", "died", "card", "shop"),
    [
        ("after-first-calls", [], ["do", "undo"], []),
        ("before-log-commit", ["log"], ["do", "undo"], []),
        ("after-log-commit", [], ["do", "confirm"], ["do", "do"]),
    ],
)
async def test_a_hold_is_captured_or_void(selling, point, died, card, shop):
    run = await selling(point, died, WORKLOAD + RECEIPT * bool(shop))
    listed = await run.recover()
    assert "undo its calls, or confirm them" in listed.output and "Mixed" not in listed.output, listed.output
    applied = await run.recover("--apply")
    assert (applied.status, applied.output.count(" holds")) == (0, 1), applied.output
    assert (await verbs(run, "cards"), await verbs(run, "shop")) == (card, shop)
    await run.recover("--drop")


@pytest.mark.parametrize(
    ("died", "words"), [("log", "the log has lost the columns"), ("cards-api-db", "neither confirmed nor")]
)
async def test_a_capture_that_cannot_be_made_is_named(selling, died, words):
    run = await selling("before-confirm-call", [died])
    applied = await run.recover("--apply", "--drop")
    assert applied.status == 1 and words in applied.output and run.op_id in applied.output, applied.output


@pytest.mark.parametrize("commit", [False, True])
async def test_a_hold_whose_order_ended_against_the_log_is_left_for_a_person(selling, commit):
    run = await selling("before-log-commit" if commit else "after-log-commit")
    if commit:
        await run.databases.log.conclude(run.op_id, ABANDONED)
    await run.finish_by_hand("shop", commit)
    applied = await run.recover("--apply")
    assert await verbs(run, "cards") == ["do"]
    assert applied.status == 1 and re.search(rf"{run.op_id} +parked: mixed", applied.output), applied.output
    await run.recover("--drop")


ONLY_CALLS = """
store.shop = { engine = "postgres", setup = "CREATE TABLE receipt (op text)" }
store.cards = { engine = "postgres", setup = "CREATE TABLE charge (op text)", api = {} }
[[step]]
name = "charge"
store = "cards"
do = "INSERT INTO charge VALUES (:op_id)"
undo = "DELETE FROM charge WHERE op = :op_id"
[[step]]
name = "receipt"
store = "shop"
do = "INSERT INTO receipt VALUES (:op_id)"
after_commit = true
delay = "1m"
"""


async def test_an_after_commit_step_that_waits_shows_a_commit_that_the_log_has_lost(selling):
    run = await selling("after-log-settled", ["log"], ONLY_CALLS)
    applied = await run.recover("--apply")
    assert (applied.status, await verbs(run, "cards"), await verbs(run, "shop")) == (0, ["do"], ["do"])
    await run.recover("--drop")


async def test_a_capture_that_needs_no_lost_column_is_made(selling):
    run = await selling("before-confirm-call", ["log"], WORKLOAD.replace(", number = :number", ""))
    applied = await run.recover("--apply")
    assert await verbs(run, "cards") == ["do", "confirm"], applied.output
    await run.recover("--drop")


async def test_an_undo_that_is_a_mistake_parks_its_operation(selling):
    run = await selling("after-first-calls", [], WORKLOAD.replace("'void' WHERE", "nowhere(id) WHERE"))
    applied = await run.recover("--apply", "--drop")
    assert applied.status == 1 and re.search(rf"{run.op_id} +parked: step", applied.output), applied.output


async def test_the_call_of_an_older_log_that_now_goes_first_is_made_and_confirmed(selling):
    """Release 0.2 called it last wherever it stood, and had no table of calls."""
    run = await selling("after-prepare")
    log, [attempt] = run.databases.log, await run.databases.stores["shop"].prepared()
    as_intent = f"""
        INSERT INTO indoubt_decision SELECT '{attempt}', op_id, 'intent',
            jsonb_set(request::jsonb, '{{1}}', '[{{}}, {{"number": 3}}]')::text, born_ms
        FROM indoubt_calls WHERE op_id = '{run.op_id}'; DROP TABLE indoubt_calls CASCADE"""
    await run.outside.ask("log", as_intent, log.address.database)
    applied = await run.recover("--apply")
    assert (applied.status, applied.output.count(" holds")) == (0, 1), applied.output
    assert (await verbs(run, "cards"), await verbs(run, "shop")) == (["do", "confirm"], ["do"])
    await run.recover("--drop")


@pytest.mark.parametrize(
    ("protocol", "point", "role", "park"),
    [
        ("2pc", "before-confirm-call", "log", "indoubt_calls SET phase = 'parked' WHERE true"),
        (
            "saga-direct",
            "after-confirm-commit",
            "postgres",
            "indoubt_inbox SET status = 'parked' WHERE (step, verb) = (0, 'confirm')",
        ),
    ],
    ids=["2pc", "saga-direct"],
)
async def test_a_capture_that_was_made_with_other_values_stays_parked(
    stop, tmp_path, protocol, point, role, park
):
    """As after a failover that forgot the capture: by its witnesses, the operation is whole."""
    (tmp_path / "w.toml").write_text(WORKLOAD)
    run = await stop(protocol, point, "w.toml")
    assert (await run.recover("--apply")).status == 0
    own = run.databases.log.address.database if role == "log" else run.databases.names["shop"]
    await run.outside.ask(role, f"UPDATE {park} AND op_id = '{run.op_id}'", own)
    other_values = f"UPDATE indoubt_inbox SET trace = reverse(trace) WHERE op_id = '{run.op_id}/0/confirm'"
    await run.outside.ask("log", other_values, run.databases.names["cards"])
    for _ in range(2):
        applied = await run.recover("--apply")
        assert applied.status == 1, applied.output
        assert re.search(rf"{run.op_id} +parked: .*first sent with other values", applied.output)

    await run.outside.ask("log", other_values, run.databases.names["cards"])  # now they are the same again
    applied = await run.recover("--apply")
    assert (applied.status, await verbs(run, "cards")) == (0, ["do", "confirm"]), applied.output
    assert "No operation is open or parked" in (await run.recover()).output
    await run.recover("--drop")


async def test_a_confirm_that_never_happened_is_no_success(charging):
    run = await charging("DELETE FROM open")
    applied = await run.recover("--apply", "--drop")
    assert applied.status == 1 and re.search(rf"{run.op_id} +parked: charge", applied.output), applied.output


async def test_a_branch_whose_provider_only_fails_is_named_and_goes_with_its_database(charging):
    run = await charging("INSERT INTO outage VALUES (1)")
    applied = await run.recover("--apply")
    assert applied.status == 3 and "failed again (try again)" in applied.output, applied.output
    [left] = await clear(run.databases, run.trial, (), keep=True)
    assert "its call fails: try again" in left and await run.prepared()
    assert await clear(run.databases, run.trial, (), keep=False) == []
    assert not await run.prepared()
