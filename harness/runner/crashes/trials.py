"""The crash trials of the user's services: one kill each, at a point that was learned first.

A service is started afresh for each kind of operation, and after every end that leaves anything but a whole
operation or nothing. What is left over, or still to come, would be blamed on the next point.
"""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from coordinators.points import HALF_DONE
from harness.analysis.crashes.ends import End, Norm
from harness.analysis.crashes.points import CrashPoint
from harness.analysis.wording import counted
from harness.runfolder.crashes import END_FILE, Crash, Episode, SavedEnd
from harness.runfolder.history import save_trial, trial_folder
from harness.runfolder.records import FaultRecord, KindRecord, Trial, crash_label
from harness.runner import records
from harness.runner.crashes.bench import Bench, Kill
from harness.runner.crashes.checks import WorkloadChecks
from harness.runner.crashes.lessons import Course, Kind, outcome_of
from harness.runner.progress import RunProgress
from harness.runner.shared import Shared
from harness.scenario.model import Plan
from harness.service.accepted import read_accepted
from harness.systems.needs import layout_of
from workloads.errors import InputError

TRIES = 3  # to reach a point, or to warm up


@dataclass(frozen=True)
class _Aim:
    plan: Plan
    course: Course
    kind: Kind
    point: CrashPoint


class ServiceCrashes:
    def __init__(self, shared: Shared, progress: RunProgress) -> None:
        self.points: dict[str, list[str]] = {}  # the label of each that was learned, by design
        self._shared = shared
        self._progress = progress
        self._aims: list[_Aim] = []
        self._seeds = AsyncExitStack()
        self._running = AsyncExitStack()
        self._bench: tuple[Bench, WorkloadChecks] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        try:
            await self._close(error[1] if isinstance(error[1], BaseException) else None)
        finally:
            await self._seeds.aclose()

    async def at_each_point(self, plans: Sequence[Plan], only: Collection[str]) -> tuple[Plan, ...]:
        """The plans, with each service's replaced by one for each of its points, or for `only` those."""
        trials = []
        for place, plan in enumerate(plans, 1):
            trials += await self._learn(plan, place, only) if layout_of(plan).service else [plan]
        labels = {
            crash_label(plan.labels["point"], title) for plan in trials for title in (None, plan.transaction)
        }
        for name in only if self.points else ():
            if name not in labels:
                have = (f"{design} has {', '.join(points)}" for design, points in self.points.items())
                raise InputError(f"--point: there is no point {name!r}; {'; '.join(have)}")
        return tuple(trials)

    async def _learn(self, plan: Plan, place: int, only: Collection[str]) -> list[Plan]:
        self._progress.starting("first", plan)
        folder, accepted = self._shared.folder / f"learning-{place}-{plan.protocol}", read_accepted(plan)
        course = Course(self._shared, plan, folder, accepted, self._seeds)
        await course.learn()
        aims, learned = [], self.points.setdefault(plan.design, [])
        for kind in course.kinds:
            norm = kind.norm
            self._progress.say(
                f'{plan.protocol}: "{norm.lesson.kind}" makes {counted(len(norm.commits), "commit")},'
                f" which gives {counted(len(norm.points), 'point')}."
            )
            title = norm.lesson.kind if len(course.kinds) > 1 else None
            for name, point in _named_points(norm, only).items():
                label = crash_label(name, title)
                if name == point.name and label not in learned:
                    learned.append(label)
                if not only or name in only or label in only:
                    aimed = replace(plan, labels={**plan.labels, "point": name}, transaction=title)
                    aims.append(_Aim(aimed, course, kind, point))
        self._aims += aims
        return [aim.plan for aim in aims]

    def has(self, plan: Plan) -> bool:
        return any(aim.plan is plan for aim in self._aims)

    async def run(self, plan: Plan, number: int) -> Path:
        """Run and save the trial of one point."""
        aim = next(aim for aim in self._aims if aim.plan is plan)
        try:
            return await self._trial(aim, number)
        except BaseException as error:
            await self._close(error)
            raise

    async def _trial(self, aim: _Aim, number: int) -> Path:
        folder, plan = trial_folder(self._shared.folder, number, aim.plan.protocol), aim.plan
        trial, tables, episode = records.describe(plan, number), {}, None
        operations = [KindRecord(name=each.name, steps=[]) for each in aim.course.service.operations]
        trial.kinds, trial.warmup_s = trial.kinds or operations, 0
        trial.unjudged += aim.course.doubts
        kill = Kill(aim.point, resend=aim.kind.norm.lesson.resend or plan.setting.load.retries > 0)
        for _ in range(TRIES if aim.point.commit.can_be_crashed else 0):
            bench, checks = await self._open(aim, folder)
            call = aim.course.call(aim.kind)
            settling = _Settling(aim.kind.norm, bench, kill, partial(checks.is_half_done, trial, call))
            episode = await bench.perform(call, settling.is_over, kill, checks.before_request)
            if kill.process:
                episode.prepared = await bench.prepared()
                tables = await checks.read(trial, call, episode, settled=aim.kind.norm.end(episode).right)
                await self._leave(aim, trial, episode, folder)
                break
            if bench.folder != folder:  # earlier operations may have used something up
                await self._close()
        if not kill.process:
            await self._close()
        trial.crash = Crash(
            lesson=aim.kind.norm.lesson,
            point=aim.point.name,
            struck=kill.process,
            episode=episode,
        )
        _save(folder, plan, trial, kill, tables)
        return folder

    async def _leave(self, aim: _Aim, trial: Trial, episode: Episode, folder: Path) -> None:
        """Note what the service's connections and logs show, and stop it unless the next trial can use it."""
        assert self._bench
        bench, norm = self._bench[0], aim.kind.norm
        trial.unjudged += bench.host.troubles()
        trial.prepares, trial.databases = bench.deployment.prepares, bench.deployment.databases.names
        if bench.folder != folder:
            folder.mkdir()
            note = f"The service was already running. Its output is in ../{bench.folder.name}/logs\n"
            (folder / "logs.txt").write_text(note, encoding="utf-8")
        end, age_s = norm.end(episode), time.monotonic() - bench.started_s
        is_last = aim is [each for each in self._aims if each.kind is aim.kind][-1]
        is_clean = end.state == "whole" or (end.state == "none" and not norm.own_commits(episode))
        if (
            is_last
            or not is_clean
            or end.unfinished
            or not all(each.holds for each in trial.evidence.invariants)
        ):
            await self._close()
        if not end.right and (strange := norm.strange_commits(episode)):
            first_s = age_s - episode.watched_s + strange[0].t_s
            await aim.course.watch_idle_again(first_s + bench.service.quiet_s)

    async def _open(self, aim: _Aim, folder: Path) -> tuple[Bench, WorkloadChecks]:
        """The first operation may make rows that later ones share, so it is not crashed."""
        if not self._bench:
            bench = await self._running.enter_async_context(aim.course.bench(folder))
            checks, norm = WorkloadChecks(aim.plan, bench), aim.kind.norm

            async def is_done(episode: Episode) -> bool:
                end = norm.end(episode)
                return (end.state == "whole" and not end.unfinished) or bench.is_quiet(episode)

            await checks.begin()
            for _ in range(TRIES):
                episode = await bench.perform(aim.course.call(aim.kind), is_done)
                if outcome_of(episode.answers[0]) == aim.kind.outcome:
                    break
            await bench.keep_old_values()
            self._bench = bench, checks
        return self._bench

    async def _close(self, error: BaseException | None = None) -> None:
        self._bench = None
        await self._running.__aexit__(type(error) if error else None, error, None)


