"""Finishes the sagas and after_commit steps of a trial whose processes are gone.

It needs neither log nor broker. The witnesses show which operations are half done, an id gives its
parameters again, and each inbox answers a repeated command as it did at first. So the machine is run
from the start. Every deadline has long passed: a step that may still be cancelled is cancelled, as a
restarted coordinator would do, and if it turns out to have run, the saga goes on. So it does if an API
store may have been called: that call is made again.
"""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coordinators.messaging import follow_ups
from coordinators.model import Failed, Operation, Step, Transaction, Verb, now_ms
from coordinators.runtime.resources import Resources
from coordinators.saga import machine
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Entry
from coordinators.stores.message import Message, Row, new_id
from harness.engines.engine import StoreDatabase
from harness.engines.reading import PAGE
from harness.recovery.providers import stopped_providers
from harness.runfolder.manifest import Start
from workloads.errors import InputError
from workloads.model import Workload
from workloads.schedule import Draw

STEP_PATIENCE_S = 30.0
Done = set[tuple[int, str]]  # the steps and verbs that an operation has committed
RELAYS = ("relay:2", "relay:3", "relay:4")


class Unfinished(NamedTuple):
    op_id: str
    state: str
    action: str


@dataclass(frozen=True)
class _Kept:
    """A `Dispatch` whose messages stay in the outbox, where `Sagas` reads them."""

    relay: str

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        return [(self.relay, message) for message in messages]

    def committed(self, messages: Sequence[Message], rows: Sequence[Row] = ()) -> None:
        """There is no relay to wake."""


class Sagas:
    def __init__(
        self,
        workload: Workload,
        start: Start,
        databases: Mapping[str, StoreDatabase],
        resources: Resources,
        replays: bool,
    ) -> None:
        """Without `replays`, only after_commit steps went through an inbox."""
        self._workload = workload
        self._prefix = start.prefix
        self._draw = Draw(workload, start.seed, start.prefix)
        self._transactions = [_without_delays(kind.transaction) for kind in workload.kinds]
        self._databases = databases
        self._own = {name: databases[name] for name in workload.own_stores}
        self._resources = resources
        self._replays = replays
        own = {name: resources.store(name, _Kept(f"service:{name}")) for name in self._own}
        self._stores = resources.with_apis(own, stopped_providers(workload, databases, resources))

    async def unfinished(self) -> list[Unfinished]:
        found = {}
        witnessed = await standing(self._databases.values())
        for op_id, (transaction, done) in self._open(witnessed).items():
            steps = ", ".join(step.name for step in transaction.steps if stands(step, done))
            action = "finish" if (transaction.pivot, Verb.DO) in done else "undo"
            following = next((step for step in transaction.steps if (step.index, Verb.DO) not in done), None)
            if action == "undo" and following and following.api:
                action += f", or go on if {following.store} may have been called"
            found[op_id] = Unfinished(op_id, f"open; in effect: {steps}", action)
        async for _, _, message in self._follow_ups():
            if (message.payload["step"], Verb.DO) not in witnessed.get(message.key, (0, ()))[1]:
                waiting = Unfinished(message.key, "committed; an after_commit step waits", "run it")
                found.setdefault(message.key, waiting)
        for database in self._own.values():
            for parked in await database.letters():
                found[parked.op_id] = Unfinished(parked.op_id, f"parked: {parked.reason}", "retry")
        return list(found.values())

    async def finish(self) -> None:
        """What is refused again is parked again."""
        retried = set()
        for name, database in self._own.items():
            for parked in await database.letters():
                letter = Message.decode(parked.letter) if parked.letter else None
                if letter and letter.type == follow_ups.TYPE:  # no witness would show that it is owed
                    await self._stores[name].send([letter])
                else:
                    retried.add(parked.op_id)
                await database.unpark(parked)
        witnessed = await standing(self._databases.values())
        for op_id, (transaction, _) in self._open(witnessed, retried).items():
            await self._replay(self._operation(op_id, transaction))
        async for name, row, message in self._follow_ups():
            operation = Operation.unpack(message.payload["operation"], self._transactions)
            returned = [message.returned] if message.payload["more"] else []
            command = Command(message.payload["step"], Verb.DO)
            await self._perform(Order(operation, returned, command, message.trace, cause=message))
            await self._resources.outbox(name).remove([row])

    async def _replay(self, operation: Operation) -> None:
        transaction, state, trace = operation.transaction, machine.START, new_id()
        while state.awaiting and not state.parked:
            state = machine.time_out(transaction, state, state.awaiting)
            assert state.awaiting
            entry = await self._perform(Order(operation, state.returned, state.awaiting, trace))
            state = machine.advance(transaction, state, state.awaiting, entry)

    async def _perform(self, order: Order) -> Entry:
        participant = Participant(self._stores[order.step.store], self._resources.points)
        try:
            return await asyncio.wait_for(participant.perform(order), STEP_PATIENCE_S)
        except TimeoutError:
            raise Failed(f'step "{order.step.name}" of {order.operation.id} keeps failing') from None

    def _operation(self, op_id: str, transaction: Transaction) -> Operation:
        seq = op_id.removeprefix(self._prefix.rstrip("0"))
        kind, params = self._draw.at(int(seq)) if seq.isdecimal() else (None, {})
        if kind != transaction.index:
            raise InputError(f"{self._workload.source} is not the workload that made operation {op_id}")
        return Operation(op_id, transaction, transaction.typed(params), now_ms())

    def _open(
        self, witnessed: Mapping[str, tuple[int, Done]], parked: Collection[str] = ()
    ) -> dict[str, tuple[Transaction, Done]]:
        """The sagas that are neither whole nor wholly undone, and the `parked`, which may only look so."""
        sagas = {}
        for op_id, (kind, done) in witnessed.items() if self._replays else ():
            transaction = self._transactions[kind]
            whole = all((step.index, verb) in done for step, verb in transaction.path)
            if transaction.path[-1][0].api:  # its answer, which carries their messages, may not be recorded
                whole &= all(stands(step, done) for step in transaction.follow_ups)
            begun = any(stands(step, done) for step in transaction.steps)
            if op_id in parked or (begun and not whole and not self._workload.kinds[kind].bystander):
                sagas[op_id] = transaction, done
        return sagas

    async def _follow_ups(self) -> AsyncIterator[tuple[str, Row, Message]]:
        """Each with its outbox's store and its row there. Other messages are overtaken by the replay."""
        for name in self._own:
            outbox, seen = self._resources.outbox(name), list[int]()
            while rows := await outbox.read((f"service:{name}", *RELAYS), seen, PAGE):
                seen += (row.seq for row in rows)
                for row in rows:
                    if (message := Message.decode(row.body)).type == follow_ups.TYPE:
                        yield name, row, message


async def standing(databases: Iterable[StoreDatabase]) -> dict[str, tuple[int, Done]]:
    """What the witnesses show, by operation, with its kind."""
    operations: dict[str, tuple[int, Done]] = {}
    for database in databases:
        after = 0
        while page := await database.witnesses(after=after, limit=PAGE):
            for row in page:
                operations.setdefault(row.op_id, (row.kind, set()))[1].add((row.step, row.verb))
            after = page[-1].id
    return operations


def stands(step: Step, done: Done) -> bool:
    return (step.index, Verb.DO) in done and (step.index, Verb.UNDO) not in done


def _without_delays(transaction: Transaction) -> Transaction:
    return replace(transaction, steps=tuple(replace(step, delay_s=0) for step in transaction.steps))
