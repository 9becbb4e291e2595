"""A Redis store with one balance, and the operations that the tests send to it."""

import asyncio
import secrets

import pytest

from coordinators.model import Action, Operation, Program, Statement, Step, Transaction, Tuning, Verb, now_ms
from coordinators.points import COLUMNS, Points
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.message import Message
from coordinators.stores.redis.connection import Keyspace
from coordinators.stores.redis.outbox import RedisOutbox
from coordinators.stores.redis.store import RedisStore
from harness.engines.databases import create_database, drop_database
from harness.engines.redis import engine as redis
from tests.support.servers import query
from workloads.model import SetupStatement

SPEND = """
if tonumber(redis.call('GET', 'balance')) < params.amount then refuse('too few') end
return { left = redis.call('DECRBY', 'balance', params.amount) }"""
REFUND = "redis.call('INCRBY', 'balance', params.amount)"


class Dispatch:
    async def stage(self, messages):
        return [("relay", message) for message in messages]

    def committed(self, messages, rows=()):
        pass


def action(verb, code):
    program = code if isinstance(code, Program) else Program(code)
    return Action(Statement((f"0 0 {verb} ", ""), ("op_id",)), (), program=program)


def operation(op_id="a", do=SPEND, undo=REFUND, created_ms=None, **params):
    step = Step(0, "spend", "till", action("do", do), action("undo", undo))
    params = {"op_id": op_id, "amount": 10, **params}
    return Operation(op_id, Transaction(0, "spend", (step,)), params, created_ms or now_ms())


def order(operation, verb=Verb.DO, **more):
    def announce(entry):
        return [Message.about(operation, "reply", "replies", "trace", {"status": entry.status})]

    return Order(operation, (), Command(0, verb), "trace", announce=announce, **more)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


class Till:
    def __init__(self, address):
        self.address = address
        self._events = []
        self.points = Points(self._events.append)
        self.keyspace = Keyspace(address, Tuning(call_timeout_s=20), self.points)
        self.store = RedisStore(self.keyspace, Dispatch())
        self.outbox = RedisOutbox("till", self.keyspace)

    def events(self, mark):
        rows = (dict(zip(COLUMNS, line.decode()[:-1].split("\t"), strict=True)) for line in self._events)
        return [row for row in rows if row["mark"] == mark]

    async def perform(self, operation, verb=Verb.DO, **more):
        return await Participant(self.store, self.points).perform(order(operation, verb, **more))

    async def call(self, *command):
        async with redis.connect(self.address) as session:
            return await session.call(*command)

    async def balance(self):
        [(balance,)] = await query(self.address, "redis", "return tonumber(redis.call('GET', 'balance'))")
        return balance

    async def witnesses(self):
        return [row.decode() for row in await self.call("LRANGE", f"{self.keyspace.prefix}witness", 0, -1)]

    async def messages(self):
        return [Message.decode(row.body) for row in await self.outbox.read(["relay"], [], 1000)]


@pytest.fixture
async def till(servers):
    """A scratch database on Redis whose key `balance` is 100."""
    server, name = servers["redis"], f"indoubt_{secrets.token_hex(4)}"
    setup = [SetupStatement("redis.call('SET', 'balance', 100)")]
    till = Till(await create_database(server, name, setup, [], where="setup"))
    yield till
    till.keyspace.close()
    await server.start()
    await drop_database(server, name)
