"""Learning what each kind of a service's operations does, from runs in which nothing goes wrong."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.analysis.crashes.ends import Norm
from harness.analysis.crashes.masks import Masks
from harness.analysis.crashes.points import own_commits
from harness.analysis.crashes.rows import touched
from harness.runfolder.crashes import Answer, Commit, Episode, Lesson, Queued, SavedEnd
from harness.runner.brokers import never_connected
from harness.runner.crashes.bench import Bench, Habits, described, is_redirect, open_bench
from harness.runner.crashes.seed import Seed
from harness.runner.shared import Shared
from harness.runner.wiring import id_prefix
from harness.scenario.model import Plan
from harness.service.calls import Call, Calls
from harness.service.ignoring import check_ignore
from harness.service.requests import OUTCOMES
from harness.systems.needs import layout_of
from workloads.errors import InputError

RUNS = 3
SURVEY = 40  # draws of each transaction, to find its outcomes
SLOW_SURVEY = 5  # where each must wait for the work that its `given` leaves
MAX_TRIES = 12  # for the runs of one kind
MAX_COMMITS = 100  # of one operation
MAX_TABLE_ROWS = 500  # that one operation changes in one table
PROMPT_SHARE = 0.3  # of quiet: a commit that follows a longer pause may be a timer's
SPAN_S = 1.1  # between the first run and the last, so that a clock in whole seconds is seen to vary


@dataclass
class Kind:
    """Operations that have one name, come to one outcome and make the same commits."""

    sample: Call
    outcome: str
    repeats: bool  # the same parameters give that outcome again; if not, each call draws its own
    norm: Norm


@dataclass
class _Sample:
    call: Call
    answer: Answer
    commits: list[Commit]  # that were made until then

    @property
    def outcome(self) -> str:
        return outcome_of(self.answer)


def outcome_of(answer: Answer) -> str:
    return answer.outcome or OUTCOMES[answer.told]


class Course:
    """All that is learned of one system at one setting."""

    def __init__(
        self, shared: Shared, plan: Plan, folder: Path, accepted: Sequence[SavedEnd], stack: AsyncExitStack
    ) -> None:
        """Its copy of the prepared databases lasts as long as `stack`."""
        self.plan = plan
        self.service = plan.setting.services[plan.protocol]
        self.calls = Calls(plan.setting, self.service, id_prefix(layout_of(plan), 0))
        self.habits = Habits()
        self.kinds: list[Kind] = []
        self.unused: list[str] = []  # the stores to which no operation made it connect
        self._shared = shared
        self._accepted = accepted
        self._seed = Seed(folder.with_name(f"{folder.name}-seed"), stack)
        self._folders = (folder.with_name(f"{folder.name}-{n}") if n else folder for n in itertools.count())
        self._idle: list[Commit] = []
        self._idle_queued: Queued = {}
        self._idle_s = 0.0  # the longest that it was watched idle

    def bench(self, folder: Path) -> AbstractAsyncContextManager[Bench]:
        return open_bench(self._shared, self.plan, folder, self.habits, self._seed)

    @property
    def doubts(self) -> list[str]:
        """It may be using another server in a store's place. A workload's own checks would show that."""
        workload = self.plan.setting.workload
        return [
            never_connected(store) for store in self.unused if store in workload.outside or not workload.kinds
        ]

    def call(self, kind: Kind) -> Call:
        fresh = None if kind.repeats else self.calls.fresh(kind.sample.kind)
        return fresh or self.calls.again(kind.sample)

    async def learn(self) -> None:
        async with self.bench(next(self._folders)) as bench:
            await bench.await_started(self.service.programs)
            await bench.rest(self.service.quiet_s)  # what only the first start does is no background
            self.habits.eager = bench.taps.heard & self.service.programs.keys()
            await bench.keep_old_values()
            await self._watch_idle(bench, self.service.quiet_s)
            samples = await self._survey(bench)
            await self._check_names(bench)
            await bench.keep_old_values()
            firsts = {(sample.call.kind, sample.outcome): sample for sample in reversed(samples)}
            for sample in sorted(
                firsts.values(), key=lambda each: (each.call.kind, each.outcome != "committed")
            ):
                await self._learn_kind(bench, sample)
            for sample in samples:
                if self._unlearned(sample) and len(self.kinds) < 2 * len(firsts) + RUNS:
                    await self._learn_kind(bench, sample)
            age_s, self.unused = time.monotonic() - bench.started_s, bench.unused()
        self._compare_kinds(samples)
        await self._look_for_timers(age_s)
        self._check(bench, samples)

    async def _check_names(self, bench: Bench) -> None:
        """No trial could pass without a route that it calls, so none is run."""
        await check_ignore(self.plan, bench.deployment.databases.stores)
        if troubles := [text for stand_in in bench.host.stand_ins.values() for text in stand_in.troubles()]:
            raise InputError(f"{self.service.origin}: system.{self.plan.protocol}: {'; '.join(troubles)}")

    async def _look_for_timers(self, age_s: float) -> None:
        """`age_s` is how long the service ran while it was learned."""
        if any(doubt.kind in ("unsteady", "unlearned") for kind in self.kinds for doubt in kind.norm.doubts):
            await self.watch_idle_again(age_s)
        for kind in self.kinds:
            # A timer that ticks once in each run looks like the operation's late work.
            if kind.norm.longest_pause_s > PROMPT_SHARE * self.service.quiet_s:
                first, second = kind.norm.lesson.runs[:2]
                await self.watch_idle_again(second.clock_s + second.watched_s - first.clock_s)

    async def watch_idle_again(self, for_s: float) -> None:
        """What no operation explains may be a timer that is slower than `quiet`. This would show it."""
        for_s = min(for_s, self.plan.setting.settle_timeout_s + self.service.quiet_s)
        if for_s < self._idle_s + self.service.quiet_s:
            return
        self._shared.say(
            f"Watching {self.plan.protocol} idle for {for_s:.0f} s, in case it has a slow timer."
        )
        async with self.bench(next(self._folders)) as bench:
            await bench.rest(self.service.quiet_s)
            await bench.keep_old_values()
            await self._watch_idle(bench, for_s)
        for kind in self.kinds:
            unlearned = self.habits.own(Episode(clock_s=0, commits=kind.norm.lesson.unlearned))
            update = {"idle": self._idle, "idle_queued": self._idle_queued, "unlearned": unlearned}
            kind.norm = Norm(kind.norm.lesson.model_copy(update=update))

    async def _watch_idle(self, bench: Bench, for_s: float) -> None:
        """Before any operation is sent, so that no late work of one is taken for background."""
        await bench.recorder.begin()
        queued = await bench.brokers.queued()
        await bench.restart()
        await bench.rest(for_s)
        self._idle_queued = await bench.brokers.queued(beyond=queued)
        self._idle, self._idle_s = [*self._idle, *await bench.recorder.begin()], for_s
        self.habits.own = partial(own_commits, masks=Masks(self._lesson("", "", [])))

    async def _survey(self, bench: Bench) -> list[_Sample]:
        """Send each kind, and see what outcomes it has. The first may make rows that later ones share."""

        async def answered(_: Episode) -> bool:
            return True

        samples: list[_Sample] = []
        firsts = [call for kind in self.calls.kinds if (call := self.calls.fresh(kind))]
        for first in sorted(firsts, key=self.calls.names_another):
            for number, call in enumerate(self._draws(first)):
                episode = await bench.perform(call, answered if number else partial(_is_quiet, bench))
                sample = _Sample(call, self._answer(bench, call, episode), episode.commits if number else [])
                samples.append(sample)
                if sample.outcome == "committed" and not self.calls.names_another(call):
                    self.calls.earlier = self.calls.earlier or call
            if self.calls.drawn:
                samples[-1].commits = await bench.await_quiet()
        return samples

    def _draws(self, first: Call) -> Iterator[Call]:
        yield self.calls.again(first)
        if self.calls.drawn:
            for _ in range(SLOW_SURVEY if self.habits.late_given.get(first.name) else SURVEY):
                if call := self.calls.fresh(first.kind):
                    yield call

    async def _learn_kind(self, bench: Bench, sample: _Sample) -> None:
        runs, repeats = list[Episode](), True
        for _ in range(MAX_TRIES):
            if len(runs) == RUNS - 1:  # so that what is new with each start, such as a pid, is seen to vary
                await bench.restart()
                await bench.rest(runs[0].clock_s + SPAN_S - time.time())
            call = (None if repeats else self.calls.fresh(sample.call.kind)) or self.calls.again(sample.call)
            episode = await bench.perform(call, partial(_is_quiet, bench))
            outcome = outcome_of(self._answer(bench, call, episode))
            self._check_run(bench, call, episode)
            if outcome == sample.outcome:
                runs.append(episode)
            elif not self.calls.drawn:
                again = (
                    f'"{call.name}" was {sample.outcome} at first, and then {described(episode.answers[0])}'
                )
                raise bench.failure(
                    f"{again}. It is sent many times, so use ${{unique}} or given to make each new"
                )
            elif repeats:
                runs, repeats = [], False
            if len(runs) == RUNS:
                break
        if len(runs) < RUNS:
            if sample.outcome == "committed":
                raise bench.failure(f'"{sample.call.name}" succeeded in under {RUNS} of {MAX_TRIES} tries')
            return
        lesson = self._lesson(sample.call.name, self._title(sample), runs)
        lesson.keys = await bench.keys()
        if (norm := Norm(lesson)).commits:
            self.kinds.append(Kind(sample.call, sample.outcome, repeats, norm))

    def _lesson(self, operation: str, kind: str, runs: list[Episode]) -> Lesson:
        return Lesson(
            operation=operation,
            kind=kind,
            runs=runs,
            idle=self._idle,
            idle_queued=self._idle_queued,
            keys={},
            ignore=list(self.service.ignore),
            accepted=[end for end in self._accepted if end.operation == operation],
            resend=any(each.resend for each in self.service.operations if each.name == operation),
            quiet_s=self.service.quiet_s,
        )

    def _title(self, sample: _Sample) -> str:
        """The operation's name, with its outcome if it has others, and a number if that is not enough."""
        same = [kind for kind in self.kinds if kind.sample.name == sample.call.name]
        title = (
            f"{sample.call.name}, {sample.outcome}"
            if same and sample.outcome != "committed"
            else sample.call.name
        )
        count = sum(kind.outcome == sample.outcome for kind in same)
        return f"{title} {count + 1}" if count else title

    def _unlearned(self, sample: _Sample) -> list[Commit]:
        """Those of its commits that matter, and are like none that will be crashed."""
        masks, episode = Masks(self._lesson("", "", [])), Episode(clock_s=time.time(), commits=sample.commits)
        known = {c.signature for kind in self.kinds for run in kind.norm.lesson.runs for c in run.commits}
        return [
            c for c in own_commits(episode, masks) if c.signature not in known and masks.shows(c, episode)
        ]

    def _compare_kinds(self, samples: Sequence[_Sample]) -> None:
        """Tell each kind what the other operations of its name did."""
        for kind in self.kinds:
            name, lesson = kind.sample.name, kind.norm.lesson
            others = [other for other in self.kinds if other.sample.name == name and other is not kind]
            lesson.refusals = [other.norm.lesson.runs[0] for other in others if other.outcome != "committed"]
            unlearned = (c for sample in samples if sample.call.name == name for c in self._unlearned(sample))
            lesson.unlearned = list({commit.signature: commit for commit in unlearned}.values())
            kind.norm = Norm(lesson)

    def _answer(self, bench: Bench, call: Call, episode: Episode) -> Answer:
        answer = episode.answers[0]
        if answer.told == "unknown" and not is_redirect(answer):
            raise bench.failure(f'with no fault, "{call.name}" {described(answer)}')
        return answer

    def _check_run(self, bench: Bench, call: Call, episode: Episode) -> None:
        commits, name = self.habits.own(episode), f'with no fault, "{call.name}"'
        if len(commits) > MAX_COMMITS:
            raise bench.failure(f"{name} made {len(commits):,} commits; the limit is {MAX_COMMITS}")
        for (_, table), count in Counter(row.place for row in touched(commits, {})).most_common(1):
            if count > MAX_TABLE_ROWS and not Masks(self._lesson("", "", [])).ignores(table):
                raise bench.failure(
                    f"{name} changed {count:,} rows of {table}; the limit is {MAX_TABLE_ROWS}"
                )
        if not bench.is_quiet(episode):
            raise bench.failure(f"{name} was still committing when settle.timeout ended")

    def _check(self, bench: Bench, samples: Sequence[_Sample]) -> None:
        """An operation that has nothing to crash is most likely a mistake, such as a failed login."""
        crashed = {kind.sample.name for kind in self.kinds if kind.norm.commits}
        for name, answer in {sample.call.name: sample.answer for sample in samples}.items():
            if name not in crashed and (not self.plan.setting.workload.kinds or not crashed):
                cause = f"; it never connected to {', '.join(self.unused)}" if self.unused else ""
                what = f'"{name}" reached no point at which to crash it: it {described(answer)}'
                raise bench.failure(f"{what}, and made no commit that is always the same{cause}")


async def _is_quiet(bench: Bench, episode: Episode) -> bool:
    return bench.is_quiet(episode)
