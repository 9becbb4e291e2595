"""A protocol's processes on the real servers, moving money from PostgreSQL to MySQL.

They run in the test's own loop, where a test can hold them at any point. Those that are to get a
signal are spawned as real processes.
"""

import asyncio
import secrets
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from dataclasses import replace

import aiohttp

from coordinators.messaging.assembly import Messaging
from coordinators.model import Address, Operation, Outcome, Reply, Step, Transaction, Verb, now_ms
from coordinators.points import UNDECLARED, Loss, Subject, Trap
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import Site, Spec
from coordinators.stores.branches import Branches
from harness.engines.local import claim_port
from harness.faults.proxy import Proxy
from harness.processes.nodes import Node, Nodes
from harness.systems.node import assemble
from tests.coordinators.stores.bank import PATIENT, Recorder, action, eventually, revive

TUNING = replace(
    PATIENT, recovery_interval_s=0.1, resend_interval_s=0.4, poll_interval_s=0.1, retention_s=6000
)
SAGAS = ("saga", "saga-direct", "choreography")
SERVICES = ("service:postgres", "service:mysql")
TAKE = "UPDATE account SET balance = balance - :amount WHERE id = 1 AND balance >= :amount"
GIVE = "UPDATE account SET balance = balance + :amount WHERE id = {}"
UNTOUCHED, MOVED = (100, 100), (90, 110)


def step(index, store, do, undo=None, **options):
    undo = undo and action(store, undo, 1, index, Verb.UNDO)
    return Step(index, f"step {index}", store, action(store, do, 1, index), undo, **options)


def transfer(source="postgres", target="mysql", index=0, **credit):
    """The credit is refused if there is no account `:to`, and the refund if there is no `:back`."""
    steps = step(0, source, TAKE, GIVE.format(":back")), step(1, target, GIVE.format(":to"), **credit)
    return Transaction(index, "transfer", steps)


class Part:
    """One process, in this loop."""

    def __init__(self, spec, wire):
        self.points = Recorder()
        self.ready = asyncio.Event()
        self.task = asyncio.create_task(self._run(spec, wire))

    async def _run(self, spec, wire):
        async with asyncio.TaskGroup() as tasks:
            with closing(Resources(spec, self.points, tasks)) as self.resources:
                self.made = wire(self.resources)
                self.resources.start()
                self.ready.set()
                await asyncio.Future()

    def execute(self, operation):
        return self.resources.tasks.create_task(self.made.execute(operation))

    async def stop(self):
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task
        assert not self.points.seen(UNDECLARED)

    async def reaches(self, point, times=1):
        await eventually(lambda: len(self.points.seen(point)) >= times)

    @contextmanager
    def held(self, point, *stores):
        """Yields an event that is set once an operation is held there."""
        sprung, released = asyncio.Event(), asyncio.Event()

        async def hold(_):
            sprung.set()
            await released.wait()

        self.points.traps.append(Trap(point, hold, stores or None))
        try:
            yield sprung
        finally:
            released.set()

    def lose_answer(self, site, proxy, then=lambda: None):
        """Returns an event that is set once the answer to the next write has been lost."""
        lost = asyncio.Event()

        async def arrange(port):
            assert proxy.drop_answer(port, lambda: (lost.set(), then()))

        self.points.losses.append(Loss(site, "", arrange))
        return lost


