import asyncio

import pytest

from coordinators.marks import Mark
from coordinators.model import Failed, Invalid, Refused, Unknown
from coordinators.points import Subject, Trap
from coordinators.retry import until_done
from coordinators.stores.branches import Branches
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, running


@pytest.mark.parametrize(("commit", "balances"), [(True, [90, 100]), (False, [100, 100])])
async def test_a_prepared_branch_keeps_its_locks_until_anyone_finishes_it(bank, commit, balances):
    subject = await bank.prepare(DEBIT)
    assert await bank.branches.prepared() == [subject.attempt]
    assert await bank.balances() == [100, 100] and not await bank.unlocked()
    async with bank.client() as other:
        await other.finish(subject, commit)
        await other.finish(subject, commit)
    marks = [event["mark"] for event in other.points.seen("after-finish")]
    assert marks == [Mark.COMMITTED if commit else Mark.ROLLED_BACK, Mark.GONE]
    assert await bank.balances() == balances and await bank.unlocked()


async def test_a_branch_that_fails_or_is_left_is_rolled_back(bank):
    for sql, rows in ((f"{CREDIT}; UPDATE account SET balance = -1", None), (f"{DEBIT} AND id = 2", 1)):
        with pytest.raises(Refused):
            async with bank.branch(sql, rows):
                pass
    async with bank.branch(DEBIT):
        pass
    await bank.apply(CREDIT)  # on the same connection
    assert (await bank.balances(), await bank.branches.prepared()) == ([100, 110], [])


async def test_cancellation_never_rolls_back_a_prepared_branch(bank):
    async def prepare_and_wait():
        async with bank.branch(DEBIT) as branch:
            await branch.prepare()
            await asyncio.Future()

    async with running(prepare_and_wait()):
        await eventually(lambda: bank.points.seen("after-prepare"))
    [attempt] = await bank.branches.prepared()
    await bank.finish(Subject(attempt=attempt), True)
    assert await bank.balances() == [90, 100]


async def test_only_our_own_branches_of_this_store_are_listed(bank):
    await bank.prepare(DEBIT)
    namespace = bank.address.database
    for number, other in ((1, namespace), (10, namespace), (0, namespace[:-1]), (0, f"{namespace}x")):
        assert await Branches("other", number, bank.database, other).prepared() == []


async def test_racing_commits_all_return_only_once_it_is_done(bank):
    async def commit(subject):
        await until_done(lambda: bank.finish(subject, True), bank.points)
        return await bank.database.rows("SELECT balance FROM account WHERE id = 1")

    for balance in range(90, 40, -10):
        subject = await bank.prepare(DEBIT)
        results = await asyncio.gather(*(commit(subject) for _ in range(4)))
        assert [rows[0][0] for rows in results] == [balance] * 4


async def test_a_prepare_can_land_after_its_rollback_and_is_then_listed(bank):
    async with bank.proxied(call_timeout_s=1) as (proxy, far):

        async def hold(_):
            proxy.hold()

        far.points.traps.append(Trap("before-prepare", hold))
        async with far.branch(DEBIT) as branch:
            with pytest.raises(Unknown):
                await branch.prepare()
        assert branch.may_be_prepared
        await bank.finish(branch.subject, False)
        proxy.hold(False)
        assert await eventually(bank.branches.prepared) == [branch.subject.attempt]


async def test_no_such_branch_is_not_believed_while_a_session_still_owns_it(mysql):
    subject, xid = Subject(attempt="attached"), mysql.branches.xid("attached")
    async with mysql.database.session() as owner:
        await owner.call("SET xa_detach_on_prepare = OFF")
        await owner.call(f"XA START '{xid}'", DEBIT, f"XA END '{xid}'", f"XA PREPARE '{xid}'")
        with pytest.raises(Failed, match="another session holds"):
            await mysql.finish(subject, True)
        owner.close()
    await until_done(lambda: mysql.finish(subject, True), mysql.points)
    assert await mysql.balances() == [90, 100] and await mysql.unlocked()


async def test_a_prepared_branch_outlives_a_crash_and_a_frozen_server_is_given_up(bank):
    subject = await bank.prepare(DEBIT)
    async with bank.client(call_timeout_s=1) as hasty:
        await hasty.branches.prepared()
        await bank.server.pause()
        for _ in ("pooled", "new"):
            with pytest.raises(Failed, match="no answer"):
                await hasty.branches.prepared()
    await bank.server.kill()
    with pytest.raises(Failed):
        await bank.finish(subject, True)
    await bank.server.start()
    await bank.finish(subject, True)
    assert await bank.balances() == [90, 100]


async def test_a_prepare_that_waits_behind_a_backup_lock_is_no_vote(mysql):
    async with mysql.database.session() as backup, mysql.branch(DEBIT) as branch:
        await backup.call("FLUSH TABLES WITH READ LOCK")
        try:
            with pytest.raises(Failed, match="Lock wait"):
                await branch.prepare()
        finally:
            await backup.call("UNLOCK TABLES")
        await branch.finish(False)
    await eventually(mysql.unlocked)
    assert (await mysql.balances(), await mysql.branches.prepared()) == ([100, 100], [])


async def test_what_postgres_cannot_prepare_is_a_mistake_in_the_workload(postgres):
    with pytest.raises(Invalid, match=r'store "bank" cannot prepare after step "step": .*NOTIFY'):
        await postgres.prepare(f"{DEBIT}; SELECT pg_notify('channel', '')")
    assert await postgres.unlocked()


async def test_a_missing_right_to_list_branches_is_named(mysql):
    async with mysql.account() as address, mysql.client(address) as limited:
        with pytest.raises(Invalid, match="XA_RECOVER_ADMIN"):
            await limited.branches.prepared()
