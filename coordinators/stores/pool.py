"""The connections of one process to one store, under the same limits whatever the engine.

The drivers' own pools differ in how they wait and reconnect, and none keeps a share for chores.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from coordinators.model import Failed, Tuning

CHORE_CONNECTIONS = 4


class Pooled(Protocol):
    @property
    def reusable(self) -> bool: ...

    def close(self) -> None: ...


C = TypeVar("C", bound=Pooled)


class Pool(Generic[C]):
    """Chores (recovery, relays, pruning) have their own share: work may fill the rest while it waits
    for the very locks that a chore would release."""

    def __init__(self, connect: Callable[[], Awaitable[C]], site: str, tuning: Tuning) -> None:
        self._connect = connect
        self._site = site
        self._timeout_s = tuning.call_timeout_s
        self._idle: list[C] = []
        self._work = asyncio.Semaphore(tuning.pool_size)
        self._chores = asyncio.Semaphore(CHORE_CONNECTIONS)

    async def take(self, chore: bool) -> C:
        slots = self._chores if chore else self._work
        if slots.locked():
            try:
                async with asyncio.timeout(self._timeout_s):
                    await slots.acquire()
            except TimeoutError:
                raise Failed(f"no free connection to {self._site}") from None
        else:
            await slots.acquire()  # it cannot wait, and timers are dear
        try:
            while self._idle:
                if (connection := self._idle.pop()).reusable:
                    return connection
                connection.close()
            return await self._connect()
        except BaseException:
            slots.release()
            raise

    def give_back(self, connection: C, chore: bool) -> None:
        (self._chores if chore else self._work).release()
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.close()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()
