"""The HTTP side of a process that takes requests: the same for every protocol."""

import asyncio
import hmac
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from coordinators.model import Coordinator, Operation, Outcome, Reply
from coordinators.points import Points
from coordinators.runtime.spec import Spec

OVERLOADED = Reply(Outcome.ABORTED, "overloaded")


class Endpoint:
    def __init__(
        self, spec: Spec, coordinator: Coordinator, points: Points, tasks: asyncio.TaskGroup
    ) -> None:
        assert spec.listen
        self._spec = spec
        self._listen = spec.listen
        self._authorization = f"Bearer {spec.listen.password}".encode()
        self._coordinator = coordinator
        self._points = points
        self._tasks = tasks
        self._adopting: set[asyncio.Task[None]] = set()
        self.in_flight: dict[str, asyncio.Task[Reply]] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        with socket.create_server((self._listen.host, self._listen.port), backlog=4096) as listener:
            listener.setblocking(False)
            loop.add_reader(listener, self._accept, listener, web.Server(self._handle, access_log=None))
            try:
                yield
            finally:
                loop.remove_reader(listener)

    def _accept(self, listener: socket.socket, server: web.Server) -> None:
        """uvloop's own server takes one connection for each turn of the loop. Under overload the turns
        are long, and clients would time out in the queue when they could have been refused."""
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                task = asyncio.create_task(self._adopt(connection, server))
                self._adopting.add(task)
                task.add_done_callback(self._adopting.remove)

    async def _adopt(self, connection: socket.socket, server: web.Server) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(server, connection)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            return web.Response(status=401, text="a token is needed")
        try:
            body = json.loads(await request.read())
        except ConnectionError:
            return web.Response(status=400, text="the request was cut short")
        params = body["params"]
        operation = Operation(
            params["op_id"], self._spec.transactions[body["kind"]], params, body["created_ms"]
        )
        reply = await self._execute(operation, body["resent"])
        if self._points.losses and request.transport:
            port = request.transport.get_extra_info("peername")[1]
            await self._points.sending(f"client of {self._spec.name}", [operation.id], port)
        answer = json.dumps({"outcome": reply.outcome, "reason": reply.reason})
        return web.Response(body=answer.encode(), content_type="application/json")

    async def _execute(self, operation: Operation, resent: bool) -> Reply:
        """An operation goes on when its client leaves, and a repeat joins it."""
        task = self.in_flight.get(operation.id)
        if task is None:
            if len(self.in_flight) >= self._spec.tuning.max_in_flight:
                # Only of a first request do we know that it has had no effect.
                return OVERLOADED._replace(outcome=Outcome.UNKNOWN) if resent else OVERLOADED
            task = self.in_flight[operation.id] = self._tasks.create_task(
                self._coordinator.execute(operation)
            )
            task.add_done_callback(lambda _: self.in_flight.pop(operation.id))
        return await asyncio.shield(task)
