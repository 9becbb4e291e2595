import asyncio
import socket

import pytest

from harness.faults.proxy import Proxy


async def test_a_connection_accepted_as_the_proxy_closes_does_not_outlive_it():
    async with await asyncio.start_server(lambda _, writer: writer.write(b"hello"), "127.0.0.1", 0) as server:
        async with Proxy(*server.sockets[0].getsockname()) as proxy:
            client = socket.create_connection(("127.0.0.1", proxy.port), timeout=60)
            while not proxy.accepted:
                await asyncio.sleep(0)
        with client, pytest.raises(ConnectionResetError):
            await asyncio.to_thread(client.recv, 5)
