"""`indoubt run` and `indoubt crash`."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from harness.analysis.wording import counted, roughly
from harness.commands.report import show_report
from harness.commands.signals import run_to_end
from harness.commands.terminal import Terminal
from harness.errors import RunError, first_cause, in_words
from harness.report import Report
from harness.runfolder.history import trial_folders
from harness.runner import records
from harness.runner.matrix import LEARNING, crash_scenario
from harness.runner.progress import RunProgress
from harness.runner.run import check_budget, expected_s, run_scenario
from harness.runner.shared import Options
from harness.scenario.file import load_scenario
from harness.scenario.model import Scenario
from harness.systems.needs import (
    check_applicable,
    check_commands,
    check_has_steps,
    check_servers,
    check_workers,
)
from harness.systems.table import CATALOG
from workloads.errors import InputError


def run(
    name: str, protocols: Sequence[str], sets: Sequence[str], out: Path | None, options: Options
) -> Report:
    scenario = load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets)
    check_has_steps(scenario, "run")
    return _execute(scenario, scenario, "run", out, options)


def crash(
    name: str,
    protocols: Sequence[str],
    sets: Sequence[str],
    points: Sequence[str],
    out: Path | None,
    options: Options,
) -> Report:
    scenario = load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets)
    check_has_steps(scenario, "crash")
    return _execute(crash_scenario(scenario, points), scenario, "crash", out, options, points)


def _execute(
    scenario: Scenario,
    written: Scenario,
    command: Literal["run", "crash"],
    out: Path | None,
    options: Options,
    points: Sequence[str] = (),
) -> Report:
    check_applicable(scenario)
    check_servers(scenario, options.servers)
    check_commands(scenario, options.servers)
    check_workers(scenario, options.workers)
    check_budget(scenario)
    folder = records.new_folder(out, scenario.name)
    failure: Exception | None = None
    with RunProgress(Terminal()) as progress:
        if scenario.questions:
            extent = f"trials until all is clear, for up to {roughly(scenario.budget_s)}"
        else:
            learns = any(plan.labels.get("point") == LEARNING for plan in scenario.plans)
            trials = "a trial for each point" if learns else counted(len(scenario.plans), "trial")
            extent = f"{trials}, about {roughly(expected_s(scenario, command))}"
        progress.say(f"{scenario.name}: {extent}. {scenario.about}".strip())
        work = run_scenario(scenario, command, folder, options, progress, written, points)
        try:
            run_to_end(work)
        except Exception as error:
            failure = error
    if failure and not trial_folders(folder):
        raise _before_any_trial(failure, folder, out)
    if failure:  # the report of many trials takes a while
        print(
            f"Stopped. Writing the report of {counted(len(trial_folders(folder)), 'trial')}.", file=sys.stderr
        )
    try:
        report = show_report([folder], None)
    except Exception as error:  # the folder is of our own writing, so this is never bad input
        again = shlex.join(["indoubt", "report", str(folder), "--out", "DIR"])
        causes = "\n".join(in_words(each) for each in (failure, error) if each)
        raise RunError(f"{causes}\nThe finished trials are kept. For their report: {again}") from None
    if failure:  # run.json has it, so the report's status allows for it
        print(f"indoubt: {in_words(failure)}", file=sys.stderr)
    return report


def _before_any_trial(failure: Exception, folder: Path, out: Path | None) -> Exception:
    """Free the folder for the corrected command, and return the error to end with."""
    keep_logs = not isinstance(first_cause(failure), InputError)
    with suppress(OSError):
        if logs := records.release_folder(folder, remove=out is None, keep_logs=keep_logs):
            return RunError(f"{in_words(failure)}\nThe logs of the servers that were started are in {logs}")
    return failure
