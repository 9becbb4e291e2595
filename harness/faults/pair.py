"""A primary and its standby, made for one trial, behind one address.

The address leads to the standby only once that is promoted. Before, MySQL would let recovery commit a
branch there, which breaks replication.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path

from harness.engines.engine import POLL_S, Admin, Replication, Server
from harness.engines.local import LocalServer
from harness.engines.model import LOOPBACK, QueryError
from harness.errors import RunError
from harness.faults.proxy import Proxy
from harness.processes.awaiting import together
from harness.processes.logs import tail
from harness.scenario.model import Replica

MOST_QUEUED = 1_000_000  # chunks on the way to the standby; a lower limit would add to the lag


class Pair(Server):
    local = True

    def __init__(self, primary: LocalServer, standby: LocalServer, replica: Replica, link: Proxy) -> None:
        super().__init__(primary.name, primary.engine, primary.address, primary.log)
        self.link = link  # from the standby to the primary
        self.primary = primary
        self.standby: LocalServer | None = standby
        self._replica = replica
        self._front: Proxy | None = None
        self._lost = False  # the primary is gone for good, and the standby not promoted yet

    @property
    def _replication(self) -> Replication:
        assert self.engine.replication
        return self.engine.replication

    async def open(self, stack: AsyncExitStack, may_fail_over: bool) -> None:
        """Only a pair that may fail over pays for a proxy at its address."""
        primary, standby = self.primary, self.standby
        assert standby
        source = replace(primary.address, port=self.link.port)
        primary.flags = self._replication.primary_flags(self._replica.mode == "sync")
        standby.flags = self._replication.standby_flags(standby.home, source)
        await together([primary.open(), standby.open()])
        self.link.upstream, self.link.most_queued = (LOOPBACK, primary.address.port), MOST_QUEUED
        async with self._session(standby, "follow its primary") as session:
            await self._replication.follow(session, source)
        self.address, self.process = primary.address, primary.process
        self.version, self.settings = primary.version, primary.settings
        if may_fail_over:
            self._front = await stack.enter_async_context(Proxy(*self.link.upstream))
            self.address = replace(self.address, port=self._front.port)

    async def begin(self) -> None:
        """Call this after the set-up, which no failover is to lose. From now on the standby lags."""
        assert self.standby
        async with (
            self._session(self.standby, "catch up") as standby,
            self.storage.connect(self.primary.address) as primary,
        ):
            while not await self._replication.has_caught_up(primary, standby):
                if why := await self._replication.why_stalled(standby):
                    raise QueryError(why)
                await asyncio.sleep(POLL_S)
        self.link.lag_s = self._replica.lag_s

    @property
    def lags(self) -> bool:
        """Whether its standby is meant to be behind what clients were told."""
        return self.standby is not None and self._replica.mode == "async" and self._replica.lag_s > 0

    @contextmanager
    def holding_back(self, since_s: Callable[[], float | None]) -> Iterator[None]:
        """Keep from the standby what was written since that monotonic time. With None, since now."""
        now_s = time.monotonic()
        self.link.due_by_s = lambda: (since_s() or now_s) + self._replica.lag_s
        try:
            yield
        finally:
            self.link.due_by_s = None

    async def why_stalled(self) -> str | None:
        """Why the standby will never apply what it has received, if so."""
        if not self.standby:
            return None
        try:
            async with self._session(self.standby, "be asked") as session:
                return await self._replication.why_stalled(session)
        except RunError as error:
            return str(error).partition("\n")[0]

    def can(self, kind: str) -> bool:
        return bool(self.standby and self._front and not self._lost) if kind == "failover" else True

    async def kill(self) -> None:
        await self.primary.kill()

    async def stop(self) -> None:
        await self.primary.stop()

    async def pause(self) -> None:
        await self.primary.pause()

    async def resume(self) -> None:
        await self.primary.resume()

    async def lose_primary(self) -> None:
        self._lost = self.standby is not None
        await self.primary.kill()
        self.link.reset()  # with all that has not reached the standby

    async def start(self) -> None:
        if self._lost:
            await self._promote()
        else:
            await self.primary.start()
        self.process = self.primary.process

    async def _promote(self) -> None:
        assert self.standby and self._front
        async with self._session(self.standby, "take over") as session:
            await self._replication.promote(session)
        self.primary, self.standby, self._lost = self.standby, None, False
        self.primary.flags = self._replication.primary_flags(False)  # it has nobody to wait for
        self._front.upstream = LOOPBACK, self.primary.address.port

    @asynccontextmanager
    async def _session(self, standby: LocalServer, task: str) -> AsyncIterator[Admin]:
        try:
            async with (
                asyncio.timeout(self.start_timeout_s),
                self.storage.connect(standby.address) as session,
            ):
                yield session
        except (QueryError, TimeoutError) as error:
            why = str(error) or f"it was not done in {self.start_timeout_s:g} s"
            raise RunError(f"the standby of {self.name} could not {task}: {why}{tail(standby.log)}") from None


async def open_pair(
    model: LocalServer, replica: Replica, logs: Path, stack: AsyncExitStack, *, may_fail_over: bool
) -> Pair:
    """A pair of the same engine and name as `model`. It lasts as long as `stack`."""
    twins = []
    for role in ("primary", "standby"):
        twins.append(await model.twin(logs / f"{model.name}-{role}.log"))
        stack.push_async_callback(twins[-1].close)
    pair = Pair(twins[0], twins[1], replica, await stack.enter_async_context(Proxy(LOOPBACK, 0)))
    await pair.open(stack, may_fail_over)
    return pair
