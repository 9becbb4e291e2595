"""Carries out one fault, from waiting for its point to healing it, and records what really happened."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import ExitStack, suppress
from typing import Any

from coordinators.model import Failed
from coordinators.points import NOBODY, Subject
from coordinators.runtime.spec import BYSTANDER
from harness.errors import RunError
from harness.faults.duplicates import redeliver
from harness.faults.outages import KINDS as OUTAGE_KINDS
from harness.faults.outages import Outages
from harness.runfolder.history import NO_TRAFFIC, FaultRecord
from harness.runner.deployment import Deployment
from harness.scenario.model import Fault, FaultKind

WHOEVER = ""  # as a target: the process that reaches the fault's point
POLL_S = 0.005
_LINK_KINDS: tuple[FaultKind, ...] = ("partition", "delay", "reset")


def chaos_kinds(deployment: Deployment) -> dict[str, list[FaultKind]]:
    """Each target of the deployment, with what can be done to it."""
    kinds: dict[str, list[FaultKind]] = {}
    for name in deployment.targets:
        server = deployment.servers.get(name)
        kinds[name] = [*(kind for kind in OUTAGE_KINDS if not server or server.can(kind)), *_LINK_KINDS]
        if not name.startswith("relay"):
            kinds[name].append("drop-reply")
        if name == "broker":
            kinds[name].append("duplicate")
    return kinds


class FaultSchedule:
    def __init__(self, deployment: Deployment, outages: Outages, clock: Callable[[], float]) -> None:
        self._deployment = deployment
        self._outages = outages
        self._clock = clock
        self._healing = asyncio.Event()
        self.lost: dict[str, RunError] = {}  # the servers that could not be started again

    def heal(self) -> None:
        """Lift every fault that has begun, and give up those that still wait."""
        self._healing.set()
        self._healing = asyncio.Event()

    def applies(self, fault: Fault) -> bool:
        deployment = self._deployment
        if fault.point and all(point.name != fault.point for point in deployment.protocol.points):
            return False
        if fault.target != WHOEVER and fault.target not in deployment.targets:
            return False
        if fault.kind in _LINK_KINDS:
            return bool(deployment.network.touches(fault))
        return fault.kind != "heuristic" or deployment.protocol.prepares

    def inflict(self, fault: Fault, wait_s: float = 0) -> tuple[FaultRecord, Coroutine[Any, Any, None]]:
        """The fault's record, and the work that fills it in."""
        fired = False if self.applies(fault) else None
        record = FaultRecord(kind=fault.kind, target=fault.target, point=fault.point, fired=fired)
        strike = _Strike(
            fault, record, self._deployment, self._outages, self._clock, self._healing, self.lost
        )
        return record, strike.run(wait_s)


