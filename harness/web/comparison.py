"""One test of the web UI: a trial for each design, side by side, until someone stops it."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.wording import listed
from harness.errors import ungrouped
from harness.load.job import DEALT_AHEAD_S
from harness.runfolder.manifest import holding
from harness.runfolder.records import Caveat
from harness.runner import records
from harness.runner.run import recorded
from harness.runner.shared import Shared
from harness.runner.trial import LiveTrial, open_trial
from harness.scenario.catalog import Catalog
from harness.scenario.file import parse_fault
from harness.scenario.setting import MAX_CHANGES
from harness.web.clicks import Clicks
from harness.web.form import Choice
from harness.web.gauges import Gauges
from workloads.errors import InputError

NOTICE_S = 0.2  # for a new rate to reach Locust


class Comparison:
    def __init__(self, shared: Shared, choice: Choice) -> None:
        self.setting = choice.scenario.plans[0].setting  # its load is that of every design
        self.clicks = Clicks(())
        self._shared = shared
        self._choice = choice
        self._scenario = choice.scenario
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
        run.caveats = [*caveats, *(Caveat(text=text) for text in self._choice.left_out)]
        with recorded(folder, run):
            async with AsyncExitStack() as stack:
                stack.enter_context(holding(folder))
                for number, plan in enumerate(self._scenario.plans, 1):
                    opening = open_trial(self._shared, plan, number, breakable=True)
                    self._trials.append(await stack.enter_async_context(opening))
                self._begin()
                begun()
                await self._load()

    def inflict(self, table: Mapping[str, Any], catalog: Catalog) -> None:
        """Strike now, or when warm-up ends. Some design must have the fault's target."""
        first, *others = (plan.setting for plan in self._scenario.plans)
        fault = None
        for setting in others:
            with suppress(InputError):
                fault = fault or parse_fault(table, setting, catalog)
        self.clicks.inflict(replace(fault or parse_fault(table, first, catalog), at_s=self._at_s()))

    def show_audit(self, audited: Sequence[AnalysedTrial]) -> None:
        for gauges, trial in zip(self._gauges, audited, strict=True):
            gauges.end(trial)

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
        warnings = (text for trial in self._trials for text in trial.feed.warnings)
        return {
            "case": self._choice.case,
            "workload": self.setting.workload.name,
            "rate": self._changes[-1][1] if self._changes else self.setting.load.rate_per_s,
            "protocols": {trial.plan.design: gauges.state() for trial, gauges in pairs},
            "faults": self.clicks.state(),
            "offers": self.clicks.offers,
            "warnings": list(dict.fromkeys([*self._choice.left_out, *warnings])),
        }

    def _at_s(self, ahead_s: float = 0) -> float:
        """From the end of warm-up, in whole milliseconds."""
        return (
            max(math.floor(1000 * (self._trials[0].now_s() + ahead_s - self.setting.load.warmup_s)), 0) / 1000
        )

    def _begin(self) -> None:
        names = [trial.plan.design for trial in self._trials]
        for trial in self._trials:
            trial.begin(observed=True)
            trial.zero_s = self._trials[0].zero_s
            if len(names) > 1:
                trial.alone = False
                trial.feed.warnings.append(
                    f"Side by side, sharing this machine and its servers: {listed(names, len(names))}."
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
            for trial, load in zip(self._trials, loads, strict=True):
                group.create_task(trial.finish(load.result()))

    def _rewrite_plans(self) -> None:
        """From what was planned to what happened."""
        assert self._stopped_s
        changes = tuple(change for change in self._changes if change[0] < self._stopped_s)
        load = replace(self.setting.load, duration_s=self._stopped_s, changes=changes)
        for trial in self._trials:
            setting = replace(trial.plan.setting, load=load, faults=self.clicks.faults)
            trial.plan = replace(trial.plan, setting=setting)
        records.save_comparison(self._shared.folder, [trial.plan for trial in self._trials])
