"""A stand-in for a server, for tests of a driver that need only a few canned bytes."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

from coordinators.model import Address


@asynccontextmanager
async def listening(converse):
    async def serve(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            await converse(reader, writer)

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield Address(*server.sockets[0].getsockname())
