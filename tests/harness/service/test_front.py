"""What the load generator is told of each way in which a request to the user's service can go."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from coordinators.model import Address
from harness.engines.local import claim_port
from harness.load.job import NO_ANSWER, NOT_SENT
from harness.processes.listener import listening
from harness.scenario.model import Plan, Service, Setting
from harness.scenario.operations import Operation, Request
from harness.service.calls import Calls
from harness.service.client import Client
from harness.service.front import Front
from workloads.loader import load_workload

WORKLOAD = load_workload("examples/payments.toml", base=Path(__file__).parents[3])
CHECKOUT = Operation(
    "payments", Request("PUT", "/pay/${cart.id}"), (Request("POST", "/carts", kept_as="cart"),)
)
HANG_UP = None


class Rig:
    """A front, before a service that gives each request the next of its answers."""

    def __init__(self, stack):
        self.stack, self.asked, self.failures = stack, [], []
        self.front_at, self.service_at = (
            Address("127.0.0.1", stack.enter_context(claim_port()).getsockname()[1]) for _ in range(2)
        )

    def open(self, *operations):
        def client(call, timeout_s, shared):
            return Client(
                f"http://127.0.0.1:{self.service_at.port}", None, call.variables, timeout_s, [], shared
            )

        setting = Setting(WORKLOAD)
        calls = Calls(setting, Service({}, Path(), operations=operations), "")
        self.front = Front(Plan("mine", 0, setting), calls, client, ["hunter22"], self.failures.append)
        self.stack.push_async_callback(self.front.close)
        self.stack.enter_context(listening(self.front_at, self.front.handle, cancels=True))

    def serve(self, *answers):
        async def handle(request):
            self.asked.append((request.path, request.headers.get("Cookie")))
            if (answer := answers[len(self.asked) - 1]) is HANG_UP:
                request.transport.abort()
                return web.Response()
            return web.Response(status=answer[0], text=answer[1], headers={"Set-Cookie": "me=1; Path=/"})

        self.stack.enter_context(listening(self.service_at, handle))

    async def post(self):
        body = {"kind": 0, "params": {"op_id": "a"}}
        async with aiohttp.request("POST", f"http://127.0.0.1:{self.front_at.port}/", json=body) as response:
            text = await response.text()
        return tuple(json.loads(text).values()) if response.status == 200 else (response.status, text)


@pytest.fixture
async def rig():
    async with AsyncExitStack() as stack:
        yield Rig(stack)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((409, '{"outcome": "rejected", "reason": "as\\n hunter22"}'), ("rejected", "as [hidden]")),
        ((500, "hunter22"), (NO_ANSWER, "an answer in the wrong shape: status 500, with no JSON object")),
        (HANG_UP, (NO_ANSWER, "the connection was lost")),
    ],
)
async def test_the_outcome_of_post_operations_is_in_its_json(rig, answer, told):
    rig.open()
    rig.serve(answer)
    assert (await rig.post(), len(rig.asked)) == (told, 1)


async def test_only_the_load_sends_a_request_again_and_then_without_its_given(rig):
    rig.open(CHECKOUT)
    assert (await rig.post())[0] == NOT_SENT
    rig.serve((201, '{"id": 7}'), HANG_UP, (502, ""), (204, ""))
    assert [(await rig.post())[0] for _ in range(3)] == [NO_ANSWER, NO_ANSWER, "committed"]
    assert rig.asked == [("/carts", None), *[("/pay/7", "me=1")] * 3]


async def test_a_given_that_is_refused_is_no_outcome(rig):
    rig.open(CHECKOUT)
    rig.serve((404, ""))
    assert await rig.post() == ("unknown", "request 1 of its given: status 404")


async def test_a_value_that_an_answer_lacks_stops_the_trial(rig):
    rig.open(CHECKOUT)
    rig.serve((200, '{"key": 7}'))
    assert (await rig.post())[0] == "unknown"
    assert "${cart.id}: cart has no 'id'; it has key" in str(rig.failures[0])


async def test_a_request_that_comes_after_the_trial_has_ended_is_not_sent(rig):
    rig.open()
    rig.serve((200, '{"outcome": "committed"}'))
    await rig.front.close()
    assert (await rig.post(), rig.asked) == ((NOT_SENT, "the trial has ended"), [])


async def test_an_operation_under_way_ends_with_the_trial(rig):
    asked = asyncio.Event()

    async def never_answer(_):
        asked.set()
        await asyncio.Future()

    rig.open(CHECKOUT)
    rig.stack.enter_context(listening(rig.service_at, never_answer, cancels=True))
    posting = asyncio.create_task(rig.post())
    await asked.wait()
    await rig.front.close()
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await posting
