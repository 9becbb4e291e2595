"""A Redis store's outbox, and its memory of finished work."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from coordinators.stores.census import Census
from coordinators.stores.message import Row
from coordinators.stores.redis.connection import Argument, Keyspace
from coordinators.stores.redis.scripts import lua


async def _chore(keyspace: Keyspace, name: str, *arguments: Argument, writes: bool = False) -> Any:
    async with keyspace.session(chore=True) as link:
        command = await link.script(lua("chores"), keyspace.prefix, name, *arguments)
        return await (link.write if writes else link.call)(command)


def _words(items: Collection[object]) -> str:
    return json.dumps([str(item) for item in items])


@dataclass
class RedisOutbox:
    name: str
    keyspace: Keyspace

    async def read(self, relays: Collection[str], skip: Collection[int], limit: int) -> list[Row]:
        rows = await _chore(self.keyspace, "read", _words(relays), _words(skip), limit)
        return [Row(int(seq), relay.decode(), body.decode()) for seq, relay, body in rows]

    async def remove(self, rows: Collection[Row]) -> None:
        await _chore(self.keyspace, "remove", _words([row.seq for row in rows]), writes=True)


@dataclass(frozen=True)
class RedisMemory:
    keyspace: Keyspace

    async def raise_watermark(self, part: str, to_ms: int) -> None:
        await _chore(self.keyspace, "raise_watermark", part, to_ms, writes=True)

    async def census(self, cutoff_ms: int) -> Census:
        return Census(*await _chore(self.keyspace, "census", cutoff_ms))

    async def forget(self, before_ms: int) -> None:
        while await _chore(self.keyspace, "forget", before_ms, writes=True):
            pass
