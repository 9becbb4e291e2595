"""A running service whose every commit is recorded, and the sending of one operation to it."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.analysis.crashes.points import CrashPoint
from harness.engines.commit_log import CommitLog
from harness.errors import RunError
from harness.faults.wire.recorder import Recorder, Trap
from harness.processes.awaiting import uninterrupted
from harness.processes.logs import tail
from harness.runfolder.crashes import Answer, Commit, Episode
from harness.runfolder.rows import TableKeys
from harness.runner.cleanup import deploy
from harness.runner.crashes.callers import CallWatch
from harness.runner.crashes.seed import Seed
from harness.runner.deployment import Deployment
from harness.runner.shared import Shared
from harness.scenario.model import COMMAND, PROCESS, Plan
from harness.scenario.operations import Request
from harness.service.calls import Call
from harness.service.client import Client
from harness.service.host import ServiceHost
from harness.service.requests import HttpRequest, NoSuchValue
from workloads.errors import InputError

POLL_S = 0.1
STILL_S, STILL_CPU_S = 1.0, 0.03  # a process that uses less in that time has finished starting
MAX_TABLES = 2000  # in one store

Own = Callable[[Episode], list[Commit]]  # an episode's commits, without the background's


@dataclass
class Habits:
    """What has been seen of a service so far, which tells what to wait for."""

    own: Own = lambda episode: episode.commits
    eager: Collection[str] = ()  # the processes that use a database as soon as they have started
    late_given: dict[str, bool] = field(
        default_factory=dict
    )  # by operation: whether work follows its `given`


@dataclass
class Kill:
    """A kill that is to strike at a point, and when it did."""

    point: CrashPoint
    resend: bool
    process: str | None = None
    struck_s: float = 0.0


@asynccontextmanager
async def open_bench(
    shared: Shared, plan: Plan, folder: Path, habits: Habits, seed: Seed | None = None
) -> AsyncIterator["Bench"]:
    """The service, started on fresh databases. The first that is opened with a `seed` fills it."""
    like = seed.databases if seed else None
    async with (
        deploy(shared, plan, 0, folder, breakable=False, like=like) as deployment,
        AsyncExitStack() as stack,
    ):
        stack.callback(shutil.rmtree, folder / "events", ignore_errors=True)
        await deployment.build()
        bench = Bench(plan, deployment, folder, habits)
        if seed and like:
            seed.restore_state(bench.host.state)
        else:
            await bench.host.prepare()
            if seed and bench.brokers.are_unused:  # what prepare has declared or sent cannot be copied
                await seed.keep(deployment.databases, bench.host.state, plan.protocol)
        await bench.start(stack)
        yield bench


class Bench:
    recorder: Recorder

    def __init__(self, plan: Plan, deployment: Deployment, folder: Path, habits: Habits) -> None:
        assert isinstance(deployment.host, ServiceHost)
        assert deployment.taps
        self.deployment = deployment
        self.folder = folder
        self.habits = habits
        self.brokers = deployment.brokers
        self.host = deployment.host
        self.service = deployment.host.service
        self.taps = deployment.taps
        self.sent: set[str] = set()  # the ids of its operations
        self.started_s = time.monotonic()
        self._name = plan.protocol
        self._outside = plan.setting.workload.outside
        self._timeout_s = plan.setting.settle_timeout_s
        self._patience_s = max(self._timeout_s, self.service.start_timeout_s)  # for an answer
        self._logs: dict[str, CommitLog] = {}

    async def start(self, stack: AsyncExitStack) -> None:
        self.taps.traffic.keeps_statements = True
        await self.deployment.launch()
        await self._await_eager(self.service.programs)
        for name in self.taps.traffic.wires:
            store = self.deployment.databases.stores[name]
            if open_log := store.place.server.storage.open_log:
                self._logs[name] = await stack.enter_async_context(open_log(store.address))
        self.recorder = self.taps.recorder = Recorder(self._logs, self.host.secrets)
        for name, stand_in in self.host.stand_ins.items():
            stand_in.watch = CallWatch(self._outside[name], self.deployment, self.host, self.recorder)
        stack.push_async_callback(lambda: uninterrupted(self._stop()))
        await self._await_consumers(self.service.programs)
        await self.keep_old_values()

    async def keep_old_values(self) -> None:
        """For the tables that there are by now. If the service holds a lock on one, it is restarted."""
        if await self._locked_tables():
            await self._kill(self.service.programs)
            if locked := await self._locked_tables():
                raise RunError(f"{self._name}: could not set REPLICA IDENTITY FULL on {', '.join(locked)}")
            await self._restart(self.service.programs)

    async def keys(self) -> dict[str, dict[str, TableKeys]]:
        keys = {store: await log.keys() for store, log in self._logs.items()}
        for store, tables in keys.items():
            if len(tables) > MAX_TABLES:
                raise RunError(
                    f'{self._name}: "{store}" has {len(tables):,} tables; the limit is {MAX_TABLES:,}'
                )
        return keys | {store: stand_in.keys() for store, stand_in in self.host.stand_ins.items()}

    async def restart(self) -> None:
        """Kill every process, and start them again."""
        await self._kill(self.service.programs)
        await self._restart(self.service.programs)

    async def await_started(self, processes: Collection[str]) -> None:
        """Wait for each process that has no port to use a database, or else to fall still."""
        until_s = time.monotonic() + self.service.start_timeout_s
        for name in processes:
            program = self.service.programs[name]
            process, used_s = self.deployment.nodes[name].process, -STILL_S
            while process and not program.listens and name not in self.taps.heard:
                before_s, used_s = used_s, process.cpu_s()
                if used_s - before_s < STILL_CPU_S or time.monotonic() > until_s:
                    break
                next_look_s = time.monotonic() + STILL_S
                while name not in self.taps.heard and time.monotonic() < next_look_s:
                    await self._pause()

    async def rest(self, for_s: float) -> None:
        until_s = self.recorder.now_s() + for_s
        while self.recorder.now_s() < until_s:
            await self._pause()

    def is_quiet(self, episode: Episode, since_s: float = 0.0) -> bool:
        """Whether the service has made no commit of its own for its quiet time."""
        last_s = max([since_s, episode.answered_s, *(commit.t_s for commit in self.habits.own(episode))])
        return episode.watched_s - last_s >= self.service.quiet_s

    async def await_quiet(self) -> list[Commit]:
        """Returns the commits since the last record began, once the service is quiet or time has run out."""
        began_s = self.recorder.now_s()
        while True:
            episode = self._so_far(Episode(clock_s=time.time()))
            if self.is_quiet(episode, began_s) or episode.watched_s - began_s > self._timeout_s:
                return episode.commits
            await self._pause()

    async def perform(
        self,
        call: Call,
        has_settled: Callable[[Episode], Awaitable[bool]],
        kill: Kill | None = None,
        before_request: Callable[[], Awaitable[None]] | None = None,
    ) -> Episode:
        """Send an operation, and watch it until it has settled or settle.timeout has passed.

        `has_settled` is asked only once its client has an answer, or has given up.
        """
        self.sent.add(call.op_id)
        async with self.host.client(call, self._patience_s) as client:
            await self.recorder.begin()
            await self._give(call, client)
            if before_request:
                await before_request()
            params = {name: str(value) for name, value in call.params.items() if name not in call.unique}
            given, queued = await self.recorder.begin(), await self.brokers.queued()
            episode = Episode(clock_s=time.time(), unique=dict(call.unique), params=params, given=given)
            if kill:
                self.recorder.trap = Trap(kill.point, lambda made: self.habits.own(self._with(episode, made)))
            sending = asyncio.ensure_future(self._send(call, client, call.request))
            try:
                while True:
                    if kill and self._has_sprung():
                        await self._strike(kill, episode)
                    if sending.done() and not episode.answers:
                        episode.answers.append(sending.result())
                        episode.answered_s = self.recorder.now_s()
                    if kill and kill.process and kill.resend and _wants_resending(episode.answers):
                        episode.answers.append(await self._send(call, client, call.request))
                        episode.answered_s = self.recorder.now_s()
                    episode.queued = await self.brokers.queued(beyond=queued)
                    seen = self._so_far(episode)
                    if (
                        seen.answers
                        and (await has_settled(seen) or self._is_late(seen))
                        and not self._has_sprung()
                    ):
                        return seen
                    await self._pause(None if sending.done() else sending)
            finally:
                sending.cancel()
                self._disarm()

    async def prepared(self) -> list[str]:
        """The store of each branch that is prepared."""
        stores = self.deployment.databases.stores
        return [name for name in self._logs for _ in await stores[name].prepared()]

    def unused(self) -> list[str]:
        """The stores to which it has never connected."""
        return [
            store for store in self.taps.traffic.wires if store not in self.taps.used
        ] + self.brokers.unused

    def failure(self, what: str) -> RunError:
        """An error about the service, with what its connections showed and the end of its output."""
        troubles = "".join(f"; {trouble}" for trouble in self.host.troubles())
        logs = self.folder / "logs"
        return RunError(
            f"{self._name}: {what}{troubles}. Its output is in {logs}{tail(logs / 'coordinator.log')}"
        )

    async def _give(self, call: Call, client: Client) -> None:
        """Send what comes first, and wait for any work that follows from it."""
        if call.earlier:
            self.sent.add(call.earlier.op_id)
            async with self.host.client(call.earlier, self._patience_s) as other:
                for request in (*call.earlier.given, call.earlier.request):
                    await self._send(call.earlier, other, request)
        for number, request in enumerate(call.given, 1):
            answer = await self._send(call, client, request)
            if answer.told != "yes" and not is_redirect(answer):
                raise self.failure(f'request {number} of the given of "{call.name}" {described(answer)}')
        if (call.given or call.earlier) and self.habits.late_given.get(call.name, True):
            answered_s = self.recorder.now_s()
            own = self.habits.own(self._with(Episode(clock_s=time.time()), await self.await_quiet()))
            is_late = any(each.t_s > answered_s or str(each.process).startswith(PROCESS) for each in own)
            self.habits.late_given.setdefault(call.name, is_late)

    def _has_sprung(self) -> bool:
        return bool(self.recorder.trap and self.recorder.trap.sprung.done())

    def _disarm(self) -> None:
        if self.recorder.trap:
            self.recorder.trap.released.set()
        self.recorder.trap = None

    async def _strike(self, kill: Kill, episode: Episode) -> None:
        assert self.recorder.trap
        kill.process, kill.struck_s = self.recorder.trap.sprung.result(), self.recorder.now_s()
        await self._kill([kill.process])
        self._disarm()
        await self._restart([kill.process])
        episode.restarted_s = self.recorder.now_s()

    async def _kill(self, processes: Collection[str]) -> None:
        for name in processes:
            await self.host.kill(name)

    async def _restart(self, processes: Collection[str]) -> None:
        """A command is not run again, unless its request is sent again."""
        self.taps.heard.difference_update(processes)
        for name in processes:
            if name != COMMAND:
                await self.deployment.nodes[name].start()
        await self._await_eager(processes)
        await self._await_consumers(processes)

    async def _await_consumers(self, processes: Collection[str]) -> None:
        """One that waits for messages uses no database until then, and a message would wait for it."""
        if self.brokers.servers:
            await self.await_started([name for name in processes if name != COMMAND])

    async def _await_eager(self, processes: Collection[str]) -> None:
        """A worker has no port to say that it is up, but it uses its database."""
        until_s = time.monotonic() + self.service.start_timeout_s
        while set(processes) & set(self.habits.eager) - self.taps.heard and time.monotonic() < until_s:
            await self._wait()

    async def _locked_tables(self) -> list[str]:
        return [table for log in self._logs.values() for table in await log.keep_old_values()]

    async def _stop(self) -> None:
        await self.deployment.halt()
        await self.recorder.finish()

    async def _send(self, call: Call, client: Client, request: Request | HttpRequest) -> Answer:
        try:
            return await client.send(request)
        except NoSuchValue as error:
            raise InputError(f'system.{self._name}.operation "{call.name}": {error}') from None

    def _is_late(self, episode: Episode) -> bool:
        """A change just before the deadline is still watched for the quiet time."""
        over_s = episode.watched_s - max(episode.restarted_s, episode.answered_s) - self._timeout_s
        return over_s >= self.service.quiet_s or (over_s >= 0 and self.is_quiet(episode))

    def _so_far(self, episode: Episode) -> Episode:
        seen = self._with(episode, self.recorder.commits)
        seen.watched_s, seen.in_vain = self.recorder.now_s(), sorted(self.recorder.in_vain)
        seen.gets = sorted(self.recorder.gets)
        return seen

    def _with(self, episode: Episode, commits: Sequence[Commit]) -> Episode:
        return episode.model_copy(update={"commits": list(commits), "answers": list(episode.answers)})

    async def _pause(self, sending: asyncio.Future[Answer] | None = None) -> None:
        trap = self.recorder.trap
        await self._wait(sending, trap.sprung if trap else None)
        await self.recorder.look()

    async def _wait(self, *events: asyncio.Future[Any] | None) -> None:
        """For a moment, or until one of these. Raises if a process of the service has failed."""
        failure = self.deployment.nodes.failure
        await asyncio.wait(
            [failure, *filter(None, events)], timeout=POLL_S, return_when=asyncio.FIRST_COMPLETED
        )
        if failure.done():
            raise failure.result()


def is_redirect(answer: Answer) -> bool:
    """To another address than the service's, so that it was not followed."""
    return answer.status is not None and 300 <= answer.status < 400


def described(answer: Answer) -> str:
    if answer.status is None:
        return f"got no answer ({answer.text or 'it was killed'})"
    return f"was answered with status {answer.status}" + (f": {answer.text}" if answer.text else "")


def _wants_resending(answers: Sequence[Answer]) -> bool:
    return len(answers) == 1 and answers[0].told == "unknown" and not is_redirect(answers[0])
