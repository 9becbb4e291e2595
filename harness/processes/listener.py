"""An HTTP server that lets in only those who have its token."""

import asyncio
import hmac
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

from coordinators.model import Address

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]


@contextmanager
def listening(address: Address, handle: Handler, *, cancels: bool = False) -> Iterator[None]:
    """The token is the address's password, if any. With `cancels`, a handler ends when its client leaves."""
    loop, authorization = asyncio.get_running_loop(), f"Bearer {address.password}".encode()
    adopting: set[asyncio.Task[None]] = set()

    async def admit(request: web.BaseRequest) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if address.password and not hmac.compare_digest(given, authorization):
            return web.Response(status=401, text="a token is needed")
        return await handle(request)

    def accept() -> None:
        """uvloop's own server takes one connection for each turn of the loop. Under overload the turns
        are long, and clients would time out in the queue when they could have been refused."""
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                task = asyncio.create_task(adopt(connection))
                adopting.add(task)
                task.add_done_callback(adopting.remove)

    async def adopt(connection: socket.socket) -> None:
        with suppress(OSError):
            await loop.connect_accepted_socket(server, connection)

    server = web.Server(admit, access_log=None, handler_cancellation=cancels)
    with socket.create_server((address.host, address.port), backlog=4096) as listener:
        listener.setblocking(False)
        loop.add_reader(listener, accept)
        try:
            yield
        finally:
            loop.remove_reader(listener)
