"""The two ways from an orchestrator to a store: a direct call, or a command and its reply by MQTT."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from coordinators.messaging import follow_ups
from coordinators.messaging.consumer import Consumer
from coordinators.model import Operation, Transaction, Verb
from coordinators.saga.log import Saga
from coordinators.saga.machine import Command
from coordinators.saga.orchestrator import Orchestrator
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Entry, Stale, Status
from coordinators.stores.message import Message


@dataclass(frozen=True)
class DirectCourier:
    participants: Mapping[str, Participant]
    tasks: asyncio.TaskGroup

    def messages(self, saga: Saga) -> Sequence[Message]:
        return ()

    def dispatch(self, saga: Saga, orchestrator: Orchestrator) -> None:
        self.tasks.create_task(self._call(saga, orchestrator))

    async def _call(self, saga: Saga, orchestrator: Orchestrator) -> None:
        assert saga.state.awaiting
        order = Order(saga.operation, saga.state.returned, saga.state.awaiting, saga.trace, saga.expires_ms)
        with suppress(Stale):  # another coordinator finished it long ago
            entry = await self.participants[order.step.store].perform(order)
            await orchestrator.hear(saga.operation.id, order.command, entry)


class MessageCourier:
    def messages(self, saga: Saga) -> Sequence[Message]:
        assert saga.state.awaiting
        step, verb = saga.state.awaiting
        payload = {
            "operation": saga.operation.pack(),
            "returned": saga.state.returned,
            "step": step,
            "home": saga.home,
        }
        topic = _command_topic(saga.operation.transaction.steps[step].store)
        return [Message.about(saga.operation, verb, topic, saga.trace, payload, saga.expires_ms)]

    def dispatch(self, saga: Saga, orchestrator: Orchestrator) -> None:
        """The relay sends the stored command."""


def take_replies(consumer: Consumer, orchestrator: Orchestrator, homes: Sequence[str]) -> None:
    async def handle(reply: Message) -> None:
        step, verb, status, reason = reply.payload["result"]
        await orchestrator.hear(
            reply.key, Command(step, Verb(verb)), Entry(Status(status), reply.returned, reason)
        )

    orchestrator.took_over = consumer.ask_again
    for home in homes:
        consumer.subscribe(f"reply/{home}", handle, wanted=lambda home=home: home in orchestrator.covered)  # type: ignore[misc]


def take_commands(
    consumer: Consumer, store: str, participant: Participant, transactions: Sequence[Transaction]
) -> None:
    async def handle(message: Message) -> None:
        payload = message.payload
        operation = Operation.unpack(payload["operation"], transactions)
        command = Command(payload["step"], Verb(message.type))

        def reply(entry: Entry) -> list[Message]:
            result = {"result": [*command, entry.status, entry.reason]}
            return [Message.about(operation, "reply", f"reply/{payload['home']}", message.trace, result)]

        await participant.perform(
            Order(
                operation,
                payload["returned"],
                command,
                message.trace,
                message.expires_ms,
                reply,
                cause=message,
            )
        )

    consumer.subscribe(_command_topic(store), handle)


def take_follow_ups(
    consumer: Consumer, store: str, participant: Participant, transactions: Sequence[Transaction]
) -> None:
    async def handle(message: Message) -> None:
        payload = message.payload
        operation = Operation.unpack(payload["operation"], transactions)
        returned = [message.returned] if payload["more"] else []
        await participant.perform(
            Order(operation, returned, Command(payload["step"], Verb.DO), message.trace, cause=message)
        )

    consumer.subscribe(follow_ups.topic(store), handle)


def _command_topic(store: str) -> str:
    return f"command/{quote(store, safe='')}"
