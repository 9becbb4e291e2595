"""One fault in progress: waiting for its point, lasting its time, and recording what really happened."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from coordinators.points import NOBODY, Subject
from harness.faults.targets import Targets
from harness.runfolder.records import FaultRecord
from harness.scenario.model import Fault

POLL_S = 0.01


@dataclass(frozen=True)
class Healing:
    """How faults are ended from outside."""

    lifted: asyncio.Event = field(default_factory=asyncio.Event)  # those that have struck, or wait for a time
    given_up: asyncio.Event = field(default_factory=asyncio.Event)  # those that wait for an operation


class Strike:
    def __init__(
        self,
        fault: Fault,
        record: FaultRecord,
        targets: Targets,
        clock: Callable[[], float],
        healing: Healing,
    ) -> None:
        self.fault = fault
        self.record = record
        self.targets = targets
        self.clock = clock
        self.subject = NOBODY  # the operation that is held at the point
        self._healing = healing
        self._held = ExitStack()

    async def wait_at(self, point: str, stores: Collection[str] | None) -> bool:
        """Hold an operation at the point, in one of `stores` if given. False if it was given up first."""
        fault, targets = self.fault, self.targets
        names, points = targets.processes, [each for each in targets.points if each.name == point]
        if any(each.process == fault.target.partition(":")[0] for each in points):
            names = [fault.target]  # the target can reach it, so it is struck while it is there
        while True:
            sprung = self._held.enter_context(targets.nodes.armed(names, "trap", point, stores))
            if not await self.comes(sprung):
                return False
            node, subject = sprung.result()
            self.subject = Subject(*subject)
            op_id = self.subject.op_id
            # No timing counts an operation of the warm-up, so to hold one would hide the fault's effect.
            counts = op_id not in targets.warm_up or any(each.after for each in points)
            is_meant = not (op_id and fault.transaction) or targets.transaction_of(op_id) == fault.transaction
            if counts and is_meant:
                break
            self.release()
        self.record.op_id = self.subject.op_id or None
        self.record.target = fault.target or node.spec.name
        return True

    async def ripens(self, is_ripe: Callable[[], bool]) -> bool:
        """Wait until the fault has something to harm. False if it was given up first."""
        while not is_ripe():
            if await _is_set_within(self._healing.given_up, POLL_S):
                return False
        return True

    @property
    def is_given_up(self) -> bool:
        return self._healing.given_up.is_set()

    def release(self) -> None:
        """Let the held operation go on."""
        self._held.close()

    def struck(self) -> None:
        self.record.fired, self.record.struck_s = True, self.clock()

    def ended(self) -> None:
        self.record.lifted_s = self.record.ready_s = self.clock()

    async def last(self) -> None:
        """Let the held operation go, and wait out the fault's time."""
        self.release()
        assert self.record.struck_s is not None
        for_s, ending = self.fault.for_s, self._healing.lifted
        if for_s and ending.is_set():  # it struck in overtime, and is given its time too
            for_s, ending = min(for_s, self.targets.setting.load.duration_s), self._healing.given_up
        if await _is_set_within(ending, for_s and self.record.struck_s + for_s - self.clock()) and for_s:
            self.record.note = "lifted before its time, when the load ended or all was healed"
        self.record.lifted_s = self.clock()

    async def healed_within(self, seconds: float | None) -> bool:
        return await _is_set_within(self._healing.lifted, seconds)

    async def comes(self, future: asyncio.Future[Any]) -> bool:
        """Wait for something that only an operation brings about. False if it was given up first."""
        given_up = asyncio.create_task(self._healing.given_up.wait())
        try:
            await asyncio.wait([future, given_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            given_up.cancel()
        return future.done()


async def _is_set_within(event: asyncio.Event, seconds: float | None) -> bool:
    until = None if seconds is None else time.monotonic() + seconds
    # The loop's timers may ring a little early.
    while not event.is_set() and (until is None or time.monotonic() < until):
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), until and until - time.monotonic())
    return event.is_set()
