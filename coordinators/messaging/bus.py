"""One process's connection to the MQTT broker. It promises nothing.

The broker acknowledges messages that it then loses, in a crash or a full queue, so delivery is
confirmed end to end by relay and consumer. Sessions are therefore clean, so that nothing is left on the
broker, and subscriptions are at QoS 0, since a second acknowledgement would prove nothing more.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import aiomqtt

from coordinators.messaging.limit import PacketLimit
from coordinators.model import Address, Tuning
from coordinators.points import Points
from coordinators.retry import LONGEST_PAUSE_S
from coordinators.stores import codec
from coordinators.stores.connect import tls_context
from coordinators.stores.message import Message

T = TypeVar("T")

HELLO = "hello"  # said after a connect or a takeover: whoever has something for us may resend at once
KEEPALIVE_S = 5
FRAME_BYTES = 16  # MQTT's header, and the brackets round a publication
MOST_READ = 200  # publications in one turn of the event loop

NO_DELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle would add 40 ms to each hop
QUIET = logging.Logger("mqtt", logging.CRITICAL)  # it would log every lost connection with a traceback


class _Client(aiomqtt.Client):
    """Mends what aiomqtt does when a connection ends at a bad moment."""

    async def __aenter__(self) -> Self:
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        try:
            return await super().__aenter__()
        except aiomqtt.MqttError:
            self._client._sock_close()  # it would stay open, and log in once a partition heals
            raise

    def arrived(self) -> Iterator[aiomqtt.Message]:
        """What else has come. `messages` takes three turns of the loop for each, and a busy loop's turns
        are so long that acknowledgements would fall behind the resends that they are to stop."""
        for _ in range(MOST_READ):
            if self._queue.empty():
                self._client.loop_read()
            if self._queue.empty():
                return
            yield self._queue.get_nowait()

    def _on_disconnect(self, *details: Any, **more: Any) -> None:
        if not self._connected.done():  # it would wait out its timeout, and that would count as recovery
            self._connected.set_exception(aiomqtt.MqttError("the broker ended the connection"))
        super()._on_disconnect(*details, **more)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def write() -> None:
            if sock.fileno() >= 0:
                client.loop_write()  # there is nearly always room, so the loop need not be asked
            # If it has closed since, its number may be a database connection's.
            if sock.fileno() >= 0 and client.want_write():
                self._loop.add_writer(sock.fileno(), client.loop_write)

        # Only the connect runs in another thread.
        (self._loop.call_soon if self._connected.done() else self._loop.call_soon_threadsafe)(write)

    async def _wait_for(self, fut: Awaitable[T], timeout: float | None) -> T:
        """aiomqtt's own makes a task for each publication."""
        try:
            async with asyncio.timeout(timeout or self.timeout):
                return await fut
        except TimeoutError:
            raise aiomqtt.MqttError("no answer from the broker") from None


def mqtt_client(address: Address, timeout_s: float) -> _Client:
    return _Client(
        address.host,
        address.port,
        username=address.user or None,
        password=address.password or None,
        tls_context=tls_context(address.tls) if address.tls else None,
        timeout=timeout_s,
        keepalive=KEEPALIVE_S,
        logger=QUIET,
        max_inflight_messages=1000,
        socket_options=[NO_DELAY],
    )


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
            with suppress(aiomqtt.MqttError):
                await self._session()
            await asyncio.sleep(LONGEST_PAUSE_S / 2)

    async def _session(self) -> None:
        async with mqtt_client(self._address, self._timeout_s) as client:
            try:
                if self._handlers:
                    await client.subscribe([(topic, 0) for topic in self._handlers])
                link: Any = client._client.socket()
                self._port = link.getsockname()[1] if link else 0
                self._client = client
                await self.hello()
                self.connected.set()
                async for first in client.messages:
                    for publication in (first, *client.arrived()):
                        for handler in self._handlers[publication.topic.value]:
                            handler(publication.payload)
            finally:
                self._client = None
                self.connected.clear()
