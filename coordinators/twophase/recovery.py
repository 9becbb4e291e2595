"""Finishes branches that no living coordinator is working on.

It sweeps for ever, not only at start: a PREPARE that was slow or held in the network can land after
any scan. For each orphan it proposes abort in the log and does whatever the log then says. The abort
is written first, so a coordinator that was only paused meets it when it wakes.

A living coordinator's branch is not ours to decide. But its owner may be cut off from that store, and
a decision never changes, so if the branch lingers and the log has its outcome, we carry that out.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from coordinators.model import Operation, Outcome, Reply, Tuning
from coordinators.points import Point, Points, Subject, around
from coordinators.retry import every
from coordinators.stores.branches import Branches
from coordinators.stores.inbox import Stale
from coordinators.twophase.log import Attempt, Log

POINTS = (
    Point("after-recovery-scan", after="before-log-commit"),
    *around("recovery-log", after="before-log-commit"),
    *around("recovery-rollback", after="before-log-commit"),
    *around("recovery-commit", after="after-log-commit"),
)
PRESUMED = Reply(Outcome.ABORTED, "presumed by recovery")


class Attempts:
    """The attempts that this process is working on."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self._serial = 0
        self._active: set[int] = set()

    @contextmanager
    def begin(self, operation: Operation) -> Iterator[Attempt]:
        self._serial += 1
        attempt = Attempt(self.owner, operation.created_ms, self._serial)
        self._active.add(attempt.serial)
        try:
            yield attempt
        finally:
            self._active.remove(attempt.serial)

    def ended(self) -> Callable[[Attempt], bool]:
        """Tells which of our attempts had ended by now, however late it is asked."""
        latest, active = self._serial, set(self._active)
        return lambda attempt: attempt.serial <= latest and attempt.serial not in active


@dataclass(frozen=True)
class Recovery:
    stores: Sequence[Branches]
    log: Log
    attempts: Attempts
    others: Callable[[], Awaitable[Mapping[str, str]]]  # the other living coordinators: name to owner
    tuning: Tuning
    points: Points
    _watched: dict[str, set[Attempt]] = field(default_factory=dict)  # living others', at a store's last sweep

    async def run(self) -> None:
        """Each store has its own loop, so that one that is down holds up no other."""
        interval_s = self.tuning.recovery_interval_s
        await asyncio.gather(
            *(every(interval_s, partial(self.sweep, store), self.points) for store in self.stores)
        )

    async def sweep(self, store: Branches) -> None:
        ended = self.attempts.ended()
        listed = [Attempt.parse(attempt) for attempt in await store.scan()]
        orphans = [attempt for attempt in listed if attempt.owner == self.attempts.owner and ended(attempt)]
        owned = set[Attempt]()
        if foreign := [attempt for attempt in listed if attempt.owner != self.attempts.owner]:
            alive = (await self.others()).values()
            orphans += [attempt for attempt in foreign if attempt.owner not in alive]
            owned = {attempt for attempt in foreign if attempt.owner in alive}
        lingering, self._watched[store.name] = owned & self._watched.get(store.name, set()), owned
        decided = await self.log.read(lingering) if lingering else {}
        if orphans:
            await self.points.pass_by("after-recovery-scan")
        results = await asyncio.gather(
            *(self.resolve(store, orphan) for orphan in orphans),
            *(_finish(store, attempt, commit) for attempt, commit in decided.items()),
            return_exceptions=True,
        )
        for error in filter(None, results):
            raise error

    async def resolve(self, store: Branches, attempt: Attempt) -> None:
        subject = Subject(store=store.name, attempt=attempt.id)
        await self.points.pass_by("before-recovery-log", subject)
        try:
            commit = (await self.log.decide(attempt, None, PRESUMED)).commits(attempt.id)
        except Stale:
            commit = False  # a commit is never pruned while a branch of it is prepared
        await self.points.reach(
            "after-recovery-log", subject, detail=f"the log says {'commit' if commit else 'abort'}"
        )
        await _finish(store, attempt, commit)

    async def prepared_ms(self) -> list[int]:
        return [Attempt.parse(attempt).born_ms for store in self.stores for attempt in await store.prepared()]


async def _finish(store: Branches, attempt: Attempt, commit: bool) -> None:
    subject = Subject(store=store.name, attempt=attempt.id)
    await store.finish(subject, commit, "recovery-commit" if commit else "recovery-rollback")
