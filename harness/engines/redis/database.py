"""A store's scratch database on Redis: the keys under one prefix."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from coordinators.points import Points
from coordinators.stores import codec
from coordinators.stores.redis.connection import Keyspace
from harness.engines.databases import create_database, drop_database, invariant_query
from harness.engines.engine import Place
from harness.engines.model import PATIENT, Letter, Witness, Work
from harness.engines.redis.admin import connect

_SCRIPT = Path(__file__).with_suffix(".lua").read_text()


class RedisDatabase:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.address = replace(place.server.address, database=place.database)
        self._keyspace = Keyspace(self.address, PATIENT, Points(), site=place.server.name)

    async def create(
        self, source: str, *, inbox: bool, outbox: bool, tailed: bool, fenced: bool = False
    ) -> None:
        """Our own keys appear as they are written."""
        store = self.place.store
        where = f"{source}: store.{store.name}.setup"
        await create_database(self.place.server, self.place.database, store.setup, (), where=where)
        if self.place.server.local and self.place.xids is not None:  # a service may use keys of any name
            async with connect(self.address) as session:
                await session.drop_other_keys()

    async def drop(self) -> None:
        self.close()
        await drop_database(self.place.server, self.place.database)

    def close(self) -> None:
        self._keyspace.close()

    async def witnesses(
        self, *, after: int | None = None, ids: Collection[int] = (), op_ids: Collection[str] = (), limit: int
    ) -> list[Witness]:
        rows = await self._ask(
            "witnesses", after is not None and max(after, 0), list(ids), list(op_ids), limit
        )
        parts = ((id, *text.decode().split(" ", 3)) for id, text in sorted(rows)[:limit])
        return [Witness(id, op_id, int(kind), int(step), verb) for id, kind, step, verb, op_id in parts]

    async def prepared(self) -> list[str]:
        return []

    async def finish(self, attempt: str, commit: bool) -> bool:
        return False

    async def work(self) -> Work:
        count, op_ids = await self._ask("work")
        return Work((), {op_id.decode() for op_id in op_ids}, count)

    async def parked(self) -> dict[str, str]:
        return {letter.op_id: letter.reason for letter in await self.letters()}

    async def letters(self) -> list[Letter]:
        letters = []
        for key, text in await self._ask("parked"):
            step, verb, op_id = key.decode().split(" ", 2)
            _, reason, _, letter = json.loads(text.partition(b"\n")[0])
            letters.append(Letter(op_id, int(step), verb, reason, letter))
        return letters

    async def unpark(self, letter: Letter) -> None:
        await self._ask("unpark", f"{letter.step} {letter.verb} {letter.op_id}")

    async def query(self, text: str) -> Sequence[Sequence[Any]]:
        return await invariant_query(self.address, self.place.server.storage, text)

    async def _ask(self, what: str, *arguments: object) -> Any:
        async with self._keyspace.session(chore=True) as link:
            return await link.call(
                await link.script(_SCRIPT, self._keyspace.prefix, what, codec.dumps(arguments))
            )
