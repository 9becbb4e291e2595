"""What needs no Redis: redis-py's private parts, and the name that users' steps import."""

import asyncio
from dataclasses import replace

import pytest

from coordinators.model import Tls
from coordinators.points import Points
from coordinators.stores.connection import Lost
from coordinators.stores.redis.connection import Link
from tests.coordinators.listening import listening
from tests.support.waiting import until


async def test_the_driver_shows_its_port_and_the_servers_end():
    async def answer_once(reader, writer):
        await reader.readuntil(b"PING\r\n")
        writer.write(b":%d\r\n" % writer.get_extra_info("peername")[1])

    async with listening(answer_once) as address:
        link = await Link(address, "redis", 30, Points()).open()
        assert not link.closed
        assert link._driver.local_port == await link.call(["PING"])
        await until(lambda: link.closed)
        link.close()


async def test_closing_ends_the_connection_without_a_wait():
    ended = asyncio.Event()

    async def await_end(reader, _):
        await reader.read()
        ended.set()

    async with listening(await_end) as address:
        link = await Link(address, "redis", 30, Points()).open()
        link.close()
        assert link.closed
        await ended.wait()


async def test_the_driver_takes_our_tls_context():
    first = []

    async def listen(reader, _):
        first.append(await reader.readexactly(2))

    async with listening(listen) as address:
        with pytest.raises(Lost):
            await Link(replace(address, tls=Tls("require")), "redis", 30, Points()).open()
    assert set(first) == {b"\x16\x03"}  # a TLS handshake