class _Strike:
    def __init__(
        self,
        fault: Fault,
        record: FaultRecord,
        deployment: Deployment,
        outages: Outages,
        clock: Callable[[], float],
        healing: asyncio.Event,
        lost: dict[str, RunError],
    ) -> None:
        self._fault = fault
        self._record = record
        self._deployment = deployment
        self._outages = outages
        self._clock = clock
        self._healing = healing
        self._lost = lost
        self._held = ExitStack()  # closing it lets the operation at the point go on
        self._subject = NOBODY

    async def run(self, wait_s: float) -> None:
        fault = self._fault
        if self._record.fired is None or (wait_s > 0 and await self._healed_within(wait_s)):
            return
        with self._held:
            if fault.point and not await self._wait_at(fault.point):
                self._record.target = fault.target or "any process"
                self._record.note = "no operation reached the point"
            elif fault.kind in OUTAGE_KINDS:
                await self._take_down()
            elif fault.kind in _LINK_KINDS:
                await self._break_links()
            else:
                kinds = {"drop-reply": self._drop, "duplicate": self._duplicate, "heuristic": self._meddle}
                await kinds[fault.kind]()

    async def _wait_at(self, point: str) -> bool:
        fault, deployment = self._fault, self._deployment
        names = [name for name in deployment.nodes if name != BYSTANDER]
        points = [each for each in deployment.protocol.points if each.name == point]
        if any(each.process == fault.target.partition(":")[0] for each in points):
            names = [fault.target]  # the target can reach it, so it is struck while it is there
        # These two act on the operation's next call, so they wait for one that has such a call to make.
        stores = (self._stores_on_target() or None) if fault.kind in ("drop-reply", "heuristic") else None
        while True:
            sprung = self._held.enter_context(deployment.nodes.armed(names, "trap", point, stores))
            if not await self._comes(sprung):
                return False
            node, subject = sprung.result()
            self._subject = Subject(*subject)
            # No timing counts an operation of the warm-up, so to hold one would hide the fault's effect.
            if self._subject.op_id not in deployment.warm_up or any(each.after for each in points):
                break
            self._held.close()
        self._record.op_id = self._subject.op_id or None
        self._record.target = fault.target or node.spec.name
        return True

    async def _take_down(self) -> None:
        target = self._deployment.targets[self._record.target]
        try:
            async with self._outages.turn(target):
                self._record.struck_s = self._clock()
                await self._outages.strike(target, self._fault.kind)
            self._record.fired = True
            await self._last()
        except asyncio.CancelledError:
            server = self._deployment.servers.get(self._record.target)
            if self._record.struck_s is not None and server and not server.local:
                await self._outages.lift(target)  # the user's server must not stay down
            raise
        try:
            back = await self._outages.lift(target)
        except RunError as error:
            if self._record.target not in self._deployment.servers:
                raise
            self._lost[self._record.target], self._record.note = error, "the target did not come back"
            return
        if back:
            self._record.ready_s = self._clock()
        else:
            self._record.note = "another fault kept the target down"

    async def _break_links(self) -> None:
        fault, network = self._fault, self._deployment.network
        proxies = network.touches(fault)
        before = sum(proxy.chunks + proxy.accepted for proxy in proxies)
        broken = network.impose(fault)
        try:
            self._struck()
            if fault.kind != "reset" or fault.for_s:
                await self._last()
        finally:
            network.lift(fault)
        self._ended()
        if not broken and before == sum(proxy.chunks + proxy.accepted for proxy in proxies):
            self._record.note = NO_TRAFFIC
        elif fault.kind == "reset":
            self._record.note = f"broke {broken} connections" if broken else "broke each new connection"

    async def _drop(self) -> None:
        deployment, target = self._deployment, self._fault.target
        site = f"client of {target}" if target.startswith("coordinator") else target
        names = [name for name in deployment.nodes if name != BYSTANDER]
        dropped = asyncio.Future[None]()
        arranged = False
        while not arranged:
            with deployment.nodes.armed(names, "loss", site, self._subject.op_id) as sprung:
                self._held.close()
                if not await self._comes(sprung):
                    self._record.note = "no later answer was due from the target"
                    return
                node, port = sprung.result()
                arranged = deployment.network.drop(
                    target, node.spec.name, port, lambda: dropped.set_result(None)
                )
        if await self._comes(dropped):
            self._struck()
            self._ended()

    async def _duplicate(self) -> None:
        deployment, first = self._deployment, asyncio.Future[None]()
        copies = 0

        def sent() -> None:
            nonlocal copies
            copies += 1
            if not first.done():
                first.set_result(None)

        address = deployment.servers["broker"].address
        task = asyncio.create_task(redeliver(address, deployment.namespace, deployment.setting.seed, sent))
        try:
            self._held.close()
            if await self._comes(first):
                self._struck()
                await self._last()
                self._ended()
            self._record.note = f"{copies} publications were delivered again"
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _meddle(self) -> None:
        """An operator rolls back a prepared branch by hand: the held operation's, or else the first found."""
        while True:
            for name in self._stores_on_target():
                store = self._deployment.stores[name]
                with suppress(Failed):
                    for attempt in await store.prepared():
                        if self._subject.attempt in ("", attempt) and await store.finish(
                            attempt, commit=False
                        ):
                            self._struck()
                            self._ended()
                            self._record.note = f"rolled back the branch of attempt {attempt} in {name}"
                            return
            if self._subject.attempt or await self._healed_within(POLL_S):
                self._record.note = "found no prepared branch to roll back"
                return

    def _stores_on_target(self) -> Collection[str]:
        stores = self._deployment.setting.workload.stores
        return [name for name, store in stores.items() if store.engine == self._fault.target]

    def _struck(self) -> None:
        self._record.fired, self._record.struck_s = True, self._clock()

    def _ended(self) -> None:
        self._record.lifted_s = self._record.ready_s = self._clock()

    async def _last(self) -> None:
        """Let the held operation go, and wait out the fault's time."""
        self._held.close()
        assert self._record.struck_s is not None
        for_s = self._fault.for_s
        if await self._healed_within(for_s and self._record.struck_s + for_s - self._clock()) and for_s:
            self._record.note = "lifted before its time, when the load ended or all was healed"
        self._record.lifted_s = self._clock()

    async def _healed_within(self, seconds: float | None) -> bool:
        until = None if seconds is None else time.monotonic() + seconds
        # The loop's timers may ring a little early.
        while not self._healing.is_set() and (until is None or time.monotonic() < until):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._healing.wait(), until and until - time.monotonic())
        return self._healing.is_set()

    async def _comes(self, future: asyncio.Future[Any]) -> bool:
        healed = asyncio.create_task(self._healing.wait())
        try:
            await asyncio.wait([future, healed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            healed.cancel()
        return future.done()
