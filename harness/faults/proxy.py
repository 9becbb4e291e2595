"""A TCP proxy that can delay, hold, reset, and lose one answer. It needs no root.

A held link is a black hole that later delivers: bytes, closes and new connections all wait, and both
ends think that the connection is fine. That is how a PREPARE lands after its sender has given up.
"""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self, cast

MOST_QUEUED = 1000  # chunks in one direction, before we stop reading
LOOK_AGAIN_S = 0.02
LINGER_S = 2.0  # a server may still be running the batch whose first answer we dropped


class Proxy:
    """Forwards `port` to one server. Both event loops set TCP_NODELAY on every stream."""

    port: int

    def __init__(self, host: str, port: int, listen: str = "127.0.0.1", listen_port: int = 0) -> None:
        self.upstream = host, port
        self.delay_s = 0.0  # in each direction
        self.lag_s = 0.0  # and this more, for what the server says
        # What the server says is held back, if it is due after the time that this gives.
        self.due_by_s: Callable[[], float] | None = None
        self.most_queued = MOST_QUEUED
        self.held = False
        self.resetting = False
        self.refusal = b""  # what to say if the server refuses the connection, in place of a reset
        self.chunks = 0
        self.accepted = 0
        self.late_s = 0.0  # summed over the chunks that were delayed
        self.delayed = 0
        self._listen = listen, listen_port
        self._clients: set[_End] = set()

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._accept, *self._listen, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self.resetting = True  # for a connection that is accepted but not yet made
        self._server.close()
        self.reset()

    def hold(self, held: bool = True) -> None:
        self.held = held
        for client in list(self._clients):
            client.flush()
            client.peer.flush()

    def reset(self) -> int:
        """Break every connection with an RST, and say how many there were."""
        clients = list(self._clients)
        for client in clients:
            client.abort()
            client.peer.abort()
        return len(clients)

    def drop_answer(self, port: int | None, dropped: Callable[[], object], *, asked: bool = False) -> bool:
        """Lose what the server says next, after the client's next request unless it has `asked` already.

        `port` is the connection's, as either end sees its client; None is the only connection.
        The client sees the connection end. False if there is no such connection.
        """
        if client := self._find(port):
            if asked:
                client.peer.losing = dropped
            else:
                client.then_lose = dropped
        return client is not None

    def drop_request(self, port: int | None, dropped: Callable[[], object]) -> bool:
        """Lose what the client says next, and end the connection."""
        if client := self._find(port):
            client.losing = dropped
        return client is not None

    def client_port(self, port: int) -> int | None:
        """Of the connection that the server knows by this port, while it is open."""
        return next((end.port for end in self._clients if end.peer.port == port), None)

    def _find(self, port: int | None) -> "_End | None":
        return next((end for end in self._clients if port in (None, end.port, end.peer.port)), None)

    def _accept(self) -> "_End":
        self.accepted += 1
        client = _End(self, self._clients)
        client.peer = _End(self, None)
        client.peer.peer = client
        return client


class _End(asyncio.Protocol):
    """One side of a connection, with what it has said that the other has not heard yet."""

    peer: "_End"

    def __init__(self, proxy: Proxy, clients: "set[_End] | None") -> None:
        self.port = 0
        self.losing: Callable[[], object] | None = None
        self.then_lose: Callable[[], object] | None = None
        self._proxy = proxy
        self._clients = clients  # None on the server's side
        self._transport: asyncio.Transport | None = None
        self._queue: deque[tuple[float, bytes]] = deque()  # when due; b"" is the close
        self._timer: asyncio.TimerHandle | None = None
        self._dialling: asyncio.Task[None] | None = None
        self._mute = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        name = transport.get_extra_info("sockname" if self._clients is None else "peername")
        self.port = name[1] if name else 0
        if self._clients is not None:
            self._clients.add(self)
        if self._mute or self._proxy.resetting:
            self.abort()
            self.peer.abort()
        self.flush()
        self.peer.flush()

    def data_received(self, data: bytes) -> None:
        self._proxy.chunks += 1
        if self.losing:
            dropped, self.losing = self.losing, None
            self._mute = True
            self.peer.abort()
            asyncio.get_running_loop().call_later(LINGER_S if self._clients is None else 0, self.abort)
            dropped()
        if self.then_lose:
            self.peer.losing, self.then_lose = self.then_lose, None
        self._say(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._say(b"")

    def abort(self) -> None:
        self._mute = True
        self._queue.clear()
        if self._clients is not None:
            self._clients.discard(self)
        if self._transport and not self._transport.is_closing():
            with suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                self._transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
            self._transport.abort()

    def flush(self) -> None:
        proxy, out = self._proxy, self.peer._transport
        if proxy.held or self._mute:
            return
        if out is None:
            if self._clients is not None and not self._dialling:
                self._dialling = asyncio.create_task(self._dial())
            return
        full = len(self._queue) >= proxy.most_queued
        while self._queue:
            due, data = self._queue[0]
            wait_s = due and due - time.monotonic()
            if proxy.due_by_s and self._clients is None and due > proxy.due_by_s():
                wait_s = max(wait_s, LOOK_AGAIN_S)
            if wait_s > 0:
                if not self._timer:
                    self._timer = asyncio.get_running_loop().call_later(wait_s, self._wake)
                break
            self._queue.popleft()
            if due:
                proxy.delayed += 1
                proxy.late_s -= wait_s
            if not data:
                out.close()
                proxy._clients -= {self, self.peer}
            elif not out.is_closing():
                out.write(data)
        if (
            full
            and len(self._queue) < proxy.most_queued
            and self._transport
            and not self._transport.is_closing()
        ):
            self._transport.resume_reading()

    def _say(self, data: bytes) -> None:
        if self._mute:
            return
        delay_s = self._proxy.delay_s + self._proxy.lag_s * (self._clients is None)
        self._queue.append((time.monotonic() + delay_s if delay_s else 0, data))
        if data and len(self._queue) == self._proxy.most_queued and self._transport:
            self._transport.pause_reading()
        self.flush()

    def _wake(self) -> None:
        self._timer = None
        self.flush()

    async def _dial(self) -> None:
        try:
            await asyncio.get_running_loop().create_connection(lambda: self.peer, *self._proxy.upstream)
        except OSError:
            if self._proxy.refusal and self._transport and not self._transport.is_closing():
                self._mute = True
                self._proxy._clients.discard(self)
                self._transport.write(self._proxy.refusal)
            else:
                self.abort()
