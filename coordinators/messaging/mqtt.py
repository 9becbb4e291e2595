"""The MQTT client. Every use of the private parts of aiomqtt, and of paho beneath it, is here."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable
from typing import Any, Self, TypeVar

import aiomqtt
import paho.mqtt.client as paho

from coordinators.model import Address
from coordinators.stores.tls import tls_context

T = TypeVar("T")

KEEPALIVE_S = 5
MOST_READ = 200  # publications in one turn of the event loop

NO_DELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle would add 40 ms to each hop
QUIET = logging.Logger("mqtt", logging.CRITICAL)  # it would log every lost connection with a traceback


class Client(aiomqtt.Client):
    """Mends what aiomqtt does when a connection ends at a bad moment."""

    _client: paho.Client
    packet_limit: int | None = None  # in bytes, if the broker announced one, as only MQTT 5 can

    async def __aenter__(self) -> Self:
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        try:
            return await super().__aenter__()
        except aiomqtt.MqttError:
            self._client._sock_close()  # it would stay open, and log in once a partition heals
            raise

    async def publications(self) -> AsyncIterator[aiomqtt.Message]:
        """Like `messages`, but all that has come is read in one turn of the loop.

        `messages` takes a task and three turns for each, and a busy loop's turns are so long that
        acknowledgements would fall behind the resends that they are to stop.
        """
        queue: asyncio.Queue[Any] = self._queue
        self._disconnected.add_done_callback(lambda _: queue.put_nowait(None))
        read = 0
        while publication := await queue.get():
            yield publication
            if queue.empty() and (read := (read + 1) % MOST_READ):
                self._client.loop_read()
        raise aiomqtt.MqttError("the broker ended the connection")

    @property
    def local_port(self) -> int:
        link: Any = self._client.socket()
        return int(link.getsockname()[1]) if link else 0

    def publish_nowait(self, topic: str, payload: bytes) -> None:
        """At QoS 0. `publish` would wait out its timeout on a connection that has ended."""
        self._client.publish(topic, payload)

    def _on_connect(self, *details: Any, **more: Any) -> None:
        self.packet_limit = getattr(details[-1], "MaximumPacketSize", None)
        super()._on_connect(*details, **more)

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


def mqtt_client(
    address: Address, timeout_s: float, protocol: aiomqtt.ProtocolVersion | None = None
) -> Client:
    return Client(
        address.host,
        address.port,
        username=address.user or None,
        password=address.password or None,
        tls_context=tls_context(address.tls) if address.tls else None,
        protocol=protocol,
        timeout=timeout_s,
        keepalive=KEEPALIVE_S,
        logger=QUIET,
        max_inflight_messages=1000,
        socket_options=[NO_DELAY],
    )
