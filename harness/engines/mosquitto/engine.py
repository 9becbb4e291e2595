"""Mosquitto: how to run it, and how to ask any MQTT broker what it is."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import aiomqtt

from coordinators.messaging.mqtt import Client, mqtt_client
from coordinators.model import Address
from harness.engines.checks import PATIENCE_S
from harness.engines.engine import Engine, Outside, Server
from harness.engines.findings import Finding, Level
from harness.engines.local import LocalServer
from harness.engines.model import LOOPBACK, USER, Command, Demand, Description, Home, NoAnswer

SETTINGS = {
    "persistence": "true",
    "set_tcp_nodelay": "true",
    "max_queued_messages": "1000",
    "allow_anonymous": "false",
}
TIMEOUT_S = 5.0
VERSION_TIMEOUT_S = 2.0
PACKET_LIMIT = "packet_limit"  # among a broker's settings, in bytes, if it was found to have one
PROBE_BYTES = 2**20
PROBE_HEADER_BYTES = 64
PROBE_TIMEOUT_S = 3.0
_OPEN = "open-to-anyone"  # a file, whose being there says so


@asynccontextmanager
async def connect(address: Address, protocol: aiomqtt.ProtocolVersion | None = None) -> AsyncIterator[Client]:
    try:
        async with mqtt_client(address, TIMEOUT_S, protocol) as client:
            yield client
    except aiomqtt.MqttError as error:
        raise NoAnswer(str(error)) from None


def _prepare(home: Home, password: str) -> Command:
    return [home.programs["mosquitto_passwd"], "-U", home.write("passwords", f"{USER}:{password}\n")]


def _command(home: Home, port: int) -> Command:
    settings = {
        **SETTINGS,
        "allow_anonymous": str((home.folder / _OPEN).exists()).lower(),
        "persistence_location": f"{home.folder}/",
        "password_file": home.folder / "passwords",
        "listener": f"{port} {LOOPBACK}",
    }
    (home.folder / "mosquitto.conf").unlink(missing_ok=True)
    text = "".join(f"{key} {value}\n" for key, value in settings.items())
    return [home.programs["mosquitto"], "-c", home.write("mosquitto.conf", text)]


async def _ping(address: Address) -> None:
    async with connect(address):
        pass


async def _describe(address: Address) -> Description:
    """MQTT has no way to ask for settings, and a broker need not give its version."""
    version = "unknown"
    async with connect(address) as client:
        await client.subscribe("$SYS/broker/version")
        with suppress(TimeoutError):
            message = await asyncio.wait_for(anext(client.messages), VERSION_TIMEOUT_S)
            version = message.payload.decode(errors="replace").removeprefix("mosquitto version ")
    limit = await _find_limit(address)
    return Description(version, {PACKET_LIMIT: str(limit)} if limit else {})


def packet_limit(settings: Mapping[str, str]) -> int | None:
    return int(settings[PACKET_LIMIT]) if PACKET_LIMIT in settings else None


async def _find_limit(address: Address) -> int | None:
    """A broker may announce one limit, and silently drop messages that are over another."""
    limit = None
    with suppress(TimeoutError):
        async with asyncio.timeout(PROBE_TIMEOUT_S):
            with suppress(NoAnswer):
                async with connect(address, protocol=aiomqtt.ProtocolVersion.V5) as client:
                    limit = client.packet_limit
            fits, too_large = 1, min(PROBE_BYTES, limit - PROBE_HEADER_BYTES) if limit else PROBE_BYTES
            if not await _delivers(address, too_large) and await _delivers(address, fits):
                while too_large - fits > 1:
                    size = (fits + too_large) // 2
                    fits, too_large = (size, too_large) if await _delivers(address, size) else (fits, size)
                return fits
    return limit


async def _delivers(address: Address, size: int) -> bool:
    """An empty message follows, so a drop shows without a wait."""
    topic = f"indoubt_{secrets.token_hex(4)}/probe"
    with suppress(NoAnswer):
        async with connect(address) as client:
            await client.subscribe(topic)
            for payload in (bytes(size), b""):
                client.publish_nowait(topic, payload)
            return bool((await anext(client.messages)).payload)
    return False


async def _check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    """A broker drops what its access rules forbid, and tells nobody."""
    topic = f"indoubt_{secrets.token_hex(4)}/doctor"
    try:
        async with asyncio.timeout(PATIENCE_S / 3), mqtt_client(server.address, PATIENCE_S) as client:
            await client.subscribe(topic, qos=1)
            await client.publish(topic, qos=1)
            await anext(client.messages)
    except (aiomqtt.MqttError, TimeoutError):
        fix = "let this account publish and subscribe to topics whose first level starts with indoubt_"
        yield Finding(Level.UNFIT, f"{server} did not deliver a message on {topic}", fix)
    else:
        yield Finding(Level.OK, f"{server.name}: a message makes the round trip")


async def _empty(server: Server) -> None:
    """MQTT cannot list sessions, so the broker is started again without its file."""
    assert isinstance(server, LocalServer)
    await server.kill()
    (server.home.folder / "mosquitto.db").unlink(missing_ok=True)
    await server.start()


async def _admit_anyone(server: Server, anyone: bool) -> None:
    assert isinstance(server, LocalServer)
    if (mark := server.home.folder / _OPEN).exists() != anyone:
        await server.kill()
        if anyone:
            mark.touch()
        else:
            mark.unlink()
        await server.start()


ENGINE = Engine(
    name="mosquitto",
    title="Mosquitto",
    ports={"mqtt": 1883, "mqtts": 8883},
    database="",
    package="mosquitto",
    version="2",
    programs=("mosquitto", "mosquitto_passwd"),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
    check=_check,
    homebrew="mosquitto",
)
FOR_A_SERVICE = replace(ENGINE, name="mqtt", outside=Outside(_empty, _admit_anyone))
