"""`duplicate`: a trial's messages are delivered again, late and out of order."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress

import aiomqtt

from coordinators.engines import engines_where
from coordinators.messaging.mqtt import mqtt_client
from coordinators.model import Address
from harness.faults.fault_type import FaultType
from harness.faults.strike import Strike
from harness.scenario.catalog import FaultKeys

LONGEST_DELAY_S = 0.5
TIMEOUT_S = 3.0


class Duplicate(FaultType):
    async def strike(self, strike: Strike) -> None:
        targets, first = strike.targets, asyncio.Future[None]()
        copies = 0

        def sent() -> None:
            nonlocal copies
            copies += 1
            if not first.done():
                first.set_result(None)

        address = targets.servers[strike.fault.target].address
        task = asyncio.create_task(redeliver(address, targets.namespace, targets.setting.seed, sent))
        try:
            strike.release()
            if await strike.comes(first):
                strike.struck()
                await strike.last()
                strike.ended()
            strike.record.note = f"{copies} publications were delivered again"
        finally:
            task.cancel()
            await asyncio.wait([task])


DUPLICATE = Duplicate(
    "{} delivered messages twice", FaultKeys(engines=engines_where(lambda engine: engine.carries_messages))
)


async def redeliver(broker: Address, namespace: str, seed: int, sent: Callable[[], object]) -> None:
    """Until cancelled, publish a copy of each message after a random delay, and call `sent`."""
    dice, task = random.Random(seed), asyncio.current_task()

    async def copy(client: aiomqtt.Client, message: aiomqtt.Message) -> None:
        await asyncio.sleep(dice.uniform(0, LONGEST_DELAY_S))
        with suppress(aiomqtt.MqttError):
            await client.publish(
                message.topic.value, message.payload, qos=0
            )  # so that it is not copied again
            sent()

    while task and not task.cancelling():  # aiomqtt can swallow a cancellation
        with suppress(aiomqtt.MqttError):
            async with mqtt_client(broker, TIMEOUT_S) as client:
                await client.subscribe(f"{namespace}/#", qos=1)
                async with asyncio.TaskGroup() as copies:
                    with suppress(aiomqtt.MqttError):
                        async for message in client.messages:
                            if message.qos:
                                copies.create_task(copy(client, message))
        await asyncio.sleep(0.1)
