import asyncio

import pytest

from coordinators.model import Failed, Tuning
from coordinators.stores.pool import CHORE_CONNECTIONS, Pool

TUNING = Tuning(pool_size=1, call_timeout_s=0.05)


class Plain:
    reusable, closed = True, False

    def close(self):
        self.reusable, self.closed = False, True


async def connect():
    return Plain()


async def test_chores_have_their_share_when_work_has_filled_the_rest():
    pool = Pool(connect, "ledger", TUNING)
    for chore, share in ((False, 1), (True, CHORE_CONNECTIONS)):
        for _ in range(share):
            await pool.take(chore)
        with pytest.raises(Failed, match=r"^no free connection to ledger$"):
            await pool.take(chore)


async def test_a_waiter_gets_the_connection_that_is_given_back():
    pool = Pool(connect, "ledger", Tuning(pool_size=1, call_timeout_s=30))
    first = await pool.take(False)
    waiter = asyncio.create_task(pool.take(False))
    await asyncio.sleep(0)
    assert not waiter.done()
    pool.give_back(first, False)
    assert await waiter is first


async def test_a_connection_that_went_bad_while_idle_is_closed_and_replaced():
    pool = Pool(connect, "ledger", TUNING)
    pool.give_back(first := await pool.take(False), False)
    first.reusable = False
    assert await pool.take(False) is not first
    assert first.closed


async def test_a_failure_to_connect_frees_its_place():
    async def refuse():
        raise Failed("cannot connect")

    pool = Pool(refuse, "ledger", TUNING)
    for _ in range(2):
        with pytest.raises(Failed, match="cannot connect"):
            await pool.take(False)
