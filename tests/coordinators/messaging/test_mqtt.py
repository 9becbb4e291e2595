"""These fail when a private part of aiomqtt or paho moves."""

import asyncio
import inspect

import aiomqtt
import pytest

from coordinators.messaging.mqtt import Client, mqtt_client
from tests.coordinators.listening import listening

ACCEPTED = b"\x20\2\0\0"
ACCEPTED_WITH_LIMIT = b"\x20\x08\0\0\5\x27" + (2048).to_bytes(4)


async def packet(reader):
    head = await reader.readexactly(2)
    return head + await reader.readexactly(head[1])


def test_every_private_method_overrides_one_that_aiomqtt_uses():
    source = inspect.getsource(aiomqtt.Client)
    private = [name for name in vars(Client) if name.startswith("_") and not name.startswith("__")]
    assert private
    assert [name for name in private if f"self.{name}" not in source] == []


async def test_all_that_has_arrived_is_read_in_one_turn():
    ports = []

    async def echo_thrice(reader, writer):
        ports.append(writer.get_extra_info("peername")[1])
        await packet(reader)
        writer.write(ACCEPTED)
        writer.write(await packet(reader) * 3)
        await packet(reader)

    async with listening(echo_thrice) as address, mqtt_client(address, 30) as client:
        client.publish_nowait("topic", b"text")
        publications, turns = client.publications(), []
        messages = [await anext(publications)]
        asyncio.get_running_loop().call_soon(turns.append, "another")
        messages += await anext(publications), await anext(publications)
        assert ([message.payload for message in messages], turns) == ([b"text"] * 3, [])
        assert [client.local_port] == ports


async def test_an_announced_packet_limit_is_kept():
    async def announce(reader, writer):
        await packet(reader)
        writer.write(ACCEPTED_WITH_LIMIT)
        await packet(reader)

    async with listening(announce) as address, mqtt_client(address, 30, aiomqtt.ProtocolVersion.V5) as client:
        assert client.packet_limit == 2048


async def test_an_end_before_the_brokers_answer_does_not_wait_for_the_timeout():
    async with listening(lambda reader, _: packet(reader)) as address:
        with pytest.raises(aiomqtt.MqttError, match="the broker ended the connection"):
            await mqtt_client(address, 30).__aenter__()


async def test_a_connect_that_is_given_up_closes_its_socket():
    ended = asyncio.Event()

    async def say_nothing(reader, _):
        await reader.read()
        ended.set()

    async with listening(say_nothing) as address:
        client = mqtt_client(address, 0.2)
        with pytest.raises(aiomqtt.MqttError, match="no answer from the broker"):
            await client.__aenter__()
        await ended.wait()
