"""Runs a scenario's trials, one after another, on one set of servers."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.doctor.checks import preflight
from harness.errors import ProtocolError, RunError, in_words
from harness.faults.outages import Outages
from harness.runfolder.history import Caveat, Run, save_run, save_trial, trial_folder
from harness.runner import records
from harness.runner.shared import Options, Shared, open_shared
from harness.runner.trial import run_trial
from harness.scenario.model import Plan, Scenario
from harness.systems.needs import needed_servers
from workloads.errors import InputError

START_S = 10.0  # these three only estimate how long a run will take
AROUND_TRIAL_S = 2.0
CRASH_TRIAL_S = 2.5
NO_END = "it recorded no end, so it is still running, or died, or could not write to its folder"


def expected_s(scenario: Scenario, command: str) -> float:
    if command == "crash":
        return START_S + CRASH_TRIAL_S * len(scenario.plans)
    loads = [plan.setting.load for plan in scenario.plans]
    return START_S + sum(load.warmup_s + load.duration_s + AROUND_TRIAL_S for load in loads)


async def run_scenario(
    scenario: Scenario,
    command: Literal["run", "crash"],
    folder: Path,
    options: Options,
    say: Callable[[str], None],
    starting: Callable[[int, Plan], None],
    finished: Callable[[Path], None],
    written: Scenario,
) -> None:
    """However this ends, the folder holds the finished trials and says why the rest are missing.

    `written` is the scenario before crash trials were made of it.
    """
    records.save_scenario(folder, scenario)
    commands = {name: each for plan in scenario.plans for name, each in plan.setting.commands.items()}
    async with open_shared(folder, needed_servers(scenario.plans), commands, options, say) as shared:
        settings = (plan.setting for plan in written.plans)
        caveats = await preflight(shared.servers, scenario.plans, settings, folder, say)
        run = records.describe_run(scenario, command, shared.servers)
        run.caveats += caveats
        with recorded(folder, run):
            for number, plan in enumerate(scenario.plans, 1):
                starting(number, plan)
                finished(await _trial(shared, plan, number, end_early=command == "crash"))


@contextmanager
def recorded(folder: Path, run: Run) -> Iterator[None]:
    """However the block ends, run.json says nothing untrue of it."""
    run.stopped = NO_END
    _save(folder, run)
    try:
        yield
        run.stopped = None
    except (asyncio.CancelledError, KeyboardInterrupt):
        run.stopped = "it was interrupted"
        raise
    except Exception as error:
        run.stopped = in_words(error).partition("\n")[0]
        raise
    finally:
        _save(folder, run)


def _save(folder: Path, run: Run) -> None:
    try:
        save_run(folder, run)
    except OSError as error:  # most likely the cause of any earlier error too
        earlier = f"\nBefore that: {run.stopped}" if run.stopped not in (None, NO_END) else ""
        raise RunError(f"cannot write to {folder}: {error.strerror}{earlier}") from None


async def _trial(shared: Shared, plan: Plan, number: int, *, end_early: bool) -> Path:
    try:
        # Outages of its own: one that is cut short may not have lifted them.
        return await run_trial(replace(shared, outages=Outages()), plan, number, end_early=end_early)
    except ProtocolError as error:
        cause = f"{plan.protocol} could not carry out the workload: {str(error).rstrip('.')}"
    except (RunError, InputError, OSError) as error:
        kind = InputError if isinstance(error, InputError) else RunError
        raise kind(f"trial {number} ({plan.protocol}) failed: {in_words(error)}") from None
    shared.say(f"{cause}.")
    record, folder = records.describe(plan, number), trial_folder(shared.folder, number, plan.protocol)
    record.unjudged.append(cause)
    record.caveats.append(Caveat(text=f"{cause}.", protocols=[plan.protocol], unfair=True))
    save_trial(folder, record, {})
    return folder
