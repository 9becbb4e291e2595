"""Runs a scenario's trials, one after another, on one set of servers."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.analysis.analysed import AnalysedTrial, analyse_folder
from harness.analysis.decide.unfinished import AROUND_TRIAL_S
from harness.analysis.study import Study
from harness.analysis.wording import listed, roughly
from harness.doctor.checks import preflight
from harness.errors import OutputError, ProtocolError, RunError, first_cause, in_words
from harness.faults.outages import Outages
from harness.processes.awaiting import together
from harness.processes.logs import without_tail
from harness.runfolder.history import load_record, save_record, save_run, save_trial, trial_folder
from harness.runfolder.records import Caveat, Run
from harness.runner import records
from harness.runner.crashes.trials import ServiceCrashes
from harness.runner.driving import run_trial
from harness.runner.matrix import LEARNING, can_share_servers, crash_points
from harness.runner.progress import RunProgress
from harness.runner.search.budget import Budget
from harness.runner.shared import Options, Shared, open_shared
from harness.scenario.model import Plan, Scenario
from harness.systems.needs import layout_of, needed_servers
from workloads.errors import InputError
from workloads.replay.loader import blame_cell

CRASHES_AT_ONCE = 2  # much of a crash trial is spent waiting for a server
START_S = 10.0  # these only estimate how long a run will take
CRASH_TRIAL_S = 0.9
SERVICE_START_S = 3.0
LEARNED_POINTS = 13
END_S = 6.0  # to stop the servers and write a report
REPORT_TRIAL_S = 0.1
NO_END = "it recorded no end, so it is still running, or died, or could not write to its folder"


def expected_s(scenario: Scenario, command: str) -> float:
    total_s = START_S
    for plan in scenario.plans:
        load, service = plan.setting.load, layout_of(plan).service
        trial_s = CRASH_TRIAL_S if command == "crash" else load.warmup_s + load.duration_s + AROUND_TRIAL_S
        trial_s += service.quiet_s + SERVICE_START_S if service else 0
        total_s += trial_s * (LEARNED_POINTS if plan.labels.get("point") == LEARNING else 1)
    return total_s


def check_budget(scenario: Scenario) -> None:
    least_s = expected_s(scenario, "run") + END_S
    if scenario.questions and scenario.budget_s < least_s:
        raise InputError(
            f"{scenario.source}: budget: is too short; the fixed trials, with one of each other protocol and"
            f" setting, take about {roughly(least_s)}, and a clear result takes several times that"
        )


async def run_scenario(
    scenario: Scenario,
    command: Literal["run", "crash"],
    folder: Path,
    options: Options,
    progress: RunProgress,
    written: Scenario,
    points: Collection[str] = (),
) -> None:
    """However this ends, the folder holds the finished trials and says why the rest are missing.

    `written` is the scenario before crash trials were made of it, and `points` those that were asked for.
    """
    deadline_s, say = time.monotonic() + scenario.budget_s, progress.say
    records.save_scenario(folder, scenario)
    servers, servers_only = needed_servers(scenario.plans), _needs_only_servers(scenario, command)
    async with (
        AsyncExitStack() as last,
        open_shared(folder, servers, scenario.commands, options, say, servers_only) as shared,
        ServiceCrashes(shared, progress) as crashes,
    ):
        settings = (plan.setting for plan in written.plans)
        caveats = await preflight(shared.servers, scenario.plans, settings, folder, say)
        if command == "crash":
            scenario = replace(scenario, plans=await crashes.at_each_point(scenario.plans, points))
        run = records.describe_run(scenario, command, shared.servers)
        run.caveats += caveats
        if command == "crash":
            run.crash_points = crash_points(written) | crashes.points
        last.enter_context(recorded(folder, run))  # a failure to leave the servers as found is the run's too

        def run_one(plan: Plan, number: int) -> Awaitable[Path]:
            work = crashes.run(plan, number) if crashes.has(plan) else _loaded(shared, plan, number, command)
            return _trial(shared, plan, number, work)

        if scenario.questions:
            await _spend_budget(shared, scenario, run, progress, deadline_s)
        else:
            await _run_all(scenario.plans, run_one, progress, _at_once(scenario, command))


def _needs_only_servers(scenario: Scenario, command: str) -> bool:
    """A crash of the user's service has no load. It may have no process of ours either."""
    layouts = map(layout_of, scenario.plans)
    return command == "crash" and all(
        each.service and not each.providers and each.processes == each.own_processes for each in layouts
    )


