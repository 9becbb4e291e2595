"""A transaction's last statement goes with its commit or prepare, and the server checks its rows."""

import asyncio
import secrets
from dataclasses import replace

import pytest

from coordinators.model import LockTimeout, Refused, Unknown, Verb, now_ms
from coordinators.points import Trap
from coordinators.stores.inbox import Duplicate, Stale
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message

NOBODY = "UPDATE account SET balance = balance - 10 WHERE id = 3"
EVERYBODY = "UPDATE account SET balance = balance - 10"
OVERDRAFT = "UPDATE account SET balance = balance - 101 WHERE id = 1"
FAILING = [
    (NOBODY, 1, "matched 0 rows, not 1"),
    (EVERYBODY, 1, "matched 2 rows, not 1"),
    (DEBIT, 0, "matched 1 rows, not 0"),
    (OVERDRAFT, 1, "(?i)check"),
    (f"{CREDIT}; {OVERDRAFT}", None, "(?i)check"),
]


async def nothing_changed(bank):
    counts = [await bank.count(f"indoubt_{table}") for table in ("inbox", "outbox", "witness")]
    return (await bank.balances(), counts, await bank.branches.prepared()) == ([100, 100], [0, 0, 0], [])


async def prepare_at_once(bank, sql, rows):
    write = bank.write(sql, rows)
    async with bank.branches.branch(write.operation.id, secrets.token_hex(4)) as branch:
        await branch.run(write.step, Verb.DO, write.action, write.operation.params, last=True)
        assert branch.unsent
        try:
            await branch.prepare()
        finally:
            assert branch.may_be_prepared == branch.prepared
    return branch.subject


@pytest.mark.parametrize(
    ("sql", "rows", "round_trips"),
    [
        (DEBIT, 1, 1),
        (f"{DEBIT} AND 'it''s' <> 'a\\\\' -- and a comment", 1, 1),
        (f"{DEBIT}; {CREDIT}", None, 1),
        (f"{DEBIT}; {CREDIT}", 1, 2),
        (f"{DEBIT}; SELECT balance FROM account WHERE id = 1", None, 2),
    ],
)
async def test_a_local_transaction_takes_as_few_round_trips_as_its_data_allows(bank, sql, rows, round_trips):
    await bank.apply(sql, rows, messages=[message()])
    assert bank.points.counts["round_trips"] == round_trips
    assert ((await bank.balances())[0], await bank.count("indoubt_outbox")) == (90, 1)


async def test_a_row_that_is_matched_and_not_changed_counts(bank):
    await bank.apply("UPDATE account SET balance = balance WHERE id = 1", 1)
    assert bank.points.counts["round_trips"] == await bank.count("indoubt_witness") == 1


@pytest.mark.parametrize(("sql", "rows", "reason"), FAILING)
async def test_a_failed_statement_never_commits_or_prepares(bank, sql, rows, reason):
    with pytest.raises(Refused, match=reason):
        await bank.apply(sql, rows, messages=[message()])
    with pytest.raises(Refused, match=reason) as refusal:
        await prepare_at_once(bank, sql, rows)
    assert str(refusal.value).startswith("step: ")
    assert bank.points.counts["commits"] == 0
    assert await nothing_changed(bank) and await bank.unlocked()


async def test_a_branch_is_prepared_in_one_round_trip(bank):
    subject = await prepare_at_once(bank, DEBIT, 1)
    assert bank.points.counts["round_trips"] == 1
    assert await bank.finish(subject, True)
    assert await bank.balances() == [90, 100]


async def test_a_lock_timeout_is_a_sure_failure_and_no_lost_answer(bank):
    async with bank.branch(DEBIT), bank.client() as other:
        with pytest.raises(LockTimeout):
            await other.apply(DEBIT, 1)
        with pytest.raises(LockTimeout):
            await prepare_at_once(other, DEBIT, 1)
    assert await nothing_changed(bank)


@pytest.mark.parametrize("admits", [False, True])
async def test_the_watermark_stops_the_batch(bank, admits):
    await bank.sql(f"UPDATE indoubt_watermark SET {'closed_ms' if admits else 'pruned_ms'} = {2 * now_ms()}")
    write = bank.write(DEBIT, 1, admits=admits)
    for each in (write, replace(write, action=None)):
        with pytest.raises(Stale):
            await bank.store.apply(each)
    assert await nothing_changed(bank)


async def test_a_batch_that_lands_late_meets_the_inbox(bank):
    write = bank.write(DEBIT, 1)
    async with bank.proxied(call_timeout_s=1) as (proxy, far):
        await far.database.rows("SELECT 1")
        proxy.hold()
        with pytest.raises(Unknown):
            await far.store.apply(write)
        await bank.store.apply(write)
        proxy.hold(False)
        with pytest.raises(Duplicate):
            await far.store.apply(write)
    assert (await bank.balances(), await bank.count("indoubt_witness")) == ([90, 100], 1)


async def test_a_step_with_a_timeout_is_left_alone(bank):
    write = bank.write(DEBIT, 1)
    await bank.store.apply(
        replace(write, step=replace(write.step, timeout_s=60), expires_ms=now_ms() + 60_000)
    )
    assert bank.points.counts["round_trips"] == 2


async def test_the_point_between_a_statement_and_its_commit_can_still_be_reached(bank):
    locked = []

    async def look(_):
        locked.append(not await bank.unlocked())

    bank.points.traps.append(Trap("before-do-commit", look))
    await bank.apply(DEBIT, 1)
    assert locked == [True]


async def test_a_wait_for_a_lock_is_not_timed_as_holding_it(bank):
    async with bank.client(lock_timeout_s=20) as other:
        async with bank.branch(DEBIT):
            waiting = asyncio.create_task(other.apply(DEBIT, 1))
            await eventually(lambda: other.points.seen("before-do-commit"))
            await bank.balances()
        await waiting
    (released,), (wrote,) = bank.points.seen("released"), other.points.seen("wrote")
    (sent,), (applied,) = other.points.seen("before-do-commit"), other.points.seen("after-do-commit")
    assert int(sent["t_ns"]) < int(released["t_ns"])
    assert int(sent["t_ns"]) < int(wrote["t_ns"]) < int(applied["t_ns"])
