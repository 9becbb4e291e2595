"""A saga with no orchestrator: each service reacts to another's events, forward and backward.

There is no central state. An event says what one step did and carries the saga's state before it;
the service that subscribes works out its own part with the same machine as the orchestrator. An event
stays in its producer's outbox until the next one is committed, so a saga is never only in memory.

The gateway keeps nothing. If it dies, the first service either has the request or never will.
"""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from coordinators.messaging.consumer import Consumer
from coordinators.messaging.relay import Relay
from coordinators.model import Operation, Outcome, Reply, Transaction, Tuning, Verb
from coordinators.points import HALF_DONE, Points, Subject
from coordinators.retry import deadline_ms, expiry_ms
from coordinators.saga import machine
from coordinators.saga.machine import Command, State
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Entry, Stale, Status
from coordinators.stores.message import Message, Row, new_id

Happening = tuple[Command, Status] | None  # None: a client asked


def _topic(transaction: Transaction, happening: Happening, home: str) -> str:
    what = "requested" if happening is None else f"{happening[0].step}/{happening[0].verb}/{happening[1]}"
    return f"event/{transaction.index}/{what}/{home}"


def _reactions(transaction: Transaction) -> Iterator[tuple[Happening, str | None]]:
    """Every event of a transaction, with the store that reacts to it, or None for the gateway."""
    yield None, transaction.steps[0].store
    for step in transaction.steps:
        for verb in (verb for verb in Verb if step.action(verb)):
            command = Command(step.index, verb)
            may_fail = machine.may_expire(transaction, command)
            for status in (set(Status) - {Status.PARKED}) if may_fail else (Status.DONE, Status.PARKED):
                after = machine.advance(transaction, State(command), command, Entry(status))
                store = (
                    transaction.steps[after.awaiting.step].store
                    if after.awaiting and not after.parked
                    else None
                )
                yield (command, status), store


def _topics(transactions: Sequence[Transaction], store: str | None, homes: Sequence[str]) -> Iterator[str]:
    for transaction in transactions:
        for happening, reactor in _reactions(transaction):
            if reactor == store:
                yield from (_topic(transaction, happening, home) for home in homes)


def _event(
    operation: Operation, state: State, entry: Entry | None, trace: str, home: str, deadline: int
) -> list[Message]:
    """The event for `entry`, the result of what `state` awaits; with no entry, the request itself."""
    assert state.awaiting
    transaction = operation.transaction
    after = machine.advance(transaction, state, state.awaiting, entry) if entry else state
    expires = None
    if after.awaiting and machine.may_expire(transaction, after.awaiting):
        expires = expiry_ms(transaction.steps[after.awaiting.step], deadline)
    payload = {
        "operation": operation.pack(),
        "state": state,
        "result": entry and [entry.status, entry.reason],
        "home": home,
        "deadline_ms": deadline,
    }
    kind = (
        "request"
        if entry is None
        else "outcome"
        if after.answer
        else "undo-event"
        if after.reply
        else "event"
    )
    topic = _topic(transaction, (state.awaiting, entry.status) if entry else None, home)
    return [Message.about(operation, kind, topic, trace, payload, expires)]


def _read(event: Message, transactions: Sequence[Transaction]) -> tuple[Operation, State]:
    """The operation, and its state now that this has happened."""
    operation = Operation.unpack(event.payload["operation"], transactions)
    state = State.unpack(event.payload["state"])
    if state.awaiting and (result := event.payload["result"]):
        entry = Entry(Status(result[0]), event.returned, result[1])
        state = machine.advance(operation.transaction, state, state.awaiting, entry)
    return operation, state


def take_events(
    consumer: Consumer,
    store: str,
    participant: Participant,
    transactions: Sequence[Transaction],
    homes: Sequence[str],
    points: Points,
) -> None:
    async def react(event: Message) -> None:
        operation, state = _read(event, transactions)
        command = state.awaiting
        assert command
        if (
            command.verb is Verb.DO
            and command.step
            and operation.transaction.steps[command.step - 1].store != store
        ):
            await points.pass_by(HALF_DONE, Subject(operation.id, store))
        home, deadline = event.payload["home"], event.payload["deadline_ms"]
        announce = partial(_event, operation, state, trace=event.trace, home=home, deadline=deadline)
        order = Order(operation, state.returned, command, event.trace, event.expires_ms, announce)
        await participant.perform(replace(order, admits=event.type == "request", cause=event, watched=False))

    for topic in _topics(transactions, store, homes):
        consumer.subscribe(topic, react)


class NoOutbox:
    """The gateway's requests live only in its relay's memory."""

    def __init__(self, name: str) -> None:
        self.name = name

    async def read(self, relays: Collection[str], skip: Collection[int], limit: int) -> list[Row]:
        return []

    async def remove(self, rows: Collection[Row]) -> None:
        """There is nothing stored to remove."""


class Gateway:
    """Takes a client's request, announces it, and waits for the event that ends it."""

    def __init__(
        self, home: str, relay: Relay, consumer: Consumer, transactions: Sequence[Transaction], tuning: Tuning
    ) -> None:
        self._home = home
        self._relay = relay
        self._transactions = transactions
        self._tuning = tuning
        self._serial = 0
        self._waiting: dict[str, asyncio.Future[Reply]] = {}  # by trace
        for topic in _topics(transactions, None, [home]):
            consumer.subscribe(topic, self._hear)

    async def execute(self, operation: Operation) -> Reply:
        trace, deadline = new_id(), deadline_ms(operation.transaction, self._tuning)
        (request,) = _event(operation, machine.START, None, trace, self._home, deadline)
        answer = self._waiting[trace] = asyncio.Future[Reply]()
        self._serial += 1
        self._relay.offer([Row(self._serial, self._home, request.encode())])
        try:
            # A request that is too old gets no event, and nobody else would end this wait.
            fresh_s = max(0, self._tuning.retention_s - (request.created_ms - operation.created_ms) / 1000)
            async with asyncio.timeout(fresh_s + (deadline - request.created_ms) / 1000):
                return await answer
        except TimeoutError:
            return Reply(Outcome.UNKNOWN, str(Stale()))
        finally:
            del self._waiting[trace]

    async def _hear(self, event: Message) -> None:
        answer = self._waiting.get(event.trace)
        reply = _read(event, self._transactions)[1].answer
        if answer and reply and not answer.done():
            answer.set_result(reply)
