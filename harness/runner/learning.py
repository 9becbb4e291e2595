"""Finding the points of a system that declares none: a short trial with no fault, read from the wire."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.analysis.wording import counted
from harness.errors import RunError
from harness.faults.wire.transactions import NO_CHANGE
from harness.runfolder.history import load_record
from harness.runfolder.records import WIRE
from harness.runner.matrix import LEARNING, at_wire_point
from harness.runner.progress import RunProgress
from harness.runner.shared import Shared
from harness.runner.trial import run_trial
from harness.scenario.model import Plan
from harness.scenario.wire_points import UNCHANGED, wire_points


async def with_learned_points(
    shared: Shared, plans: Sequence[Plan], progress: RunProgress
) -> tuple[Plan, ...]:
    """A learning trial is kept apart from the run's trials, and is in no report."""
    trials = []
    for place, plan in enumerate(plans, 1):
        if plan.labels.get("point") != LEARNING:
            trials.append(plan)
            continue
        progress.starting("first", plan)
        folder = await run_trial(shared, replace(plan, expect_violation=False), 0)
        folder = folder.rename(shared.folder / f"learning-{place}-{plan.protocol}")
        if not (points := _reached(folder, plan)):
            why = "; ".join(load_record(folder).unjudged) or "it committed no write through INDOUBT_STORE_*"
            raise RunError(
                f"{plan.protocol} reached no point at which to crash it: {why}. See {folder / 'logs'}"
            )
        progress.say(f"{plan.protocol} reached {counted(len(points), 'point')}: {', '.join(points)}.")
        trials += [at_wire_point(plan, name) for name in points]
    return tuple(trials)


def _reached(folder: Path, plan: Plan) -> list[str]:
    """Not while it started: that would not come again under load."""
    events = pd.read_parquet(folder / "events.parquet", columns=["t_s", "process", "point", "detail"])
    events = events[(events["process"] == WIRE) & (events["t_s"] >= plan.setting.load.warmup_s)]
    unchanged = events["detail"] == NO_CHANGE
    both_ways = set(events["point"][unchanged]) & set(events["point"][~unchanged])
    seen = {*events["point"], *(name + UNCHANGED for name in both_ways)}
    return [name for name in wire_points(plan.setting.workload) if name in seen]
