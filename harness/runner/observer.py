"""Watches the stores while faults strike.

A process that is killed takes the answer to its last write with it. What the observer sees then bounds
the time of that write. Missing a sighting only loosens a bound.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from coordinators.marks import Mark
from coordinators.model import Failed
from coordinators.points import Points, Subject
from harness.engines.engine import StoreDatabase
from harness.engines.model import Witness

INTERVAL_S = 0.05
PAGE = 5000
MOST_GAPS = 200  # ids that were passed over: uncommitted yet, or rolled back


class Observer:
    def __init__(self, store: StoreDatabase, points: Points, prepares: bool) -> None:
        self._store = store
        self._name = store.place.store.name
        self._points = points
        self._prepares = prepares
        self._highest = 0
        self._gaps: list[int] = []
        self.prepared: set[str] = set()  # the attempts of the last scan
        self.tell: Callable[[list[Witness]], object] = len  # hears of each new witness

    async def run(self) -> None:
        while True:
            with suppress(Failed):
                await self.look()
            await asyncio.sleep(INTERVAL_S)

    async def look(self) -> None:
        if self._prepares:
            await self._scan()
        seen = await self._store.witnesses(after=self._highest, ids=self._gaps, limit=PAGE)
        for row in seen:
            self._points.note("seen", Subject(row.op_id, self._name, row.step, row.verb), Mark.SEEN)
        self.tell(seen)
        ids = {row.id for row in seen}
        highest = max((self._highest, *ids))
        passed = range(max(self._highest + 1, highest - PAGE), highest)
        self._gaps = [id for id in (*self._gaps, *passed) if id not in ids][-MOST_GAPS:]
        self._highest = highest

    async def _scan(self) -> None:
        began_ns = time.monotonic_ns()
        listed = set(await self._store.prepared())
        for attempt in listed:
            self._points.note(
                "listed", Subject(store=self._name, attempt=attempt), Mark.LISTED, t_ns=began_ns
            )
        for attempt in self.prepared - listed:
            self._points.note("unlisted", Subject(store=self._name, attempt=attempt), Mark.UNLISTED)
        took_s = (time.monotonic_ns() - began_ns) / 1e9
        self._points.note("scanned", Subject(store=self._name), Mark.SCANNED, value=took_s)
        self.prepared = listed
