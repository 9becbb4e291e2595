from dataclasses import replace

import pytest

from coordinators.model import Program, Verb, now_ms
from coordinators.retry import Expired
from coordinators.stores.inbox import Write
from tests.support.till import operation

ENDLESS = """
async def spend(redis, params):
    await redis.watch("balance")
    redis.queue("DECRBY", "balance", 50)
    while True:
        await redis.read("GET", "balance")
"""


async def test_a_function_is_stopped_at_its_timeout_and_writes_nothing(till):
    slow = operation("slow", do=Program(ENDLESS, "endless:spend"))
    step = replace(slow.transaction.steps[0], timeout_s=0.2)
    with pytest.raises(Expired):
        await till.store.apply(Write("do", slow, step, Verb.DO, step.do, expires_ms=now_ms() + 200))
    assert (await till.perform(operation())).returned == {"left": 90}