def _at_once(scenario: Scenario, command: str) -> int:
    """How many trials may run together. Those that are timed must have the machine to themselves."""
    return CRASHES_AT_ONCE if command == "crash" and can_share_servers(scenario.plans) else 1


async def _run_all(
    plans: Sequence[Plan],
    run_one: Callable[[Plan, int], Awaitable[Path]],
    progress: RunProgress,
    at_once: int,
) -> None:
    waiting, run = deque(enumerate(plans, 1)), asyncio.current_task()
    assert run
    stops = run.cancelling()

    async def take_turns() -> None:
        try:
            # A trial that is stopped may end with an error of its clean-up, as if it had only failed.
            while waiting and run.cancelling() == stops:
                number, plan = waiting.popleft()
                title = progress.starting(f"{number}/{len(plans)}", plan)
                progress.finished(_analysed(await run_one(plan, number)), title=title)
        finally:
            waiting.clear()  # an error that stops the run lets no other trial begin

    await together(take_turns() for _ in range(at_once))


async def _spend_budget(
    shared: Shared, scenario: Scenario, run: Run, progress: RunProgress, deadline_s: float
) -> None:
    took_s: dict[AnalysedTrial, float] = {}
    run.budget_s, study = scenario.budget_s, Study([run], [])
    while True:
        began_s, number = time.monotonic(), len(took_s) + 1
        budget = Budget(scenario, study, took_s, deadline_s - began_s - END_S - REPORT_TRIAL_S * number)
        if not (plan := budget.next_plan()):
            break
        progress.conclusion(budget.decision if budget.sure else None)
        run.planned_trials = number
        _save(shared.folder, run)
        minutes, seconds = divmod(max(round(deadline_s - began_s), 0), 60)
        progress.starting(f"{number}, {minutes}:{seconds:02} left", plan)
        trial = _analysed(await _trial(shared, plan, number, _loaded(shared, plan, number, "run")))
        study = Study([run.model_copy(update={"stopped": None})], [*took_s, trial])  # as if it ended here
        took_s[trial] = time.monotonic() - began_s
        progress.finished(trial, study)
    if untried := budget.untried():
        raise RunError(f"the budget was spent before any trial of {listed(untried)}; raise budget")


def _analysed(folder: Path) -> AnalysedTrial:
    """A saved trial, as a report will see it."""
    return analyse_folder(folder)[0]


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
        run.stopped = without_tail(in_words(error))
        run.bad_input = isinstance(first_cause(error), InputError)
        raise
    finally:
        _save(folder, run)


def _save(folder: Path, run: Run) -> None:
    try:
        save_run(folder, run)
    except OSError as error:  # most likely the cause of any earlier error too
        earlier = f"\nBefore that: {run.stopped}" if run.stopped not in (None, NO_END) else ""
        raise RunError(f"cannot write to {folder}: {error.strerror}{earlier}") from None


async def _loaded(shared: Shared, plan: Plan, number: int, command: str) -> Path:
    # Outages of its own: one that is cut short may not have lifted them.
    return await run_trial(replace(shared, outages=Outages()), plan, number, end_early=command == "crash")


async def _trial(shared: Shared, plan: Plan, number: int, work: Awaitable[Path]) -> Path:
    """Run a trial and return its folder. Whatever trouble it meets is saved with it.

    The run stops only if what all trials share is gone: its output, its folder, Locust or a server.
    """
    try:
        return await work
    except OutputError:
        raise
    except Exception as error:
        folder = save_trouble(shared, plan, number, error)
    await shared.revive()
    return folder


def save_trouble(shared: Shared, plan: Plan, number: int, error: Exception) -> Path:
    """Say why a trial failed, and save that with whatever it had saved. Returns its folder."""
    folder, words = trial_folder(shared.folder, number, plan.protocol), in_words(error)
    is_saved = (folder / "trial.json").exists()
    record = load_record(folder) if is_saved else records.describe(plan, number)
    record.bad_input = isinstance(first_cause(error), InputError)
    if record.bad_input and (cell := blame_cell(plan.setting.workload, words)):
        words = f"{cell} was refused. {words}"
    failed = "could not carry out the workload" if isinstance(error, ProtocolError) else "failed"
    opening = f"Trial {number} ({plan.design}) {failed}: "
    shared.say(opening + words)
    cause = without_tail(words).rstrip(".")
    if not record.evidence.unread:  # which has the cause already
        record.unjudged.append(cause)
    record.caveats.append(Caveat(text=f"{opening}{cause}.", protocols=[plan.protocol], unfair=True))
    if is_saved:
        save_record(folder, record)
    else:
        save_trial(folder, record, {})
    return folder
