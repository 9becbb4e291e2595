import asyncio
from dataclasses import replace

import pytest

from coordinators.model import Outcome
from coordinators.points import Subject
from tests.coordinators.cluster import GIVE, MOVED, UNTOUCHED, step, transfer
from tests.coordinators.stores.bank import eventually

ONCE = [(0, "do"), (1, "do")]


@pytest.mark.parametrize(
    ("point", "meanwhile", "log"),
    [("before-log-commit", UNTOUCHED, ["aborted", "committed"]), ("after-log-commit", MOVED, ["committed"])],
)
async def test_a_paused_coordinator_adopts_what_recovery_decided(cluster, point, meanwhile, log):
    cluster.plan("2pc", coordinators=2, lease_s=1)
    node = await cluster.spawn()
    await eventually(lambda: cluster.log.count("indoubt_lease"))
    reply = await cluster.strike_at(point, node, cluster.operation(), node.pause)
    await cluster.start("coordinator:2")
    await cluster.settled()
    assert await cluster.money() == meanwhile
    await node.resume()
    assert (await reply).outcome is Outcome.COMMITTED
    assert (await cluster.money(), await cluster.witnessed()) == (MOVED, ONCE)
    assert sorted({row[0] for row in await cluster.log.sql("SELECT outcome FROM indoubt_decision")}) == log


async def test_a_coordinator_that_is_stopped_half_done_rolls_nothing_back(cluster):
    cluster.plan("2pc")
    node, operation = await cluster.spawn(), cluster.operation()
    reply = await cluster.strike_at("half-done", node, operation, node.stop)
    assert await reply is None
    assert (await cluster.money(), len(await cluster.prepared())) == ((90, 100), 1)
    await node.start()
    assert (await cluster.request(node, operation)).outcome is Outcome.COMMITTED
    assert (await cluster.money(), await cluster.witnessed()) == (MOVED, ONCE)


async def test_a_branch_behind_a_black_hole_is_aborted_and_its_session_ended(cluster, clock):
    cluster.plan("2pc", call_timeout_s=1, retry_budget_s=1)
    proxy = await cluster.proxy("coordinator", "mysql")
    coordinator = await cluster.start()
    with coordinator.held("before-prepare", "mysql") as held:
        reply = coordinator.execute(cluster.operation())
        await held.wait()
        proxy.hold()
        clock.advance(1)
    assert (await reply).outcome is Outcome.ABORTED
    for bank in cluster.banks.values():
        await eventually(bank.unlocked)
    assert (await cluster.money(), await cluster.prepared()) == (UNTOUCHED, [])


@pytest.mark.parametrize(
    ("store", "point"),
    [("postgres", "before-prepare"), ("mysql", "before-prepare"), ("mysql", "before-step")],
)
async def test_a_branch_that_lands_after_its_attempt_ended_is_rolled_back(cluster, store, point):
    cluster.plan("2pc", call_timeout_s=1)
    proxy = await cluster.proxy("coordinator", store)
    coordinator, operation = await cluster.start(), cluster.operation()

    def failures():
        return sum(event["op_id"] == operation.id for event in coordinator.points.seen("retry"))

    with coordinator.held(point, store) as held:
        reply = coordinator.execute(operation)
        await held.wait()
        proxy.hold()
        # On an idle connection, the owner's rollback would be held too, and could land after the branch.
        coordinator.resources.database(store).close()
        earlier = failures()
    await eventually(lambda: failures() > earlier)
    proxy.hold(False)
    assert (await reply).outcome is Outcome.COMMITTED
    if point == "before-prepare":
        await coordinator.reaches("after-recovery-rollback")
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (MOVED, ONCE)


async def test_a_store_that_dies_preparing_holds_up_no_other_and_is_swept_on_its_return(cluster, clock):
    cluster.plan("2pc", retry_budget_s=3)
    postgres, mysql = cluster.banks.values()
    proxy = await cluster.proxy("coordinator", "mysql")
    coordinator = await cluster.start()
    lost = coordinator.lose_answer("mysql", proxy, lambda: (setattr(proxy, "resetting", True), proxy.reset()))
    reply = coordinator.execute(cluster.operation())
    await lost.wait()
    await eventually(cluster.branches("mysql").prepared)
    await mysql.server.kill()
    clock.advance(3)
    assert (await reply).outcome is Outcome.ABORTED
    assert await postgres.unlocked() and not await cluster.branches("postgres").prepared()
    await mysql.server.start()
    assert await cluster.branches("mysql").prepared()
    proxy.resetting = False
    await cluster.settled()
    assert await cluster.money() == UNTOUCHED and await mysql.unlocked()


async def test_no_xid_is_used_twice_through_retries_repeats_and_restarts(cluster):
    cluster.plan("2pc")
    proxy, operation, prepares = await cluster.proxy("coordinator", "mysql"), cluster.operation(), []
    for _ in range(2):
        coordinator = await cluster.start()
        coordinator.lose_answer("mysql", proxy)
        assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED
        await cluster.settled()
        await coordinator.stop()
        prepares += [
            (event["store"], event["attempt"]) for event in coordinator.points.seen("before-prepare")
        ]
    assert len(set(prepares)) == len(prepares) >= 8
    assert await cluster.money() == MOVED


