"""One test of the web UI: a trial for each protocol, side by side, until someone stops it."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from harness.errors import ungrouped
from harness.load.job import DEALT_AHEAD_S
from harness.runfolder.history import Caveat
from harness.runfolder.manifest import holding
from harness.runner import records
from harness.runner.run import recorded
from harness.runner.shared import Shared
from harness.runner.trial import LiveTrial, open_trial
from harness.scenario.model import Fault, Scenario
from harness.scenario.setting import MAX_CHANGES
from harness.web.clicks import Clicks
from harness.web.gauges import Gauges
from workloads.errors import InputError

NOTICE_S = 0.2  # for a new rate to reach Locust


class Comparison:
    def __init__(self, shared: Shared, scenario: Scenario) -> None:
        """The scenario has one plan for each protocol, all at one setting."""
        self.setting = scenario.plans[0].setting
        self.clicks = Clicks(())
        self._shared = shared
        self._scenario = scenario
        self._trials: list[LiveTrial] = []
        self._gauges: list[Gauges] = []
        self._changes: list[tuple[float, float]] = []
        self._stopped_s: float | None = None

    @property
    def running(self) -> bool:
        return bool(self._gauges) and self._stopped_s is None

    async def run(self, caveats: Sequence[Caveat], begun: Callable[[], None]) -> None:
        """However this ends, the folder says how."""
        folder, run = self._shared.folder, records.describe_run(self._scenario, "ui", self._shared.servers)
        run.caveats = list(caveats)
        with recorded(folder, run):
            async with AsyncExitStack() as stack:
                stack.enter_context(holding(folder))
                for number, plan in enumerate(self._scenario.plans, 1):
                    opening = open_trial(self._shared, plan, number, breakable=True)
                    self._trials.append(await stack.enter_async_context(opening))
                self._begin()
                begun()
                await self._load()

    def inflict(self, fault: Fault) -> None:
        """Now, or when warm-up ends."""
        self.clicks.inflict(replace(fault, at_s=self._at_s()))

    def change_rate(self, rate_per_s: float) -> None:
        if len(self._changes) >= MAX_CHANGES:
            raise InputError(f"rate: the limit is {MAX_CHANGES:,} changes a test")
        at_s = self._at_s(NOTICE_S + DEALT_AHEAD_S * bool(self._shared.options.workers.count))
        if self._changes:
            at_s = max(at_s, round(self._changes[-1][0] + 0.001, 3))
        self._changes.append((at_s, rate_per_s))
        for trial in self._trials:
            trial.feed.rates.put_nowait(self._changes[-1])

    def stop(self) -> None:
        if self.running:
            self._stopped_s = min(round(self._at_s() + 0.001, 3), self.setting.load.duration_s)
            for trial in self._trials:
                trial.enough.set()
                trial.fault_schedule.heal()  # now, so that the clients that wait can still be answered

    def state(self) -> dict[str, Any]:
        pairs = zip(self._trials, self._gauges, strict=False)
        return {
            "workload": self.setting.workload.name,
            "rate": self._changes[-1][1] if self._changes else self.setting.load.rate_per_s,
            "protocols": {trial.plan.protocol: gauges.state() for trial, gauges in pairs},
            "faults": self.clicks.state(),
            "offers": self.clicks.offers,
            "warnings": list(dict.fromkeys(text for trial in self._trials for text in trial.feed.warnings)),
        }

    def _at_s(self, ahead_s: float = 0) -> float:
        """From the end of warm-up, in whole milliseconds."""
        return (
            max(math.floor(1000 * (self._trials[0].now_s() + ahead_s - self.setting.load.warmup_s)), 0) / 1000
        )

    def _begin(self) -> None:
        names = [trial.plan.protocol for trial in self._trials]
        for trial in self._trials:
            trial.begin(observed=True)
            trial.zero_s = self._trials[0].zero_s
            if len(names) > 1:
                trial.alone = False
                trial.feed.warnings.append(
                    f"Side by side, sharing this machine and its servers: {', '.join(names)}."
                    " For timings, replay the saved scenario, which runs one at a time."
                )
        self.clicks = Clicks(self._trials)
        self._gauges = [Gauges(trial, partial(self.clicks.in_force, trial)) for trial in self._trials]

    async def _load(self) -> None:
        async def drive(trial: LiveTrial) -> pa.Table:
            clients = await self._shared.generator.drive(
                replace(trial.job(), live=True), trial.enough, trial.feed
            )
            self.stop()  # it has reached the limit of its time or of its operations
            return clients

        async with ungrouped(), asyncio.TaskGroup() as group:
            loads = [group.create_task(drive(trial)) for trial in self._trials]
        await self.clicks.close()
        self._rewrite_plans()
        async with ungrouped(), asyncio.TaskGroup() as group:
            for trial, gauges, load in zip(self._trials, self._gauges, loads, strict=True):
                group.create_task(_finish(trial, gauges, load.result()))

    def _rewrite_plans(self) -> None:
        """From what was planned to what happened."""
        assert self._stopped_s
        changes = tuple(change for change in self._changes if change[0] < self._stopped_s)
        load = replace(self.setting.load, duration_s=self._stopped_s, changes=changes)
        setting = replace(self.setting, load=load, faults=self.clicks.faults)
        for trial in self._trials:
            trial.plan = replace(trial.plan, setting=setting)
        records.save_comparison(self._shared.folder, [trial.plan for trial in self._trials])


async def _finish(trial: LiveTrial, gauges: Gauges, clients: pa.Table) -> None:
    await trial.finish(clients)
    await gauges.last_look()
