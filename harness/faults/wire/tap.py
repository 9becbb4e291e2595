"""A proxy that reads what it forwards. It stands next to the process, ahead of the link's own proxy.

The process speaks to it in plain text, on loopback. Any TLS is between the proxy and the server.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from coordinators.model import Address
from harness.engines.model import LOOPBACK
from harness.engines.wire import Reader, Streams
from harness.errors import RunError
from harness.faults.wire.holding import Holding
from harness.faults.wire.recorder import Passage, Recorder
from harness.faults.wire.transactions import Boundary, Session, Traffic
from harness.processes.nodes import Nodes
from harness.scenario.model import COMMAND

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
        self.recorder: Recorder | None = None
        self.heard: set[str] = set()  # the processes that have sent a statement
        self.used: set[str] = set()  # the stores that were sent one
        self._stack = stack
        self._routes: dict[int, dict[str, Address]] = {}  # by the port of a listener, and then by process
        self._connections: dict[asyncio.Task[None], tuple[str, Reader]] = {}
        self._logged_in: set[str] = set()  # stores
        self._wanted_tls: set[str] = set()
        self._garbled: set[str] = set()
        self._refusals: dict[str, str] = {}  # of logins, by store

    async def route(self, process: str, store: str, server: str, address: Address, port: int = 0) -> Address:
        """Where the process must connect. If the store has a fixed `port`, all processes share it."""
        routes: dict[str, Address] = self._routes.get(port, {})

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            sender = process if len(routes) == 1 else self._owner(routes, writer)
            connection = _Connection(self, sender, store, server, reader, writer)
            task = asyncio.create_task(connection.run(routes[sender]))
            self._connections[task] = store, connection.reader
            task.add_done_callback(self._ended)

        if not routes:
            try:
                listener = await asyncio.start_server(accept, LOOPBACK, port, backlog=1024)
            except OSError:
                raise RunError(f"store.{store}.port: port {port} is in use, or is not allowed") from None
            self._stack.push_async_callback(self.cut)
            self._stack.callback(listener.close)
            port = listener.sockets[0].getsockname()[1]
            self._routes[port] = routes
        routes[process] = address
        return replace(address, host=LOOPBACK, port=port, tls=None)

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
        refusals = self._refusals | {store: reader.refusal for store, reader in readers if reader.refusal}
        return [
            *(
                f'the server of "{store}" refused its login: {refusal}'
                for store, refusal in refusals.items()
                if store not in logged_in
            ),
            *(f'its driver for "{store}" seems to insist on TLS. {_NO_TLS}' for store in refused),
            *(
                f'not all of its traffic to "{store}" could be read'
                for store in sorted(garbled.difference(refused))
            ),
        ]

    def _owner(self, routes: Mapping[str, Address], client: asyncio.StreamWriter) -> str:
        """The process at the other end of a connection."""
        port = (client.get_extra_info("peername") or ("", 0))[1]
        nodes = (node for name, node in self.nodes.items() if name in routes)
        return next((node.spec.name for node in nodes if node.process and node.process.uses(port)), COMMAND)

    def _ended(self, task: asyncio.Task[None]) -> None:
        store, reader = self._connections.pop(task)
        self._logged_in |= {store} if reader.logged_in else set()
        self._wanted_tls |= {store} if reader.asked_for_tls else set()
        self._garbled |= {store} if reader.garbled else set()
        if reader.refusal:
            self._refusals[store] = reader.refusal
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
        self._taps, self._nodes, self._holding = taps, taps.nodes, taps.holding
        self._process, self._store, self._server = process, store, server
        self._from_client, self._client = from_client, client
        self._watched: dict[Boundary, asyncio.Event] = {}  # set once its answer has been let through
        self._recorded: tuple[Boundary, Passage] | None = None  # the latest that the recorder was told of
        self._client_gone = False

    async def run(self, address: Address) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._client.close)
            stack.callback(self._session.closed)
            stack.callback(self._forget)
            try:
                from_server, server = await asyncio.open_connection(address.host, address.port)
                stack.callback(server.close)
                if address.tls:
                    sides = Streams(self._from_client, self._client), Streams(from_server, server)
                    tls = replace(address.tls, server_name=address.tls.server_name or address.host)
                    await self._wire.secure(self.reader, *sides, tls)
            except ssl.SSLError as error:
                self.reader.refusal = f"TLS failed: {error}"
                return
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
                    if request.statements:
                        self._taps.heard.add(self._process)
                        self._taps.used.add(self._store)
                        if self._recorded:  # nothing may run behind it, or its commit would not be alone
                            await self._recorded[1].ended.wait()
                    boundaries = self._session.asked(request.statements)
                    is_recorded = await self._record(boundaries)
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
                    if is_recorded:
                        ready += self.reader.flush
                        _send(server, ready)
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
                        await self._record_answer(boundary)
                        if boundary in self._watched:
                            await self._held(self._holding.after(self._process, boundary))
                            self._watched.pop(boundary).set()
                    ready += reply.data
                _send(self._client, ready)
                if self._client_gone and not self._session.undecided:
                    return
                with suppress(OSError):
                    await self._client.drain()

    async def _record(self, boundaries: Sequence[Boundary]) -> bool:
        """Wait for the recorder to let a request pass. False if it has no interest in its answer."""
        passages = {
            each: Passage(self._process, self._store, each.verb, each.transaction.statements, each.of_branch)
            for each in boundaries
            if each.transaction.statements or each.of_branch
        }
        if not self._taps.recorder or not passages:
            return False
        boundary, passage = self._recorded = max(passages.items(), key=lambda pair: pair[1].may_write)
        if not await self._taps.recorder.before(passage):
            raise _SenderDied
        if not self._session.awaits(boundary):
            self._forget()
        return True

    async def _record_answer(self, boundary: Boundary) -> None:
        recorder, (recorded, passage) = self._taps.recorder, self._recorded or (None, None)
        is_due = recorded is boundary and boundary.sent_ns
        if recorder and passage and is_due and not await recorder.after(passage, ok=boundary.statement.ok):
            raise _SenderDied

    def _forget(self) -> None:
        if self._taps.recorder and self._recorded:
            self._taps.recorder.forget(self._recorded[1])

    async def _held(self, hold: Awaitable[None]) -> None:
        sender = self._nodes[self._process].process if self._process in self._nodes else None
        await hold
        if sender and not sender.alive:
            raise _SenderDied


def _send(writer: asyncio.StreamWriter, data: bytearray) -> None:
    if data and not writer.is_closing():
        writer.write(bytes(data))
    data.clear()
