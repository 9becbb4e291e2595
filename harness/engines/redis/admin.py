"""Redis: databases and plain queries, outside any protocol. A database is a prefix of keys."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from coordinators.model import Address, Failed, Invalid
from coordinators.points import Points
from coordinators.stores.redis.connection import Argument, Link, key_prefix
from coordinators.stores.redis.scripts import readable, wrapped
from harness.engines.model import NoAnswer, QueryError

LONGEST_CALL_S = 1800.0  # each caller has its own, shorter deadline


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

    async def query(self, sql: str) -> list[tuple[Any, ...]]:
        return await self.run(sql, only_read=True)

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

    async def drop_other_keys(self) -> None:
        """Those without a prefix of ours, in every numbered database. Only for a server that we started."""
        async for _ in self.each_database():
            async for keys in self._matching("*"):
                if others := [key for key in keys if not key.startswith(b"indoubt_")]:
                    await self.call("UNLINK", *others)

    async def each_database(self) -> AsyncIterator[None]:
        """Selects in turn each numbered database that has keys."""
        for database in await self.info("keyspace"):
            await self.call("SELECT", database.removeprefix("db"))
            yield

    async def fsyncs(self) -> int | None:
        """Redis does not count them."""
        return None

    async def info(self, section: str) -> dict[str, str]:
        lines = (await self.call("INFO", section)).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def _keys(self, name: str) -> AsyncIterator[list[bytes]]:
        return self._matching(f"{name}:*")

    async def _matching(self, pattern: str) -> AsyncIterator[list[bytes]]:
        cursor = b"0"
        while True:
            cursor, keys = await self.call("SCAN", cursor, "MATCH", pattern, "COUNT", 1000)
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