class _Settling:
    """Tells when the operation of a trial need be watched no longer."""

    def __init__(
        self, norm: Norm, bench: Bench, kill: Kill, is_half_done: Callable[[Episode], Awaitable[bool]]
    ) -> None:
        self._norm = norm
        self._bench = bench
        self._kill = kill
        self._is_half_done = is_half_done
        self._ends: dict[tuple[int, int, str], End] = {}  # by the count of commits, answers and messages

    async def is_over(self, episode: Episode) -> bool:
        if not self._bench.is_quiet(episode, episode.restarted_s):
            return False
        key = len(self._norm.own_commits(episode)), len(episode.answers), str(episode.queued)
        end = self._ends[key] = self._ends.get(key) or self._norm.end(episode)
        if end.unfinished and end.state != "accepted":
            return False
        if not self._kill.process:
            return True
        return end.right and not await self._bench.prepared() and not await self._is_half_done(episode)


def _named_points(norm: Norm, only: Collection[str]) -> dict[str, CrashPoint]:
    """`half-done` is another name for the point after the first commit, if there are several."""
    points = {point.name: point for point in norm.points}
    commits = [
        point for point in norm.points if point.side == "after" and point.commit.example.verb == "commit"
    ]
    if HALF_DONE in only and len(commits) > 1:
        points[HALF_DONE] = commits[0]
    return points


def _save(folder: Path, plan: Plan, trial: Trial, kill: Kill, tables: dict[str, pa.Table]) -> None:
    assert trial.crash
    episode = trial.crash.episode
    fault = FaultRecord(kind="kill", target=kill.process or "coordinator", point=kill.point.name, fired=False)
    folder.mkdir(parents=True, exist_ok=True)
    if episode and kill.process:
        fault.fired, fault.crashes, fault.op_id = True, True, episode.unique["op_id"]
        fault.struck_s, fault.lifted_s, fault.ready_s = kill.struck_s, kill.struck_s, episode.restarted_s
        fault.words = f"{kill.process} was killed"
        trial.end_s = trial.duration_s = episode.watched_s
        end = SavedEnd(operation=trial.crash.lesson.operation, point=kill.point.name, episode=episode)
        (folder / END_FILE).write_text(end.model_dump_json(indent=1), encoding="utf-8")
    trial.faults = [fault]
    records.save_workload(folder, plan.setting.workload)
    records.save_replay(folder, plan, [])
    save_trial(folder, trial, tables)
