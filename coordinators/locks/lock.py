"""Two Redis locks. Neither is safe alone: a holder that stalls past the TTL does not know it."""

import asyncio
import math
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from coordinators.marks import Mark
from coordinators.model import Failed, Invalid, Locking
from coordinators.points import Subject
from coordinators.retry import LONGEST_PAUSE_S, until_done
from coordinators.stores.redis.connection import Keyspace
from coordinators.stores.redis.scripts import lua
from coordinators.unable import Unable

SPIN_PAUSE_S = 0.01
BEATS_PER_TTL = 3

_SCRIPT = lua("serial") + (Path(__file__).parent / "lock.lua").read_text()


@dataclass(eq=False)
class _Claim:
    key: str
    subject: Subject  # its operation is the owner
    commands: int = 0  # since the last event
    turn: asyncio.Event = field(default_factory=asyncio.Event)


class Lock(ABC):
    take: ClassVar[str]  # verbs of lock.lua
    release: ClassVar[str]

    def __init__(self, keyspace: Keyspace, locking: Locking) -> None:
        self.locking = locking
        self._keyspace = keyspace
        self._points = keyspace.points
        self._waiting: dict[str, set[_Claim]] = {}  # by owner

    @asynccontextmanager
    async def hold(self, key: str, subject: Subject, wait_s: float | None) -> AsyncIterator[int | None]:
        """Gives the fencing token, or None if the wait ran out.

        If the body is cancelled, its work may go on elsewhere, so the lock is left to expire.
        """
        claim = _Claim(key, subject)
        token = await self._acquire(claim, wait_s)
        if token is None:
            yield None
            return
        keeping = asyncio.create_task(self._keep(claim))
        try:
            yield token
        except Exception:
            await self._release(claim)
            raise
        else:
            await self._release(claim)
        finally:
            keeping.cancel()

    async def check(self, key: str, subject: Subject) -> int | None:
        """The token, if the operation holds the lock now."""
        claim = _Claim(key, subject)
        try:
            return await self._send("check", claim)
        finally:
            self._note(Mark.LOCK_CHECKED, claim)

    @abstractmethod
    async def run(self) -> None:
        """Background work, for as long as the process lives."""

    @abstractmethod
    async def _pause(self, claim: _Claim) -> None:
        """Wait until it is worth asking again."""

    @abstractmethod
    async def _keep(self, claim: _Claim) -> None:
        """Runs while the lock is held."""

    async def _acquire(self, claim: _Claim, wait_s: float | None) -> int | None:
        self._note(Mark.LOCK_ASKED, claim)
        owner = claim.subject.op_id
        self._waiting.setdefault(owner, set()).add(claim)
        try:
            async with asyncio.timeout(wait_s):
                token = await self._ask(claim)
        except TimeoutError:
            # The last request may have won, or kept a place in the queue. A dead server is not waited for.
            with suppress(Failed, TimeoutError):
                async with asyncio.timeout(LONGEST_PAUSE_S):
                    await self._send(self.release, claim)
            self._note(Mark.LOCK_MISSED, claim)
            return None
        finally:
            self._waiting[owner].remove(claim)
            if not self._waiting[owner]:
                del self._waiting[owner]
        self._note(Mark.LOCK_HELD, claim)
        return token

    async def _ask(self, claim: _Claim) -> int:
        queued = False
        while True:
            claim.turn.clear()
            if token := await until_done(lambda: self._send(self.take, claim), self._points, claim.subject):
                return token
            if not queued:
                self._note(Mark.LOCK_QUEUED, claim)
                queued = True
            await self._pause(claim)

    async def _release(self, claim: _Claim) -> None:
        mark = Mark.LOCK_RELEASED
        with suppress(Failed):  # the TTL releases it
            if not await self._send(self.release, claim):
                mark = Mark.LOCK_LOST
        self._note(mark, claim)

    async def _send(self, verb: str, claim: _Claim) -> int | None:
        owner, ttl_ms = claim.subject.op_id, math.ceil(1000 * self.locking.ttl_s)
        # A holder's commands must not queue for a connection behind those who wait for it.
        async with self._keyspace.session(chore=verb != self.take) as link:
            command = await link.script(_SCRIPT, self._keyspace.prefix, verb, claim.key, owner, ttl_ms)
            claim.commands += 1
            answer = await link.write(command, op_ids=(owner,))
        return answer and int(answer)

    def _note(self, mark: Mark, claim: _Claim) -> None:
        self._points.note(mark, claim.subject, mark, claim.key, claim.commands)
        claim.commands = 0


class SpinLock(Lock):
    """SET NX with a TTL, again and again. Whoever asks first after a release wins."""

    take, release = "take", "release"

    async def run(self) -> None:
        """Nobody is woken."""

    async def _pause(self, claim: _Claim) -> None:
        await asyncio.sleep(SPIN_PAUSE_S * random.uniform(0.5, 1.5))

    async def _keep(self, claim: _Claim) -> None:
        """The TTL is never renewed."""


class FairLock(Lock):
    """First in, first out. A release wakes the next waiter by pub/sub, and a holder renews its lease.

    Pub/sub may lose a message and an expiry sends none, so each waiter also asks at every beat,
    which keeps its place in the queue.
    """

    take, release = "take_in_turn", "pass_on"

    async def run(self) -> None:
        await until_done(self._listen, self._points)

    async def _listen(self) -> None:
        link = await self._keyspace.connect()
        try:
            await link.call(["SUBSCRIBE", f"{self._keyspace.prefix}turn"])
            owners = list(self._waiting)  # any of them may have been called while nobody listened
            while True:
                for owner in owners:
                    for claim in self._waiting.get(owner, ()):
                        claim.turn.set()
                owners = [(await link.receive())[-1].decode()]
        except Invalid as refusal:
            raise Unable(f"the fair lock needs Redis channels that start with indoubt_: {refusal}") from None
        finally:
            link.close()

    async def _pause(self, claim: _Claim) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self.locking.ttl_s / BEATS_PER_TTL):
                await claim.turn.wait()

    async def _keep(self, claim: _Claim) -> None:
        while True:
            await asyncio.sleep(self.locking.ttl_s / BEATS_PER_TTL)
            if not await until_done(lambda: self._send("renew", claim), self._points):
                return


KINDS: dict[str, type[Lock]] = {"spin": SpinLock, "fair": FairLock}
