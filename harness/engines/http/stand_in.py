"""The server of an http store. It lives in the harness's process, listens on loopback, and calls nobody."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from coordinators.model import Address
from harness.engines.engine import Engine, InProcess, Server
from harness.engines.http.ledger import (
    STILL_RUNNING,
    Effect,
    Ledger,
    Reply,
    refusal,
    route_keys,
    route_to_add,
)
from harness.engines.http.request import Request, read_request
from harness.engines.local import claim_port
from harness.engines.model import LOOPBACK
from harness.errors import RunError
from harness.runfolder.rows import TableKeys
from workloads.model import OutsideStore
from workloads.reading import MEGABYTE
from workloads.routes import Route, find_route

MAX_BODY_BYTES = 32 * MEGABYTE
MAX_TROUBLES = 20

# Given the port that a call came from, its route, and what carries it out. False if the caller was killed.
Watch = Callable[[int, Route, Callable[[], Effect]], Awaitable[bool]]

_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)  # the library would quote a malformed header


async def unwatched(port: int, route: Route, carry_out: Callable[[], Effect]) -> bool:
    carry_out()
    return True


class StandIn(InProcess):
    """Its idempotency keys survive a kill, as a provider's do."""

    def __init__(self, name: str, engine: Engine, log: Path) -> None:
        super().__init__(name, engine, Address(LOOPBACK, 0), log)
        self._claim: socket.socket | None = None
        self._runner: web.AppRunner | None = None
        self._awake = asyncio.Event()
        self.serve(OutsideStore("", engine.name), ())
        self.forget()

    def serve(self, store: OutsideStore, secrets: Sequence[str]) -> None:
        """Take this store's routes. `secrets` are kept out of its troubles."""
        self._store = store
        self._secrets = secrets

    def forget(self) -> None:
        """Be as if it had never been called."""
        self.watch: Watch = unwatched
        self.called: set[Route] = set()
        self._ledger = Ledger()
        self._troubles: dict[str, None] = {}

    def keys(self) -> dict[str, TableKeys]:
        """Of the table of each route."""
        return {route.name: route_keys(route) for route in self._store.routes if route.has_rows}

    def troubles(self) -> list[str]:
        """The calls that it could not take."""
        return list(self._troubles)

    async def open(self) -> None:
        self._claim = claim_port()
        self.address = replace(self.address, port=self._claim.getsockname()[1])
        await self.start()
        await self._describe()

    async def close(self) -> None:
        await self.kill()
        if self._claim:
            self._claim.close()

    def can(self, kind: str) -> bool:
        return kind in ("kill", "stop", "pause")

    async def start(self) -> None:
        await self.resume()
        if self._runner:
            return
        application = web.Application(client_max_size=MAX_BODY_BYTES)
        application.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, logger=_SILENT, shutdown_timeout=0.001)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, LOOPBACK, self.address.port, backlog=1024).start()
        except OSError as error:
            await self.kill()
            raise RunError(f"could not start {self}: {error.strerror}") from None

    async def kill(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    async def stop(self) -> None:
        await self.kill()

    async def pause(self) -> None:
        self._awake.clear()

    async def resume(self) -> None:
        self._awake.set()

    async def _handle(self, raw: web.Request) -> web.Response:
        """A call goes on when its caller hangs up."""
        port = raw.transport.get_extra_info("peername")[1] if raw.transport else 0
        try:
            request = await read_request(raw)
        except web.HTTPRequestEntityTooLarge:
            self._note(
                f'a call to "{self._store.name}" was over the limit of {MAX_BODY_BYTES // MEGABYTE} MB'
            )
            raise
        reply = await self._reply(request, port)
        if not reply:
            if raw.transport:
                raw.transport.abort()
            return web.Response()
        return web.json_response(reply.json, status=reply.status)

    async def _reply(self, request: Request, port: int) -> Reply | None:
        """None if the caller was killed."""
        ledger = self._ledger
        if not (found := find_route(self._store.routes, request.method, request.path)):
            return self._lacking(request)
        route, parts = found
        self.called.add(route)
        if route.has_rows and ledger.is_running(request):
            return STILL_RUNNING
        effects: list[Effect] = []

        def carry_out() -> Effect:
            effects.append(ledger.carry_out(request, route, parts))
            return effects[0]

        with ledger.running(request):
            await self._awake.wait()
            return effects[0].reply if await self.watch(port, route, carry_out) else None

    def _lacking(self, request: Request) -> Reply:
        name = self._store.name
        if line := route_to_add(request, self._secrets):
            text = f'it called a route that "{name}" lacks: add {line} to store.{name}.route'
        else:
            text = f'it called "{name}" with the method {request.method}, which no route can have'
        self._note(text)
        return refusal(404, "no_such_route", f"indoubt: {text}")

    def _note(self, trouble: str) -> None:
        if len(self._troubles) < MAX_TROUBLES:
            self._troubles[trouble] = None


def stand_ins(servers: Mapping[str, Server]) -> dict[str, StandIn]:
    return {name: server for name, server in servers.items() if isinstance(server, StandIn)}
