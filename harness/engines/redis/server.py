"""Redis: how to run it, and how to administer it. A scratch database is a prefix of keys."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from coordinators.model import Address, Failed, Invalid
from coordinators.points import Points
from coordinators.stores.redis.connection import Argument, Link, key_prefix
from coordinators.stores.redis.scripts import readable, wrapped
from harness.engines.model import LOOPBACK, USER, Command, Description, Home, NoAnswer, QueryError, ServerKind

OLDEST = 7
SETTINGS = {"appendonly": "yes", "appendfsync": "always"}
REPORTED = (*SETTINGS, "save", "maxmemory", "maxmemory-policy")
LONGEST_CALL_S = 1800.0  # each caller has its own, shorter deadline
POLL_S = 0.01


class RedisAdmin:
    def __init__(self, link: Link, address: Address) -> None:
        self._link = link
        self.prefix = key_prefix(address)

    async def call(self, *command: Argument) -> Any:
        return await self._link.call(command)

    async def run(
        self, sql: str, copy_data: str | None = None, *, only_read: bool = False
    ) -> list[tuple[Any, ...]]:
        """Run a workload's Lua on its own keys. Each item of the table that it returns is a row."""
        try:
            mode = "read" if only_read else "write"
            rows = await self.call("EVAL", wrapped(sql, "query"), 0, self.prefix, mode)
        except Invalid as mistake:
            raise QueryError(readable(mistake)) from None
        return [tuple(map(_cell, row)) for row in rows]

    async def commit(self) -> None:
        """Each script stands at once."""

    async def create_database(self, name: str) -> None:
        async for _ in self._keys(name):
            raise QueryError("keys with this prefix exist already")

    async def existing(self, names: Collection[str]) -> set[str]:
        found = {key.partition(b":")[0] async for keys in self._keys("indoubt_*") for key in keys}
        return {name for name in names if name.encode() in found}

    async def end_sessions(self, name: str) -> bool:
        """Redis prepares nothing, so nothing can land late."""
        return False

    async def drop_database(self, name: str, timeout_s: int) -> None:
        async for keys in self._keys(name):
            await self.call("UNLINK", *keys)

    async def fsyncs(self) -> int | None:
        """Redis does not count them."""
        return None

    async def info(self, section: str) -> dict[str, str]:
        lines = (await self.call("INFO", section)).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def _keys(self, name: str) -> AsyncIterator[list[bytes]]:
        cursor = b"0"
        while True:
            cursor, keys = await self.call("SCAN", cursor, "MATCH", f"{name}:*", "COUNT", 1000)
            if keys:
                yield keys
            if cursor == b"0":
                return


def _cell(value: bytes | list[bytes]) -> str | int | Decimal:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    number = Decimal(repr(float(value[0])))
    return int(value[0]) if number == int(number) else number


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[RedisAdmin]:
    link = Link(address, "Redis", LONGEST_CALL_S, Points())
    try:
        yield RedisAdmin(await link.open(), address)
    except Failed as failure:
        raise NoAnswer(str(failure.__cause__ or failure)) from None
    except Invalid as refusal:
        raise QueryError(str(refusal)) from None
    finally:
        link.close()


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
    login = f"on #{hashlib.sha256(password.encode()).hexdigest()} ~* &* +@all"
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


KIND = ServerKind(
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
)
