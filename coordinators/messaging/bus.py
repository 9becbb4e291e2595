"""One process's connection to the MQTT broker. It promises nothing.

The broker acknowledges messages that it then loses, in a crash or a full queue, so delivery is
confirmed end to end by relay and consumer. Sessions are therefore clean, so that nothing is left on the
broker, and subscriptions are at QoS 0, since a second acknowledgement would prove nothing more.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import aiomqtt

from coordinators.messaging.limit import PacketLimit
from coordinators.messaging.mqtt import mqtt_client
from coordinators.model import Address, Tuning
from coordinators.points import Points
from coordinators.retry import LONGEST_PAUSE_S, note_outage
from coordinators.stores import codec
from coordinators.stores.message import Message

HELLO = "hello"  # said after a connect or a takeover: whoever has something for us may resend at once
FRAME_BYTES = 16  # MQTT's header, and the brackets round a publication


class Bus:
    def __init__(
        self,
        address: Address,
        namespace: str,
        name: str,
        tuning: Tuning,
        points: Points,
        limit: PacketLimit | None = None,
    ) -> None:
        self._limit = limit or PacketLimit()
        self._address = address
        self._prefix = f"{namespace}/"
        self._name = name
        self._timeout_s = tuning.call_timeout_s
        self._points = points
        self._handlers: dict[str, list[Callable[[bytes], None]]] = {}
        self._client: aiomqtt.Client | None = None
        self._port = 0
        self.connected = asyncio.Event()

    def listen(
        self, topic: str, handler: Callable[[Any], None], wanted: Callable[[], bool] = lambda: True
    ) -> None:
        """`handler` is given each publication's JSON. Call this before `run`."""

        def decode(payload: bytes) -> None:
            if wanted():
                handler(codec.loads(payload.decode()))

        self._handlers.setdefault(self._prefix + topic, []).append(decode)

    def room(self, topic: str, origin: str = "") -> int:
        """The bytes that one publication has for its messages and the commas between them."""
        return self._limit.bytes - len(f"{self._prefix}{topic}{codec.dumps(origin)}".encode()) - FRAME_BYTES

    async def publish(self, topic: str, origin: str, bodies: Sequence[str], op_ids: Collection[str]) -> None:
        """Send messages as one publication, and wait for the broker's word or give up."""
        if (excess := max(map(len, bodies)) - self.room(topic, origin)) > 0:
            raise self._limit.exceeded(Message.decode(max(bodies, key=len)), self._limit.bytes + excess)
        if self._points.losses:
            for site in ("broker", self._name):
                await self._points.sending(site, op_ids, self._port)
        self._points.counts["messages"] += len(bodies)
        await self._send(topic, f"[{codec.dumps(origin)},[{','.join(bodies)}]]", qos=1)

    async def signal(self, topic: str, value: object) -> None:
        """Send a hint or an acknowledgement, whose loss only costs time."""
        await self._send(topic, codec.dumps(value), qos=0)

    async def hello(self) -> None:
        await self.signal(HELLO, self._name)

    async def _send(self, topic: str, payload: str, qos: int) -> None:
        if self._client:
            self._points.counts["publications"] += 1
            with suppress(aiomqtt.MqttError):
                await self._client.publish(self._prefix + topic, payload, qos)

    async def run(self) -> None:
        task = asyncio.current_task()
        while task and not task.cancelling():  # aiomqtt can swallow a cancellation
            try:
                await self._session()
            except aiomqtt.MqttError:
                note_outage(self._points, "no connection to the broker")
            await asyncio.sleep(LONGEST_PAUSE_S / 2)

    async def _session(self) -> None:
        async with mqtt_client(self._address, self._timeout_s) as client:
            try:
                if self._handlers:
                    await client.subscribe([(topic, 0) for topic in self._handlers])
                self._port = client.local_port
                self._client = client
                await self.hello()
                self.connected.set()
                async for publication in client.publications():
                    for handler in self._handlers[publication.topic.value]:
                        handler(publication.payload)
            finally:
                self._client = None
                self.connected.clear()
