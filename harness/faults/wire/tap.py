"""A proxy that reads what it forwards. It stands next to the process, ahead of the link's own proxy.

The process speaks to it in plain text, on loopback. Any TLS is between the proxy and the server.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from coordinators.model import Address
from harness.engines.model import LOOPBACK
from harness.engines.wire import Reader, Streams
from harness.faults.wire.holding import Holding
from harness.faults.wire.transactions import Boundary, Session, Traffic
from harness.processes.nodes import Nodes

CHUNK_BYTES = 1 << 16
_NO_TLS = (
    "indoubt reads the connections, so it offers no TLS. Turn TLS off in the driver, as with sslmode=disable"
)


class Taps:
    """Those of one trial: one for each process and store."""

    def __init__(self, traffic: Traffic, nodes: Nodes, stack: AsyncExitStack, *, halves: bool) -> None:
        self.traffic = traffic
        self.nodes = nodes
        self.holding = Holding(nodes, traffic.points, halves=halves)
        self._stack = stack
        self._connections: dict[asyncio.Task[None], tuple[str, Reader]] = {}
        self._logged_in: set[str] = set()  # stores
        self._wanted_tls: set[str] = set()
        self._garbled: set[str] = set()

    async def route(self, process: str, store: str, server: str, address: Address) -> Address:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = _Connection(self, process, store, server, reader, writer)
            task = asyncio.create_task(connection.run(address))
            self._connections[task] = store, connection.reader
            task.add_done_callback(self._ended)

        listener = await asyncio.start_server(accept, LOOPBACK, 0, backlog=1024)
        self._stack.push_async_callback(self.cut)
        self._stack.callback(listener.close)
        return replace(address, host=LOOPBACK, port=listener.sockets[0].getsockname()[1], tls=None)

    async def cut(self) -> None:
        """End every connection."""
        if tasks := list(self._connections):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def troubles(self) -> list[str]:
        """Why some of the traffic was not read, or never came."""
        readers = self._connections.values()
        logged_in = self._logged_in | {store for store, reader in readers if reader.logged_in}
        garbled = self._garbled | {store for store, reader in readers if reader.garbled}
        wanted_tls = self._wanted_tls | {store for store, reader in readers if reader.asked_for_tls}
        refused = sorted(wanted_tls - logged_in)
        return [
            *(f'its driver for "{store}" seems to insist on TLS. {_NO_TLS}' for store in refused),
            *(
                f'not all of its traffic to "{store}" could be read'
                for store in sorted(garbled.difference(refused))
            ),
        ]

    def _ended(self, task: asyncio.Task[None]) -> None:
        store, reader = self._connections.pop(task)
        self._logged_in |= {store} if reader.logged_in else set()
        self._wanted_tls |= {store} if reader.asked_for_tls else set()
        self._garbled |= {store} if reader.garbled else set()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self.nodes.fail(error)


class _SenderDied(ConnectionError):
    """What was held for it, or from it, is dropped with the connection."""


class _Connection:
    def __init__(
        self,
        taps: Taps,
        process: str,
        store: str,
        server: str,
        from_client: asyncio.StreamReader,
        client: asyncio.StreamWriter,
    ) -> None:
        self._wire = taps.traffic.wires[store]
        self.reader = self._wire.reader()
        self._session = Session(taps.traffic, store, server)
        self._nodes, self._holding = taps.nodes, taps.holding
        self._process, self._server = process, server
        self._from_client, self._client = from_client, client
        self._watched: dict[Boundary, asyncio.Event] = {}  # set once its answer has been let through
        self._client_gone = False

    async def run(self, address: Address) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._client.close)
            stack.callback(self._session.closed)
            try:
                from_server, server = await asyncio.open_connection(address.host, address.port)
                stack.callback(server.close)
                if address.tls:
                    sides = Streams(self._from_client, self._client), Streams(from_server, server)
                    await self._wire.secure(self.reader, *sides, address.tls)
            except (OSError, EOFError):
                return
            requests = asyncio.create_task(self._requests(server))
            replies = asyncio.create_task(self._replies(from_server))
            stack.callback(requests.cancel)
            stack.callback(replies.cancel)
            done, _ = await asyncio.wait([requests, replies], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            # A commit outlives its sender, and only its answer says when it took effect.
            if not replies.done() and self._session.undecided and not server.is_closing():
                self._client_gone = True
                server.write(self.reader.flush)
                await replies

    async def _requests(self, server: asyncio.StreamWriter) -> None:
        port = (server.get_extra_info("sockname") or ("", 0))[1]
        with suppress(OSError):
            while data := await self._from_client.read(CHUNK_BYTES):
                ready = bytearray()
                for request in self.reader.requests(data):
                    if request.answer:
                        self._client.write(request.answer)
                    boundaries = self._session.asked(request.statements)
                    for boundary in boundaries:
                        self._holding.count(boundary)
                    watched = None
                    if self._holding.armed and any(boundary.names for boundary in boundaries):
                        _send(server, ready)
                        for boundary in boundaries:
                            await self._held(self._holding.before(self._process, boundary))
                            await self._holding.sending(self._process, self._server, boundary, port)
                        watched = next(
                            (b for b in boundaries if self._holding.watches(self._process, b)), None
                        )
                    for boundary in boundaries:
                        self._session.sent(boundary)
                    ready += request.data
                    if watched and self._session.awaits(watched):
                        self._watched[watched] = asyncio.Event()
                        with self._holding.watching(self._process, watched):
                            _send(server, ready + self.reader.flush)
                            ready.clear()
                            await self._watched[watched].wait()
                _send(server, ready)
                await server.drain()

    async def _replies(self, from_server: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await from_server.read(CHUNK_BYTES):
                ready = bytearray()
                for reply in self.reader.replies(data):
                    for boundary in self._session.answered(reply):
                        if boundary in self._watched:
                            await self._held(self._holding.after(self._process, boundary))
                            self._watched.pop(boundary).set()
                    ready += reply.data
                _send(self._client, ready)
                if self._client_gone and not self._session.undecided:
                    return
                with suppress(OSError):
                    await self._client.drain()

    async def _held(self, hold: Awaitable[None]) -> None:
        sender = self._nodes[self._process].process
        await hold
        if sender and not sender.alive:
            raise _SenderDied


def _send(writer: asyncio.StreamWriter, data: bytearray) -> None:
    if data and not writer.is_closing():
        writer.write(bytes(data))
    data.clear()
