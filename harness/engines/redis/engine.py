"""Redis: how to install and start it."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence

from coordinators.model import Address, Invalid
from harness.engines.checks import durability
from harness.engines.engine import Engine, Outside, Server, Storage
from harness.engines.findings import Finding
from harness.engines.model import LOOPBACK, USER, Command, Demand, Description, Home, QueryError
from harness.engines.redis.admin import connect
from harness.engines.redis.database import RedisDatabase
from harness.errors import RunError
from harness.scenario.model import Setting
from workloads.errors import InputError

OLDEST = 7
SETTINGS = {"appendonly": "yes", "appendfsync": "always"}
REPORTED = (*SETTINGS, "save", "maxmemory", "maxmemory-policy")
POLL_S = 0.01
UNACKED = "unacked"


async def _set_durability(server: Server, setting: Setting) -> None:
    """The user's own server is never changed."""
    if server.local:
        try:
            await set_appendfsync(server.address, setting.appendfsync or SETTINGS["appendfsync"])
        except QueryError as error:
            raise RunError(f"could not set appendfsync on {server}: {error}") from None
        return
    found = "off" if server.settings.get("appendonly") == "no" else server.settings.get("appendfsync")
    if setting.appendfsync not in (None, found):
        raise InputError(
            f'redis.appendfsync: is "{setting.appendfsync}", but on {server} it is {found or "hidden"},'
            " and indoubt does not change your own server"
        )


async def _check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    durable = {key: (value,) for key, value in SETTINGS.items()}
    for finding in durability(server, demands, durable, "CONFIG SET {} {}"):
        yield finding


async def set_appendfsync(address: Address, appendfsync: str) -> None:
    """Change a local server for now and for its restarts. What it holds already is on disk afterwards.

    "off" turns the append-only file off, and leaves only the snapshots that Redis takes by default.
    """
    async with connect(address) as session:
        if appendfsync == "off":
            await session.call("CONFIG", "SET", "appendonly", "no")
        else:
            await session.call("CONFIG", "SET", "appendonly", "yes", "appendfsync", appendfsync)
        await session.call("CONFIG", "REWRITE")
        busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
        while "1" in map((await session.info("persistence")).get, busy):
            await asyncio.sleep(POLL_S)
        if appendfsync == "off":
            await session.call("SAVE")


def _prepare(home: Home, password: str) -> Command:
    login = f"on {_rule(password)} ~* &* +@all"
    # With the default user off, Redis cannot replay the transactions in its append-only file.
    lines = [*map(" ".join, SETTINGS.items()), f"user default {login}", f"user {USER} {login}"]
    home.write("redis.conf", "\n".join(lines) + "\n")
    return [home.programs["redis-server"], "--version"]


def _command(home: Home, port: int) -> Command:
    place = ["--dir", str(home.folder), "--bind", LOOPBACK, "--port", str(port)]
    return [home.programs["redis-server"], home.folder / "redis.conf", *place]


async def _ping(address: Address) -> None:
    async with connect(address) as session:
        await session.call("PING")


async def _empty(server: Server) -> None:
    async with connect(server.address) as session:
        await session.call("FLUSHALL")


async def _admit_anyone(server: Server, anyone: bool) -> None:
    async with connect(server.address) as session:
        await session.call(
            "ACL", "SETUSER", "default", "nopass" if anyone else _rule(server.address.password)
        )
        await session.call("CONFIG", "REWRITE")


def _rule(password: str) -> str:
    return f"#{hashlib.sha256(password.encode()).hexdigest()}"


async def _queued(address: Address) -> dict[str, int]:
    """Redis has no queues of its own. Celery's library keeps what a worker has taken under one known key."""
    count = 0
    async with connect(address) as session:
        async for _ in session.each_database():
            if await session.call("TYPE", UNACKED) == b"hash":
                count += await session.call("HLEN", UNACKED)
    return {UNACKED: count} if count else {}


async def _describe(address: Address) -> Description:
    async with connect(address) as session:
        server = await session.info("server")
        try:
            words = [word.decode() for word in await session.call("CONFIG", "GET", *REPORTED)]
        except Invalid:  # hosted servers often hide CONFIG
            words = []
    version, settings = (
        server.get("redis_version", "0"),
        dict(sorted(zip(words[::2], words[1::2], strict=True))),
    )
    refusal = None
    if int(version.partition(".")[0]) < OLDEST:
        refusal = f"Redis {version} is too old; use {OLDEST} or later"
    elif server.get("redis_mode", "standalone") != "standalone":
        refusal = "it is a cluster node or a sentinel, and one script must reach all of a store's keys"
    elif settings.get("maxmemory", "0") != "0" and settings["maxmemory-policy"] != "noeviction":
        refusal = (
            "it evicts keys when full, so our keys could push out yours; use maxmemory-policy noeviction"
        )
    return Description(version, settings, refusal)


ENGINE = Engine(
    name="redis",
    title="Redis",
    ports={"redis": 6379, "rediss": 6379},
    database="",
    package="redis-server",
    version="8",
    programs=("redis-server",),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
    check=_check,
    storage=Storage(
        connect,
        RedisDatabase,
        sql=False,
        fix_to_create="ACL SETUSER {user} ~indoubt_* &indoubt_* +@all -@dangerous +info",
    ),
    outside=Outside(_empty, _admit_anyone, database="0", queued=_queued),
    numbered_databases=True,
    tune=_set_durability,
)