@pytest.mark.parametrize(
    ("point", "site"),
    [("before-log-commit", "log"), ("before-commit", "postgres"), ("before-commit", "mysql")],
)
async def test_a_lost_answer_to_a_commit_changes_nothing(cluster, point, site):
    cluster.plan("2pc")
    proxy = await cluster.proxy("coordinator", site)
    coordinator = await cluster.start()
    with coordinator.held(point, site) as held:
        reply = coordinator.execute(cluster.operation())
        await held.wait()
        lost = coordinator.lose_answer(site, proxy)
    assert (await reply).outcome is Outcome.COMMITTED and lost.is_set()
    assert (await cluster.money(), await cluster.witnessed(), await cluster.prepared()) == (MOVED, ONCE, [])


async def test_a_deadlock_across_the_databases_is_broken_and_both_commit(cluster):
    cluster.plan("2pc", transfer(), transfer("mysql", "postgres", index=1))
    coordinator = await cluster.start()
    with coordinator.held("after-step", "postgres") as there, coordinator.held("after-step", "mysql") as back:
        replies = [coordinator.execute(cluster.operation(kind, amount=10 + kind)) for kind in (0, 1)]
        await there.wait()
        await back.wait()
    assert [reply.outcome for reply in await asyncio.gather(*replies)] == [Outcome.COMMITTED] * 2
    assert any("lock" in event["detail"].lower() for event in coordinator.points.seen("retry"))
    assert await cluster.money() == (101, 99)


@pytest.mark.parametrize("relay", ["poll", "log"])
async def test_only_the_attempt_that_commits_sends_its_follow_up(cluster, relay, monkeypatch):
    follow_up = step(2, "postgres", GIVE.format(2))
    # No poll beside the log: a row that a poll has already delivered is sent again when the log brings it.
    monkeypatch.setattr("coordinators.stores.tail.SAFETY_POLL_S", 1000)
    cluster.plan("2pc", replace(transfer(), follow_ups=(follow_up,)), relay=relay, lease_s=1000)
    [coordinator], operation = await cluster.start_all(), cluster.operation()
    for name in ("service:postgres", "service:mysql") if relay == "log" else ():
        await cluster.parts[name].reaches("tailing")
    for _ in range(2):  # the repeat prepares its message too, and is rolled back
        assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED
    assert (await coordinator.execute(cluster.operation())).outcome is Outcome.COMMITTED
    await cluster.settled()
    sent = cluster.parts["service:mysql"].points.seen("before-publish-follow-up")
    assert [event["mark"] for event in sent if event["op_id"] == operation.id].count("published") == 1
    assert await cluster.banks["postgres"].balances() == [80, 120]


async def crash_at(cluster, point):
    """The attempt of a transfer whose coordinator has ended there."""
    coordinator, operation = await cluster.start(), cluster.operation()
    with coordinator.held(point, "mysql") as held:
        coordinator.execute(operation)
        await held.wait()
        await coordinator.stop()
    return operation, coordinator.points.seen("before-prepare")[0]["attempt"]


async def test_a_commit_that_the_log_has_lost_is_restored_from_a_siblings_marker(cluster):
    cluster.plan("2pc")
    cluster.spec = replace(cluster.spec, forgetful=frozenset({"log"}))
    operation, _ = await crash_at(cluster, "half-done")
    await cluster.log.sql("DELETE FROM indoubt_decision")
    proxy = await cluster.proxy("coordinator", "postgres")
    proxy.resetting = True
    coordinator = await cluster.start()
    await coordinator.reaches("scanned", 3)
    assert len(await cluster.prepared()) == 1  # nothing is presumed while the sibling cannot be asked
    proxy.resetting = False
    await cluster.settled()
    assert await cluster.money() == MOVED and coordinator.points.seen("restored")
    assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED
    assert await cluster.witnessed() == ONCE


async def test_a_branch_committed_by_hand_is_recorded_when_recovery_aborts_the_other(cluster):
    cluster.plan("2pc")
    operation, attempt = await crash_at(cluster, "before-log-commit")
    await cluster.branches("postgres").finish(Subject(attempt=attempt), True, "finish")
    await cluster.start()
    await cluster.settled()
    mixed = f"SELECT op_id, store FROM indoubt_mixed WHERE attempt = '{attempt}'"
    assert await eventually(lambda: cluster.log.sql(mixed)) == [(operation.id, "postgres")]


async def test_a_client_is_not_told_no_if_a_branch_was_committed_by_hand(cluster):
    cluster.plan("2pc")
    coordinator = await cluster.start()
    with coordinator.held("before-step", "mysql") as held:
        reply = coordinator.execute(cluster.operation(to=0))
        await held.wait()
        [(store, attempt)] = await cluster.prepared()
        await cluster.branches(store).finish(Subject(attempt=attempt), True, "finish")
    outcome, reason = await reply
    assert (outcome, "the branch in postgres has committed" in reason) == (Outcome.UNKNOWN, True)
