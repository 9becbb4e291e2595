"""Kills, stops and pauses that may overlap. A target comes back when the last of them is lifted."""

import asyncio
from collections import Counter, defaultdict
from typing import Protocol


class Breakable(Protocol):
    async def kill(self) -> None: ...
    async def stop(self) -> None: ...
    async def pause(self) -> None: ...
    async def start(self) -> None: ...


class Outages:
    def __init__(self) -> None:
        self._open: Counter[Breakable] = Counter()
        self._locks: defaultdict[Breakable, asyncio.Lock] = defaultdict(asyncio.Lock)

    def turn(self, target: Breakable) -> asyncio.Lock:
        """Hold this to strike, so that a restart under way ends first."""
        return self._locks[target]

    def begin(self, target: Breakable) -> None:
        self._open[target] += 1

    async def lift(self, target: Breakable) -> bool:
        """False if another fault still keeps the target down."""
        async with self._locks[target]:
            self._open[target] -= 1
            if self._open[target]:
                return False
            del self._open[target]
            await target.start()
        return True
