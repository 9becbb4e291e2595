"""Mosquitto: how to run it, and how to ask any MQTT broker what it is."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiomqtt

from coordinators.model import Address
from coordinators.stores.connect import tls_context
from harness.servers.model import LOOPBACK, USER, Command, Description, Home, NoAnswer, ServerKind

SETTINGS = {
    "persistence": "true",
    "set_tcp_nodelay": "true",
    "max_queued_messages": "1000",
    "allow_anonymous": "false",
}
TIMEOUT_S = 5.0
VERSION_TIMEOUT_S = 2.0


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[aiomqtt.Client]:
    try:
        async with aiomqtt.Client(
            address.host,
            address.port,
            username=address.user or None,
            password=address.password or None,
            tls_context=tls_context(address.tls) if address.tls else None,
            timeout=TIMEOUT_S,
        ) as client:
            yield client
    except aiomqtt.MqttError as error:
        raise NoAnswer(str(error)) from None


def _prepare(home: Home, password: str) -> Command:
    return [home.programs["mosquitto_passwd"], "-U", home.write("passwords", f"{USER}:{password}\n")]


def _command(home: Home, port: int) -> Command:
    settings = {
        **SETTINGS,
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
    return Description(version, {})


KIND = ServerKind(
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
)
