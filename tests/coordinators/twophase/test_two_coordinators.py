"""What one coordinator may do about work that the other, still alive, has in hand."""

import pytest

from coordinators.model import Outcome, Transaction
from coordinators.retry import every
from tests.coordinators.cluster import GIVE, MOVED, SAGAS, TAKE, UNTOUCHED, step, transfer
from tests.coordinators.stores.bank import eventually


async def sweeps(part, times):
    await part.reaches("scanned", len(part.points.seen("scanned")) + 2 * times)


async def cut_off_pair(cluster, **tuning):
    cluster.plan("2pc", coordinators=2, lease_s=1000, **tuning)
    proxy = await cluster.proxy("coordinator", "mysql")
    first, second = await cluster.start_all()
    await eventually(lambda: cluster.log.sql("SELECT 1 FROM indoubt_lease HAVING count(*) = 2"))

    def cut():
        proxy.resetting = True
        proxy.reset()

    return first, second, proxy, cut


async def test_a_logged_commit_is_finished_by_whoever_can_reach_the_store(cluster):
    first, second, proxy, cut = await cut_off_pair(cluster)
    with first.held("before-log-commit") as held:
        reply = first.execute(cluster.operation())
        await held.wait()
        await sweeps(second, 4)
        assert (len(await cluster.prepared()), await cluster.log.count("indoubt_decision")) == (2, 0)
        cut()
    await eventually(lambda: second.points.seen("after-recovery-commit"))
    await cluster.settled()
    assert await cluster.money() == MOVED
    proxy.resetting = False
    assert (await reply).outcome is Outcome.COMMITTED


async def test_a_branch_that_its_owner_gave_up_and_cannot_reach_is_rolled_back(cluster, clock):
    first, second, proxy, cut = await cut_off_pair(cluster, retry_budget_s=2)
    first.lose_answer("mysql", proxy, lambda: (cut(), clock.advance(2)))
    assert (await first.execute(cluster.operation())).outcome is Outcome.ABORTED
    await eventually(lambda: second.points.seen("after-recovery-rollback"))
    assert (await cluster.money(), await cluster.prepared()) == (UNTOUCHED, [])


@pytest.mark.parametrize("coordinators", [1, 2])
@pytest.mark.parametrize("protocol", ["2pc", *SAGAS])
async def test_a_step_slower_than_the_retention_commits(cluster, protocol, coordinators):
    debit = step(0, "postgres", TAKE, GIVE.format(1), delay_s=1)
    slow = Transaction(0, "slow", (debit, transfer().steps[1]))
    cluster.plan(protocol, slow, coordinators=coordinators, retention_s=0.3, lease_s=1000)
    first, *_ = parts = await cluster.start_all()
    if protocol != "choreography":
        for part in parts:  # no stall ends so long a lease, but what it lets be pruned must keep moving
            part.resources.tasks.create_task(every(0.5, part.resources.lease.renew, part.points))
        await eventually(
            lambda: cluster.log.sql(f"SELECT 1 FROM indoubt_lease HAVING count(*) = {coordinators}")
        )
    reply = first.execute(cluster.operation())
    await eventually(reply.done)
    assert (reply.result().outcome, await cluster.money()) == (Outcome.COMMITTED, MOVED)
    if protocol == "2pc":
        await eventually(lambda: cluster.log.sql("SELECT 1 FROM indoubt_decision HAVING count(*) = 0"))
