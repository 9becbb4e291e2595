"""An API store's process, called over HTTP as any client would call it."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import quantiles

import aiohttp
import pytest

from coordinators.model import Address, Tuning
from coordinators.points import Subject
from coordinators.runtime.spec import Site
from coordinators.stores import codec
from harness.engines.engine import Place, StoreDatabase
from harness.engines.local import claim_port
from harness.engines.model import LOOPBACK, PATIENT
from harness.processes.nodes import Node, Nodes
from harness.systems.databases import new_namespace
from harness.systems.provider import ProviderSpec, luck
from tests.support.waiting import until
from workloads.latency import Latency
from workloads.loader import load_workload
from workloads.model import Api

WORKLOAD = """
params.amount = {{ uniform = [1, 50], decimals = 2 }}

[store.card]
engine = "{engine}"
setup = '''
CREATE TABLE credit (id int PRIMARY KEY, free numeric(10, 2) NOT NULL);
INSERT INTO credit VALUES (1, 100);
'''
api = {{}}

[[step]]
name = "charge card"
store = "card"
do = ["UPDATE credit SET free = free - :amount WHERE free >= :amount", "{slowly}", "SELECT free FROM credit"]
rows = 1
undo = "UPDATE credit SET free = free + :amount"
"""
SLEEP = {"postgres": "SELECT 1 FROM pg_sleep(0.3)", "mysql": "SELECT 1 FROM credit WHERE sleep(0.3) = 0"}
both_engines = pytest.mark.parametrize("engine", ["postgres", "mysql"])


@dataclass
class Card:
    node: Node
    store: StoreDatabase
    session: aiohttp.ClientSession

    async def call(self, op_id, amount, verb="do"):
        body = codec.dumps({"op_id": op_id, "amount": Decimal(amount)})
        return await self.post(f"/charge%20card/{verb}", body, {"Idempotency-Key": f"{op_id}/0/{verb}"})

    async def post(self, path, body, headers=None):
        async with self.session.post(path, data=body, headers=headers) as response:
            return response.status, codec.loads(await response.text())

    async def books(self):
        [(free,)] = await self.store.query("SELECT free FROM credit")
        return free, [(row.op_id, row.verb) for row in await self.store.witnesses(after=0, limit=99)]

    def count(self, mark):
        return [line.split("\t")[2] for line in self.node.spec.events.read_text().splitlines()].count(mark)


@pytest.fixture
def provider(servers, fork_server, tmp_path):
    @asynccontextmanager
    async def provider(engine="postgres", slow=False, latency_s=0.0, tuning=PATIENT, **api):
        text = WORKLOAD.format(engine=engine, slowly=SLEEP[engine] if slow else "SELECT 1")
        (tmp_path / "card.toml").write_text(text)
        workload, name = load_workload("card.toml", base=tmp_path), new_namespace()
        store = servers[engine].storage.open(Place(workload.stores["card"], 0, name, name, servers[engine]))
        await store.create("card.toml", inbox=False, outbox=False, tailed=False)
        with claim_port() as claim:
            port = claim.getsockname()[1]
            spec = ProviderSpec(
                *("api:card", "saga", name, (workload.kinds[0].transaction,)),
                *({"card": Site(engine, store.address, engine)}, None, None, ()),
                listen=Address(LOOPBACK, port, password="token"),
                events=tmp_path / "events",
                output=tmp_path / "output",
                api=Api(Latency(latency_s, latency_s), **api),
                seed=1,
                tuning=tuning,
            )
            node = Node(spec, Nodes(fork_server, "card.toml"))
            await node.start()
            try:
                async with aiohttp.ClientSession(
                    f"http://{LOOPBACK}:{port}",
                    connector=aiohttp.TCPConnector(force_close=True),
                    headers={"Authorization": "Bearer token"},
                ) as session:
                    yield Card(node, store, session)
                assert spec.output.read_text() == ""
            finally:
                await node.kill()
                await store.drop()

    return provider


@both_engines
async def test_a_key_keeps_its_first_answer_through_a_kill(provider, engine):
    async with provider(engine) as card:
        charged, declined = await card.call("t-1", "60.10"), await card.call("t-2", "50")
        assert charged == (200, {"free": Decimal("39.90")})
        assert declined == (422, {"reason": "matched 0 rows, not 1"})
        assert await card.call("t-1", "60.10", "undo") == (200, {})
        await card.node.kill()
        await card.node.start()
        # With the refund, either would now have another answer if it ran.
        assert [await card.call("t-1", "60.10"), await card.call("t-2", "50")] == [charged, declined]
        assert await card.books() == (100, [("t-1", "do"), ("t-1", "undo")])


@both_engines
async def test_repeats_that_meet_the_first_call_in_the_database_get_its_answer(provider, engine):
    async with provider(engine, slow=True) as card:
        answers = await asyncio.gather(*(card.call("t-1", "10") for _ in range(4)))
        assert answers == [(200, {"free": 90})] * 4
        assert await card.books() == (90, [("t-1", "do")])
        assert (card.count("served"), card.count("repeated")) == (1, 3)


async def test_a_call_that_is_cut_by_a_kill_is_applied_once_when_it_is_asked_again(provider):
    async with provider(slow=True) as card:
        first = asyncio.create_task(card.call("t-1", "10"))
        sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        while not first.done() and not await card.store.query(sleeping):
            await asyncio.sleep(0.01)
        await card.node.kill()
        await asyncio.gather(first, return_exceptions=True)
        await card.node.start()
        assert await card.call("t-1", "10") == (200, {"free": 90})
        assert await card.books() == (90, [("t-1", "do")])


async def test_a_call_takes_effect_although_its_caller_has_hung_up(provider):
    async with provider(latency_s=0.6) as card:
        call = asyncio.create_task(card.call("t-1", "10"))
        await until(lambda: card.count("called"))
        call.cancel()
        await until(lambda: card.count("served"))
        assert await card.books() == (90, [("t-1", "do")])


@pytest.mark.parametrize(("idempotent", "times"), [(True, 1), (False, 2)])
async def test_asking_again_after_a_lost_answer_is_safe_only_with_keys(provider, idempotent, times):
    api = Api(Latency(), lost_replies=0.5)
    op_id = next(
        op_id
        for op_id in map("t-{}".format, range(99))
        if [luck(api, 1, Subject(op_id, "card", 0, "do"), call).lost for call in (0, 1)] == [True, False]
    )
    async with provider(lost_replies=0.5, idempotent=idempotent) as card:
        lost = asyncio.create_task(card.call(op_id, "10"))
        await until(lambda: card.count("withheld"))
        assert await card.books() == (90, [(op_id, "do")])
        assert await card.call(op_id, "10") == (200, {"free": 100 - 10 * times})
        assert await card.books() == (100 - 10 * times, [(op_id, "do")] * times)
        assert lost.cancel()


async def test_a_bad_call_is_told_its_mistake_and_changes_nothing(provider):
    good, path = '{"op_id": "t-1", "amount": 1}', "/charge%20card/do"
    async with provider() as card:
        for where, body, headers, cause in [
            ("/pay/do", good, {}, "no step answers POST /pay/do"),
            ("/charge%20card/confirm", good, {}, "no step answers"),
            ("/charge%20card/redo", good, {}, "redo"),
            (path, good, {"Indoubt-Transaction": "7"}, "no step answers"),
            (path, good, {"Idempotency-Key": "k" * 256}, "at most 255"),
            (path, "amount=1", {}, "Expecting value"),
            (path, '{"amount": 1}', {}, "needs an op_id"),
            (path, '{"op_id": "t-1", "amount": {"of": 1}}', {}, "a single value"),
            (path, '{"op_id": "t-1", "amount": {"$": "decimal", "text": "one"}}', {}, "of that type"),
            (path, '{"op_id": "t-1"}', {}, "is named :amount"),
        ]:
            status, answer = await card.post(where, body, headers)
            assert (status, cause in answer["reason"]) == (400, True), answer
        async with card.session.post(path, data=good, headers={"Authorization": ""}) as response:
            assert response.status == 401
        assert await card.books() == (100, [])


async def test_a_service_can_pass_on_the_list_that_it_was_sent(provider):
    async with provider() as card:
        body = '{"op_id": "t-1", "amount": 1, "lines": [{"units": 2}]}'
        assert (await card.post("/charge%20card/do", body, {}))[0] == 200


def test_latency_and_loss_follow_the_settings_and_are_the_same_in_every_trial():
    api, actions = Api(Latency(0.08, 0.4), 0.1), [Subject(f"t1-{n}", "card", 2, "do") for n in range(20_000)]
    first = [luck(api, 7, action, 0) for action in actions]
    percentiles = quantiles([call.latency_s for call in first], n=100)
    assert (percentiles[49], percentiles[98]) == pytest.approx((0.08, 0.4), rel=0.07)
    lost = [action for action, call in zip(actions, first, strict=True) if call.lost]
    assert len(lost) / len(actions) == pytest.approx(0.1, abs=0.01)
    assert sum(luck(api, 7, action, 1).lost for action in lost) / len(lost) == pytest.approx(0.1, abs=0.03)
    assert luck(api, 7, actions[5]._replace(op_id="t42-5"), 0) == first[5] != luck(api, 8, actions[5], 0)
    assert not any(luck(replace(api, lost_replies=0), 7, action, 0).lost for action in lost)


async def test_a_key_is_not_answered_for_other_values(provider):
    async with provider() as card:
        charged, declined = await card.call("t-1", "10"), await card.call("t-2", "500")
        for op_id in ("t-1", "t-2"):
            status, answer = await card.call(op_id, "20")
            assert (status, "first sent with other values" in answer["reason"]) == (400, True)
        assert [await card.call("t-1", "10.00"), await card.call("t-2", "500")] == [charged, declined]
        assert (await card.books(), card.count("mismatched")) == ((90, [("t-1", "do")]), 2)


async def test_a_provider_finishes_a_call_that_is_slower_than_its_callers_wait(provider):
    async with provider(slow=True, tuning=Tuning(call_timeout_s=0.29, retry_budget_s=0.1)) as card:
        assert await card.call("t-1", "10") == (200, {"free": 90})


async def test_after_a_429_nothing_happened_and_after_a_500_the_call_may_have(provider):
    errors = ((429, 0.3), (500, 0.4))
    async with provider(errors=errors) as card:
        op_ids = [f"t-{n}" for n in range(30)]
        statuses = [(await card.call(op_id, "1"))[0] for op_id in op_ids]
        _, served = await card.books()
        met = {(status, (op_id, "do") in served) for op_id, status in zip(op_ids, statuses, strict=True)}
        assert met == {(200, True), (429, False), (500, False), (500, True)}
        assert card.count("erred") == len(statuses) - statuses.count(200)
    api = Api(Latency(), errors=errors)
    drawn = Counter(luck(api, 7, Subject(f"t-{n}"), 0).error for n in range(5000))
    assert (drawn[429] / 5000, drawn[500] / 5000) == pytest.approx((0.3, 0.4), abs=0.02)
