"""RabbitMQ: how to install and start it.

It listens on two ports of loopback, for AMQP and for its HTTP API. A single node needs no more, so Erlang's
distribution does not listen. Nor is epmd started, which would become a daemon and outlive the server.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import closing

from coordinators.model import Address
from harness.engines.engine import Engine, Outside, Server
from harness.engines.findings import Finding, Level
from harness.engines.model import LOOPBACK, USER, Command, Demand, Description, Home, NoAnswer
from harness.engines.rabbitmq import management

NODE = "rabbit@localhost"
SETTINGS = {
    # Each queue is asked for its count. Collected figures would be seconds old.
    "management.disable_stats": "true",
    "management.enable_queue_totals": "true",
    "management_agent.disable_metrics_collector": "true",
}
# For the server, and for the Erlang that it runs once a minute in order to start epmd.
_ALONE = "-start_epmd false -dist_listen false -erl_epmd_port 1"
_NO_BUSY_WAITING = "+sbwt none +sbwtdcpu none +sbwtdio none"
_FRESH_COUNTS = "-rabbit quorum_tick_interval 100"  # in ms: such a queue counts its messages only so often
_GREETING = b"AMQP\x00\x00\x09\x01"


def _prepare(home: Home, password: str) -> Command:
    home.write("plugins", "[rabbitmq_management].\n")
    home.write("account.conf", _lines({"default_user": USER, "default_pass": password, **SETTINGS}))
    return ["true"]


def _command(home: Home, port: int) -> Command:
    listeners = {
        "listeners.tcp.1": f"{LOOPBACK}:{port}",
        "management.tcp.ip": LOOPBACK,
        "management.tcp.port": management.api_port(port),
    }
    (home.folder / "listeners.conf").unlink(missing_ok=True)
    home.write("listeners.conf", _lines(listeners))
    variables = {
        "PATH": f"{home.programs['erl'].parent}{os.pathsep}{os.defpath}",
        "LC_ALL": "C.UTF-8",
        "ERL_AFLAGS": f"{_ALONE} {_NO_BUSY_WAITING}",
        "ERL_EPMD_PORT": 0,  # so that it does not register with an epmd of the user's
        "RABBITMQ_NODENAME": NODE,
        "RABBITMQ_CONF_ENV_FILE": os.devnull,
        "RABBITMQ_CONFIG_FILE": home.folder / "account.conf",
        "RABBITMQ_CONFIG_FILES": home.folder / "listeners.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": home.folder / "plugins",
        "RABBITMQ_MNESIA_BASE": home.data,
        "RABBITMQ_LOG_BASE": home.folder,
        "RABBITMQ_LOGS": "-",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-sname {NODE} -noinput {_FRESH_COUNTS}",
        "RABBITMQ_ALLOW_INPUT": "true",  # the script then becomes the server, and not its parent
    }
    return ["env", *(f"{key}={value}" for key, value in variables.items()), home.programs["rabbitmq-server"]]


def _lines(settings: Mapping[str, object]) -> str:
    return "".join(f"{key} = {value}\n" for key, value in settings.items())


async def _ping(address: Address) -> None:
    """AMQP is the last thing that the server starts."""
    try:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        with closing(writer):
            writer.write(_GREETING)
            await reader.readexactly(1)
    except (OSError, EOFError) as error:
        raise NoAnswer(str(error)) from None


async def _describe(address: Address) -> Description:
    return Description(await management.version(address), {})


async def _check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    await management.queued(server.address)
    yield Finding(Level.OK, f"{server.name}: its queues can be counted")


ENGINE = Engine(
    name="rabbitmq",
    title="RabbitMQ",
    ports={"amqp": 5672},
    database="",
    package="rabbitmq-server",
    version="4.2",
    programs=("rabbitmq-server", "erl"),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
    check=_check,
    outside=Outside(
        empty=lambda server: management.empty(server.address),
        admit_anyone=lambda server, anyone: management.admit_guest(server.address, anyone),
        database=management.VHOST,
        queued=management.queued,
    ),
    program_folder="lib/rabbitmq/sbin",  # the script in bin is for an account named rabbitmq
    port_count=2,
)
