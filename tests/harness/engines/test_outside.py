"""The brokers that a user's service is given, on real servers. pika stands for the service."""

import asyncio
import stat
from contextlib import contextmanager
from dataclasses import replace

import pika
import psutil
import pytest

from harness.engines.engine import Place
from harness.engines.launch import open_servers
from harness.engines.model import QueryError
from harness.engines.mosquitto.engine import connect as mqtt
from harness.engines.options import ServerOptions
from harness.engines.redis.admin import connect as redis
from tests.support.waiting import command_lines, until
from workloads.model import StoreSpec

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore:BlockingConnection is deprecated")]
PERSISTENT = pika.BasicProperties(delivery_mode=2)
# What the server does once a minute.
LOOK_FOR_EPMD = (
    "rabbit_epmd_monitor ! check, sys:get_state(rabbit_epmd_monitor, infinity), io:format('has looked~n')"
)


@pytest.fixture(scope="module")
async def brokers(supervisor, tmp_path_factory):
    engines = {name: name for name in ("rabbitmq", "mqtt", "redis")}
    async with open_servers(engines, ServerOptions(), supervisor, tmp_path_factory.mktemp("logs")) as found:
        yield found


@pytest.fixture
async def rabbit(brokers):
    await empty(brokers["rabbitmq"])
    return brokers["rabbitmq"]


async def empty(server):
    await server.engine.outside.empty(server)


async def queued(server):
    return await server.engine.outside.queued(server.address)


async def comes_to(server, counts):
    async with asyncio.timeout(60):
        while await queued(server) != counts:
            await asyncio.sleep(0.02)


@contextmanager
def channel_to(at):
    login = pika.PlainCredentials(at.user, at.password)
    with pika.BlockingConnection(pika.ConnectionParameters(at.host, at.port, "/", login)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def fill(channel, queue, count=1, **options):
    queue = channel.queue_declare(queue, durable=True, **options).method.queue
    for _ in range(count):
        channel.basic_publish("", queue, b"{}", PERSISTENT)


def family(server):
    process = psutil.Process(server.process.pid)
    return [process, *process.children(recursive=True)]


async def test_rabbitmq_is_an_ordinary_users_and_listens_on_loopback_alone(rabbit):
    at, processes = rabbit.address, family(rabbit)
    sockets = [each for process in processes for each in process.net_connections("inet")]
    listening = {tuple(each.laddr) for each in sockets if each.status in ("LISTEN", "NONE")}
    assert listening == {("127.0.0.1", at.port), ("127.0.0.1", at.port + 1)}
    assert_no_daemon(rabbit)
    assert rabbit.version.startswith("4.2.")
    assert 0 not in {process.uids().real for process in processes}
    assert at.password not in "\n".join([*command_lines(processes), rabbit.log.read_text()])
    assert not rabbit.home.folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def assert_no_daemon(rabbit):
    """epmd would leave the server's family, and keep its environment."""
    home = str(rabbit.home.folder)
    found = [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("HOME") == home]
    assert rabbit.process.pid in [each.pid for each in found]
    assert set(found) <= set(family(rabbit))
    assert "epmd" not in [each.name() for each in found]


async def test_rabbitmq_refuses_a_wrong_password(rabbit):
    with (
        pytest.raises(pika.exceptions.ProbableAuthenticationError),
        channel_to(replace(rabbit.address, password="wrong")),
    ):
        pass


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_a_message_is_queued_until_it_is_acknowledged(rabbit, kind):
    with channel_to(rabbit.address) as channel:
        fill(channel, "mail", 3, arguments={"x-queue-type": kind})
        held, _, _ = channel.basic_get("mail")
        await comes_to(rabbit, {"mail": 3})
        channel.basic_ack(held.delivery_tag)
        await comes_to(rabbit, {"mail": 2})


async def test_queues_that_go_with_their_client_are_not_counted(rabbit):
    with channel_to(rabbit.address) as channel:
        fill(channel, "", exclusive=True)
        fill(channel, "celery@host.celery.pidbox", auto_delete=True)
        fill(channel, "replies", arguments={"x-expires": 600_000})
        fill(channel, "mail")
        assert await queued(rabbit) == {"mail": 1}


async def test_confirmed_messages_survive_a_kill_and_not_an_emptying(rabbit):
    with channel_to(rabbit.address) as channel:
        fill(channel, "mail", 50)
    processes = family(rabbit)
    await rabbit.kill()
    assert not any(each.is_running() and each.status() != "zombie" for each in processes)
    rabbit.flags = ["-eval", LOOK_FOR_EPMD]
    await rabbit.start()
    await until(lambda: "has looked" in rabbit.log.read_text())
    assert_no_daemon(rabbit)
    assert await queued(rabbit) == {"mail": 50}
    await empty(rabbit)
    with channel_to(rabbit.address) as channel, pytest.raises(pika.exceptions.ChannelClosedByBroker):
        channel.queue_declare("mail", passive=True)


async def test_redis_is_counted_and_emptied_in_every_database(brokers):
    server = brokers["redis"]
    async with redis(server.address) as session:
        await session.call("SELECT", 3)
        await session.call("HSET", "unacked", "tag", "task")
        assert await queued(server) == {"unacked": 1}
        await empty(server)
        assert await session.call("DBSIZE") == 0


async def test_a_workloads_redis_store_loses_the_tasks_of_a_services_earlier_trial(brokers):
    server, spec = brokers["redis"], StoreSpec("cache", "redis", ())
    store = server.storage.open(Place(spec, 0, "indoubt_0", "indoubt_0_cache", server, xids=set()))
    async with redis(server.address) as session:
        await session.call("MSET", "celery", "task", "indoubt_1:of-another-trial", "kept")
        await store.create("", inbox=False, outbox=False, tailed=False)
        assert await session.call("KEYS", "*") == [b"indoubt_1:of-another-trial"]


@pytest.mark.parametrize("engine", ["rabbitmq", "redis", "mqtt"])
async def test_a_client_with_no_password_is_admitted_only_while_that_is_asked_for(brokers, engine):
    server = brokers[engine]

    async def is_admitted():
        try:
            if engine == "rabbitmq":
                with channel_to(replace(server.address, user="guest", password="guest")) as channel:
                    fill(channel, "mail")
            else:
                await server.engine.ping(replace(server.address, user="", password=""))
        except (QueryError, pika.exceptions.ProbableAuthenticationError):
            return False
        return True

    assert not await is_admitted()
    for anyone in (False, True, False):
        await server.engine.outside.admit_anyone(server, anyone)
        assert await is_admitted() == anyone
        await empty(server)  # with our own password


async def test_mqtt_is_emptied_of_retained_messages(brokers):
    server = brokers["mqtt"]

    async def first_message():
        async with mqtt(server.address) as client:
            await client.subscribe("orders", qos=1)
            await client.publish("orders", b"new", qos=1)
            return (await anext(client.messages)).payload

    async with mqtt(server.address) as client:
        await client.publish("orders", b"old", qos=1, retain=True)
    await server.stop()  # which writes its file
    await server.start()
    assert await first_message() == b"old"
    await empty(server)
    assert await first_message() == b"new"