class Cluster:
    def __init__(self, banks, log, broker, fork_server, folder):
        self.banks, self.log, self.broker = banks, log, broker
        self.stack = AsyncExitStack()
        self.nodes = Nodes(fork_server, "test")
        self.parts = {}
        self._folder = folder
        self._routes = {}

    def plan(self, protocol, *transactions, coordinators=1, relays=1, relay="poll", **tuning):
        self.spec = Spec(
            name="",
            protocol=protocol,
            namespace=f"indoubt_{secrets.token_hex(4)}",
            transactions=transactions or (transfer(),),
            stores={},
            log=None,
            broker=None,
            coordinators=("coordinator", "coordinator:2")[:coordinators],
            extra_relays=("relay:2",)[: relays - 1],
            relay=relay,
            tuning=replace(TUNING, **tuning),
        )

    async def proxy(self, name, site):
        """Put a proxy on one link of a process that is yet to start."""
        address = self._address(None, site)
        proxy = await self.stack.enter_async_context(Proxy(address.host, address.port))
        self._routes[name, site] = replace(address, port=proxy.port)
        return proxy

    async def start(self, name="coordinator", wire=assemble):
        part = self.parts[name] = Part(self._spec(name), wire)
        self.stack.push_async_callback(part.stop)
        await eventually(lambda: part.ready.is_set() or (part.task.done() and part.task.result()))
        return part

    async def start_messaging(self, name, use):
        """A process of no protocol, which does with its `messaging` only what `use` does."""
        made = []
        part = await self.start(name, lambda resources: made.append(Messaging(resources)) or use(made[0]))
        (part.messaging,) = made
        return part

    async def start_services(self):
        if self.spec.protocol in ("saga", "choreography") or self.spec.transactions[0].follow_ups:
            for name in SERVICES:
                await self.start(name)

    async def start_all(self):
        await self.start_services()
        return [await self.start(name) for name in self.spec.coordinators]

    async def spawn(self, name="coordinator"):
        port = self.stack.enter_context(claim_port()).getsockname()[1]
        files = {"events": self._folder / f"{name}.tsv", "output": self._folder / f"{name}.log"}
        spec = replace(self._spec(name), listen=Address("127.0.0.1", port, password="token"), **files)
        node = self.nodes[name] = Node(spec, self.nodes)
        self.stack.push_async_callback(node.kill)
        await node.start()
        return node

    def request(self, node, operation):
        """Ask a spawned coordinator. The reply is None if it dies first."""
        body = {"kind": 0, "params": operation.params, "created_ms": operation.created_ms, "resent": False}

        async def ask():
            url, token = f"http://127.0.0.1:{node.spec.listen.port}", {"Authorization": "Bearer token"}
            with suppress(aiohttp.ClientError):
                await node.status(60)  # it has read every order that came before
                async with aiohttp.request("POST", url, json=body, headers=token) as response:
                    answer = await response.json(content_type=None)
                return Reply(Outcome(answer["outcome"]), answer["reason"])

        return asyncio.create_task(ask())

    async def strike_at(self, point, node, operation, strike):
        """Ask a spawned coordinator, and strike while it is held at the point. Returns the reply to come."""
        with self.nodes.armed([node.spec.name], "trap", point, None) as sprung:
            reply = self.request(node, operation)
            await sprung
            await strike()
        return reply

    def operation(self, kind=0, **changes):
        params = {"op_id": secrets.token_hex(4), "amount": 10, "to": 1, "back": 1, **changes}
        return Operation(params["op_id"], self.spec.transactions[kind], params, now_ms())

    async def money(self):
        return tuple([(await bank.balances())[0] for bank in self.banks.values()])

    async def witnessed(self):
        """Each action that was committed, as a step and a verb."""
        rows = [await bank.sql("SELECT step, verb FROM indoubt_witness") for bank in self.banks.values()]
        return sorted(row for each in rows for row in each)

    def branches(self, store):
        return Branches(store, list(self.banks).index(store), self.banks[store].database, self.spec.namespace)

    async def prepared(self):
        return [(store, each) for store in self.banks for each in await self.branches(store).prepared()]

    async def settled(self):
        async def nothing_left():
            rows = await self.log.database.rows("SELECT 1 FROM indoubt_saga WHERE phase = 'open'")
            for bank in (self.log, *self.banks.values()):
                rows = rows or await bank.database.rows("SELECT 1 FROM indoubt_outbox")
            return not rows and not await self.prepared()

        await eventually(nothing_left)

    async def roll_back_all(self):
        for bank in self.banks.values():
            await revive(bank.server)
        for store, attempt in await self.prepared():
            await self.branches(store).finish(Subject(attempt=attempt), False, "finish")

    async def close(self):
        await self.stack.aclose()
        assert not self.nodes.failure.done(), self.nodes.failure.result()

    def _address(self, name, site):
        places = {**self.banks, "log": self.log, "broker": self.broker}
        return self._routes.get((name, site), places[site].address)

    def _spec(self, name):
        stores = {store: Site(store, self._address(name, store), store) for store in self.banks}
        follow_ups = self.spec.transactions[0].follow_ups
        silent = self.spec.protocol in ("2pc", "saga-direct") and not follow_ups
        broker = None if silent else self._address(name, "broker")
        return replace(self.spec, name=name, stores=stores, log=self._address(name, "log"), broker=broker)
