"""Drives sagas through the machine, keeping their state in the log.

What is durable at each stage, and so what a crash there means:

1. The saga and its first command are stored. Before that, nothing has happened.
2. Each result is stored with the next command before its reply is acknowledged, so a crash only
   brings the reply again. The turn to undoing is stored before any undo is sent.
3. The end is stored, and the client is told.

After a restart, or when another coordinator's lease ends, open sagas are loaded and driven on.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from coordinators.marks import Mark
from coordinators.model import Operation, Outcome, Reply, Tuning, Verb, now_ms
from coordinators.points import HALF_DONE, Need, Point, Points, Subject, around
from coordinators.retry import deadline_ms, every, expiry_ms, not_begun, outage_since, until_done
from coordinators.runtime.lease import Lease
from coordinators.saga import machine
from coordinators.saga.log import Saga, SagaLog
from coordinators.saga.machine import Command, State
from coordinators.stores.inbox import Entry, Stale
from coordinators.stores.message import Dispatch, Message, new_id

POINTS = (
    *around("save-start"),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    *around("save-committed"),
    *around("save-undo", needs=Need.UNDO),
    *around("save-rejected", needs=Need.REFUSAL),
    *around("save-cancel", needs=Need.TIMEOUT),
    *around("save-aborted", needs=Need.TIMEOUT),
    *around("resume", after="after-save-start"),
)
_NO_ANSWER = Reply(Outcome.UNKNOWN)


class Courier(Protocol):
    """How a command reaches its store: through the outbox, or by a direct call."""

    def messages(self, saga: Saga) -> Sequence[Message]:
        """What to store with this state."""

    def dispatch(self, saga: Saga, orchestrator: "Orchestrator") -> None:
        """Called once the state is stored, and when a saga is resumed."""


@dataclass
class _Live:
    saga: Saga
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    answer: Reply = _NO_ANSWER
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    timer: asyncio.TimerHandle | None = None
    driven: bool = False  # false while we only wait for another coordinator to finish it


class Orchestrator:
    def __init__(
        self,
        log: SagaLog,
        courier: Courier,
        dispatch: Dispatch,
        lease: Lease,
        homes: Sequence[str],
        tuning: Tuning,
        points: Points,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._log = log
        self._courier = courier
        self._dispatch = dispatch
        self._lease = lease
        self._homes = homes
        self._tuning = tuning
        self._points = points
        self._tasks = tasks
        self._live: dict[str, _Live] = {}
        self._ended: set[str] = set()  # since `_resume` began to read the log, which may show them open
        self._asking = asyncio.Semaphore(2)  # a flood of duplicates leaves connections for the lease
        self.covered = {lease.name}  # our own home, and those of dead coordinators
        self.took_over: Callable[[], None] = lambda: None

    async def execute(self, operation: Operation) -> Reply:
        live = self._live.get(operation.id)
        if live is None:
            deadline = deadline_ms(operation.transaction, self._tuning)
            unsaved = Saga(operation, State(None), 0, self._lease.name, new_id(), deadline, None)
            live = self._live[operation.id] = _Live(unsaved)
            await self._move(live, lambda saga: machine.START)
        await live.answered.wait()
        return live.answer

    async def hear(self, op_id: str, command: Command, entry: Entry) -> None:
        """Take in a command's result. When this returns, the result need not be sent again."""

        def advance(saga: Saga) -> State:
            operation, result = saga.operation, entry
            step = operation.transaction.steps[command.step]
            if entry.reason and not step.timeout_s and entry.reason == not_begun(step):
                # Its service cannot see the log, nor our way to the broker.
                outage = outage_since(self._points, operation.created_ms)
                result = replace(entry, reason=not_begun(step, outage))
            return machine.advance(operation.transaction, saga.state, command, result)

        live = self._live.get(op_id)
        if live is None or (live.saga.version and advance(live.saga) is live.saga.state):
            # Unknown to us, or we may be behind another coordinator: only the log can call it a duplicate.
            async with self._asking:
                stored = await until_done(lambda: self._log.load([op_id]), self._points)
            for saga in stored:
                if not (live and live.answered.is_set()):  # it ended while we read
                    live = await self._adopt(saga)
        if live is None or not await self._move(live, advance):
            self._points.note("duplicate-reply", Subject(op_id), Mark.DUPLICATE)

    async def run(self) -> None:
        try:
            await every(self._tuning.recovery_interval_s, self._resume, self._points)
        finally:
            for live in self._live.values():
                if live.timer:
                    live.timer.cancel()

    async def _resume(self) -> None:
        self._ended.clear()
        if len(self._homes) > 1:
            before, self.covered = self.covered, set(self._homes) - (await self._lease.others()).keys()
            if self.covered - before:
                self.took_over()
        known = {op_id: live for op_id, live in self._live.items() if live.saga.version}
        versions = await self._log.versions(known, self.covered)
        for op_id, live in known.items():
            if op_id not in versions:  # finished by another coordinator, and pruned since
                self._finish(live, Reply(Outcome.UNKNOWN, str(Stale())))
        wanted = [op_id for op_id, version in versions.items() if self._is_behind(op_id, version)]
        for saga in await self._log.load(wanted) if wanted else ():
            if self._is_behind(saga.operation.id, saga.version):
                await self._adopt(saga)

    def _is_behind(self, op_id: str, stored_version: int) -> bool:
        """Whether the log knows more than we do, or has a saga that has become ours to drive."""
        live = self._live.get(op_id)
        if live is None:
            return op_id not in self._ended
        undriven = not live.driven and live.saga.home in self.covered
        return not live.lock.locked() and (stored_version > live.saga.version or undriven)

    async def _adopt(self, saga: Saga) -> _Live:
        live = self._live.setdefault(saga.operation.id, _Live(saga))
        async with live.lock:
            if saga.version > live.saga.version:
                await self._take_up(live, saga)
            elif not live.driven:
                await self._take_up(live, live.saga)
        return live

    async def _take_up(self, live: _Live, saga: Saga) -> None:
        """Enter a state that we did not store. A scan, a reply or a resend may be first to bring it."""
        if live.driven or saga.state.answer or saga.home not in self.covered:
            return self._enter(live, saga)
        await self._points.reach("before-resume", Subject(saga.operation.id))
        self._enter(live, saga)
        return await self._points.pass_by("after-resume", Subject(saga.operation.id))

    async def _move(self, live: _Live, change: Callable[[Saga], State]) -> bool:
        """Apply a change durably, on top of what another coordinator stored. False if it was no change."""
        async with live.lock:
            while not live.answered.is_set() and (state := change(live.saga)) is not live.saga.state:
                wanted = self._following(live.saga, state)
                try:
                    stored, ours = await self._save(live.saga, wanted)
                except Stale as stale:
                    self._finish(live, Reply(Outcome.UNKNOWN, str(stale)))
                    break
                started = live.saga.version == 0
                if ours:
                    self._enter(live, stored)
                else:
                    await self._take_up(live, stored)
                if ours or started:
                    return True
        return False

    def _following(self, saga: Saga, state: State) -> Saga:
        transaction, command = saga.operation.transaction, state.awaiting
        expires = None
        if command and machine.may_expire(transaction, command):
            expires = expiry_ms(transaction.steps[command.step], saga.deadline_ms)
        return saga._replace(state=state, expires_ms=expires)

    async def _save(self, old: Saga, new: Saga) -> tuple[Saga, bool]:
        """Returns the saga that stands, and whether that is our change."""
        name, subject = _write_name(old, new), Subject(new.operation.id)
        if name == Verb.DO and new.state.awaiting:
            steps, index = new.operation.transaction.steps, new.state.awaiting.step
            if steps[index].store != steps[index - 1].store:
                await self._points.pass_by(HALF_DONE, Subject(new.operation.id, steps[index].store))
        messages = () if new.state.answer else self._courier.messages(new)
        if not messages and name in (Verb.DO, Verb.CONFIRM):
            return new, True  # progress with nothing to send need not be stored: a replay meets the inbox
        new = new._replace(version=old.version + 1)
        staged = await self._dispatch.stage(messages)
        await self._points.pass_by(f"before-save-{name}", subject)
        began_s = time.monotonic()
        stored, rows = await self._log.save(new, staged)
        await self._points.reach(f"after-save-{name}", subject, Mark.LOGGED, value=time.monotonic() - began_s)
        if messages:
            self._dispatch.committed(messages if stored is new else (), rows)
        return stored, stored is new

    def _enter(self, live: _Live, saga: Saga) -> None:
        live.saga = saga
        if live.timer:
            live.timer.cancel()
        if answer := saga.state.answer:
            self._finish(live, answer)
        elif saga.home in self.covered:
            live.driven = True
            if saga.expires_ms is not None and saga.state.awaiting:
                wait_s = (saga.expires_ms - now_ms()) / 1000
                live.timer = asyncio.get_running_loop().call_later(
                    wait_s, self._time_out, live, saga.state.awaiting
                )
            self._courier.dispatch(saga, self)
        else:
            live.driven = False

    def _time_out(self, live: _Live, command: Command) -> None:
        transaction = live.saga.operation.transaction
        self._tasks.create_task(
            self._move(live, lambda saga: machine.time_out(transaction, saga.state, command))
        )

    def _finish(self, live: _Live, answer: Reply) -> None:
        if not live.answered.is_set():
            live.answer = answer
            live.answered.set()
        if self._live.get(live.saga.operation.id) is live:
            del self._live[live.saga.operation.id]
            self._ended.add(live.saga.operation.id)


def _write_name(old: Saga, new: Saga) -> str:
    if old.version == 0:
        return "start"
    if new.state.parked:
        return "parked"
    if new.state.awaiting:
        return new.state.awaiting.verb
    assert new.state.reply
    return new.state.reply.outcome
