"""Finishes branches that no living coordinator is working on.

It sweeps for ever, not only at start: a PREPARE that was slow or held in the network can land after
any scan. For each orphan it proposes abort in the log and does whatever the log then says. The abort
is written first, so a coordinator that was only paused meets it when it wakes.

Where a failover can make the log forget, its silence proves nothing. The other stores are then asked
first, and one whose branch has committed stands in for the lost decision.

A living coordinator's branch is not ours to decide. But its owner may be cut off from that store, and
a decision never changes, so if the branch lingers and the log has its outcome, we carry that out.

Where the abort meets an intent, the branch stays until `answer` has asked the provider again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from coordinators.marks import Mark
from coordinators.model import Failed, Operation, Outcome, Reply, Tuning
from coordinators.points import Need, Point, Points, Subject, around
from coordinators.retry import every
from coordinators.stores.branches import Branches
from coordinators.stores.inbox import Stale
from coordinators.twophase.intents import Request
from coordinators.twophase.last_resource import LastResource
from coordinators.twophase.log import COMMITTED, UNANSWERED, Attempt, Decision, Log
from coordinators.twophase.mixed import record_mixed

_OF_AN_ABORT = (Point("after-recovery-scan"), *around("recovery-log"), *around("recovery-rollback"))
POINTS = (
    *(
        replace(each, needs=Need.PREPARE, after="before-log-commit", after_if_calling="before-log-intent")
        for each in _OF_AN_ABORT
    ),
    *around("recovery-commit", needs=Need.PREPARE, after="after-log-commit"),
)
INTENT_POINTS = around("recovery-answer", needs=Need.LAST_RESOURCE, after="after-log-intent")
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
    log_may_forget: bool = False
    # By store: attempts that we rolled back in another, and so that must not have committed in this one.
    _aborted: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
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
        orphans, owned = await self.sort(listed, ended)
        lingering, self._watched[store.name] = owned & self._watched.get(store.name, set()), owned
        decided = await self.log.read(lingering) if lingering else {}
        if orphans:
            await self.points.pass_by("after-recovery-scan")
        results = await asyncio.gather(
            *(self.resolve(store, orphan) for orphan in orphans),
            *(self.finish(store, attempt, commit) for attempt, commit in decided.items()),
            self._check_aborted(store),
            return_exceptions=True,
        )
        for error in filter(None, results):
            raise error

    async def sort(
        self, found: Collection[Attempt], ended: Callable[[Attempt], bool]
    ) -> tuple[list[Attempt], set[Attempt]]:
        """Those that nobody is working on, and those of other coordinators that are alive."""
        orphans = [attempt for attempt in found if attempt.owner == self.attempts.owner and ended(attempt)]
        foreign = [attempt for attempt in found if attempt.owner != self.attempts.owner]
        alive = (await self.others() if foreign else {}).values()
        orphans += [attempt for attempt in foreign if attempt.owner not in alive]
        return orphans, {attempt for attempt in foreign if attempt.owner in alive}

    async def resolve(self, store: Branches, attempt: Attempt) -> None:
        subject = Subject(store=store.name, attempt=attempt.id)
        await self.points.pass_by("before-recovery-log", subject)
        op_id = await self._lost_commit(store, attempt) if self.log_may_forget else None
        try:
            decision = await self.log.decide(attempt, op_id, COMMITTED if op_id else PRESUMED)
            if decision.open:
                await self.points.reach("after-recovery-log", subject, detail=UNANSWERED.reason)
                return
            commit = decision.commits(attempt.id)
        except Stale:
            commit = bool(op_id)  # a commit is never pruned while a branch of it is prepared
        if commit and op_id:
            self.points.note("restored", subject._replace(op_id=op_id), Mark.RESTORED)
        await self.points.reach(
            "after-recovery-log", subject, detail=f"the log says {'commit' if commit else 'abort'}"
        )
        await self.finish(store, attempt, commit)

    async def _lost_commit(self, store: Branches, attempt: Attempt) -> str | None:
        """The attempt's operation, if the log has no outcome for it and a sibling has committed."""
        if await self.log.read([attempt]):
            return None
        for sibling in self._siblings(store):
            if committed := await sibling.committed([attempt.id]):
                return committed[attempt.id]
        return None

    async def restore(self, operation: Operation) -> Decision | None:
        """The operation's commit, if the log may have lost it and a store shows it. It is logged again."""
        for store in self.stores if self.log_may_forget else ():
            if id := await store.committed_attempt(operation):
                with suppress(Stale):
                    await self.log.decide(Attempt.parse(id), operation.id, COMMITTED)
                return Decision(id, COMMITTED, final=True)
        return None

    async def answer(self, last_resource: LastResource, attempt: Attempt, request: Request) -> None:
        """Make the call that an intent holds, and end its branches by the answer."""

        async def finish(store: Branches, commit: bool) -> None:
            with suppress(Failed):  # the store's own sweep will
                await self.finish(store, attempt, commit)

        with suppress(Stale):  # another has finished it, and it was pruned since
            decision = await last_resource.settle(attempt, request, "recovery-answer")
            stores = (each for each in self.stores if each.name in request.operation.transaction.stores)
            await asyncio.gather(*(finish(store, decision.commits(attempt.id)) for store in stores))

    async def _check_aborted(self, store: Branches) -> None:
        if attempts := sorted(self._aborted[store.name]):
            for attempt, op_id in (await store.committed(attempts)).items():
                branch = Subject(op_id, store.name, attempt=attempt)
                await record_mixed(self.log, self.points, [branch], commit=False)
            self._aborted[store.name].difference_update(attempts)

    def _siblings(self, store: Branches) -> list[Branches]:
        return [each for each in self.stores if each is not store]

    async def finish(self, store: Branches, attempt: Attempt, commit: bool) -> None:
        subject = Subject(store=store.name, attempt=attempt.id)
        if not await store.finish(subject, commit, "recovery-commit" if commit else "recovery-rollback"):
            await record_mixed(self.log, self.points, [subject], commit=commit)
        if not commit:
            for sibling in self._siblings(store):
                self._aborted[sibling.name].add(attempt.id)

    async def prepared_ms(self) -> list[int]:
        return [
            Attempt.parse(attempt).born_ms for store in self.stores for attempt in await store.unfinished()
        ]


@dataclass(frozen=True)
class Orphans:
    """Resumes each of the log's requests that nobody is working on.

    It reads the log, not the stores: a request may have no branch, or none that we can reach.
    """

    recovery: Recovery
    standing: Callable[[], Awaitable[Mapping[Attempt, Request]]]
    resume: Callable[[Attempt, Request], Awaitable[None]]
    tasks: asyncio.TaskGroup
    _resuming: set[Attempt] = field(default_factory=set)

    async def run(self) -> None:
        await every(self.recovery.tuning.recovery_interval_s, self.sweep, self.recovery.points)

    async def sweep(self) -> None:
        # Both are taken first, since the list may show a request that ends while we read.
        resuming, ended = set(self._resuming), self.recovery.attempts.ended()
        standing = await self.standing()
        orphans, _ = await self.recovery.sort(standing.keys() - resuming, ended)
        for attempt in orphans:
            self._resuming.add(attempt)
            self.tasks.create_task(self._resume(attempt, standing[attempt]))

    async def _resume(self, attempt: Attempt, request: Request) -> None:
        await self.resume(attempt, request)
        self._resuming.remove(attempt)
