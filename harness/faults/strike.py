"""One fault in progress: waiting for its point, lasting its time, and recording what really happened."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import Any

from coordinators.points import NOBODY, Subject
from harness.faults.targets import Targets
from harness.runfolder.records import FaultRecord
from harness.scenario.model import Fault


class Strike:
    def __init__(
        self,
        fault: Fault,
        record: FaultRecord,
        targets: Targets,
        clock: Callable[[], float],
        healing: asyncio.Event,
    ) -> None:
        self.fault = fault
        self.record = record
        self.targets = targets
        self.clock = clock
        self.subject = NOBODY  # the operation that is held at the point
        self._healing = healing
        self._held = ExitStack()

    async def wait_at(self, point: str, stores: Collection[str] | None) -> bool:
        """Hold an operation at the point, in one of `stores` if given. False if all was healed first."""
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
            # No timing counts an operation of the warm-up, so to hold one would hide the fault's effect.
            if self.subject.op_id not in targets.warm_up or any(each.after for each in points):
                break
            self.release()
        self.record.op_id = self.subject.op_id or None
        self.record.target = fault.target or node.spec.name
        return True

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
        for_s = self.fault.for_s
        if await self.healed_within(for_s and self.record.struck_s + for_s - self.clock()) and for_s:
            self.record.note = "lifted before its time, when the load ended or all was healed"
        self.record.lifted_s = self.clock()

    async def healed_within(self, seconds: float | None) -> bool:
        until = None if seconds is None else time.monotonic() + seconds
        # The loop's timers may ring a little early.
        while not self._healing.is_set() and (until is None or time.monotonic() < until):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._healing.wait(), until and until - time.monotonic())
        return self._healing.is_set()

    async def comes(self, future: asyncio.Future[Any]) -> bool:
        healed = asyncio.create_task(self._healing.wait())
        try:
            await asyncio.wait([future, healed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            healed.cancel()
        return future.done()
