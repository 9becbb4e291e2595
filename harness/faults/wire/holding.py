"""Springing the faults' traps from the wire. A held operation is held on all of its connections."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from coordinators.points import HALF_DONE, Points, Subject
from harness.faults.wire.transactions import Boundary
from harness.processes.nodes import Hook, Nodes
from harness.scenario.wire_points import UNCHANGED

PASSED_OVER = 3  # commits that change nothing, in the hope of one that does


class Holding:
    def __init__(self, nodes: Nodes, points: Points, *, halves: bool) -> None:
        """`halves` is false where the processes have a half-done point of their own."""
        self._nodes = nodes
        self._points = points
        self._halves = halves
        self._held: dict[str, asyncio.Event] = {}
        self._unchanged = Counter[str]()  # commits so far, by name
        self._changing: set[str] = set()

    @property
    def armed(self) -> bool:
        return bool(self._nodes.hooks or self._held)

    def count(self, boundary: Boundary) -> None:
        """Call this for each, whether or not anything is armed."""
        (self._unchanged if boundary.unchanged else self._changing).update(boundary.names.values())

    async def before(self, process: str, boundary: Boundary) -> None:
        for op_id in boundary.names:
            while held := self._held.get(op_id):
                await held.wait()
        for op_id, name in self._names(boundary):
            await self._reach(process, f"before-{name}", boundary.subject(op_id))

    def watches(self, process: str, boundary: Boundary) -> bool:
        """Whether its answer is to be held, so that nothing may be sent behind it."""
        store = boundary.transaction.store
        afters = (self._trap(process, f"after-{name}", store) for _, name in self._names(boundary))
        return any(afters) or self._would_halve(process, boundary)

    @contextmanager
    def watching(self, process: str, boundary: Boundary) -> Iterator[None]:
        """Commits that are sent side by side would leave no moment at which only one had happened."""
        with self._holding(boundary.halves * self._would_halve(process, boundary)):
            yield

    async def after(self, process: str, boundary: Boundary) -> None:
        if boundary.statement.ok:
            for op_id, name in self._names(boundary):
                await self._reach(process, f"after-{name}", boundary.subject(op_id))
            if self._would_halve(process, boundary):
                await self._reach(process, HALF_DONE, Subject(boundary.halves))

    async def sending(self, process: str, server: str, boundary: Boundary, port: int) -> None:
        """A fault may be waiting to lose the server's next answer."""
        for hook in self._nodes.waiting(process, "loss"):
            site, op_id = hook.details
            if site == server and any(each and op_id in ("", each) for each in boundary.names):
                return await hook.spring(self._nodes[process], port)
        return None

    def _names(self, boundary: Boundary) -> Iterator[tuple[str, str]]:
        """A crash at a commit that only records a refusal would miss what a repeated step does."""
        for op_id, name in boundary.names.items():
            if boundary.unchanged:
                yield op_id, name + UNCHANGED
            if not boundary.unchanged or (name not in self._changing and self._unchanged[name] > PASSED_OVER):
                yield op_id, name

    def _would_halve(self, process: str, boundary: Boundary) -> bool:
        return self._halves and bool(boundary.halves and self._trap(process, HALF_DONE, ""))

    def _trap(self, process: str, point: str, store: str) -> Hook | None:
        for hook in self._nodes.waiting(process, "trap"):
            name, stores = hook.details
            if name == point and (stores is None or not store or store in stores):
                return hook
        return None

    async def _reach(self, process: str, point: str, subject: Subject) -> None:
        if hook := self._trap(process, point, subject.store):
            self._points.note(point, subject, detail="held here for a fault")
            with self._holding(subject.op_id):
                await hook.spring(self._nodes[process], subject)

    @contextmanager
    def _holding(self, op_id: str) -> Iterator[None]:
        if not op_id or op_id in self._held:
            yield
            return
        self._held[op_id] = asyncio.Event()
        try:
            yield
        finally:
            self._held.pop(op_id).set()
