"""`indoubt run` and `indoubt crash`."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, Literal

import uvloop
from rich.console import Console

from harness import records
from harness.bench import Options
from harness.commands.reading import show_report
from harness.errors import RunError
from harness.history import trial_folders
from harness.matrix import crash_scenario
from harness.progress import RunProgress
from harness.protocols import POINT_NAMES
from harness.run import check_commands, expected_s, run_scenario
from harness.scenario import Scenario
from harness.scenario_file import Catalog, load_scenario
from workloads.errors import InputError

CATALOG = Catalog(POINT_NAMES)


def run(name: str, protocols: Sequence[str], sets: Sequence[str], out: Path | None, options: Options) -> int:
    return _execute(load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets), "run", out, options)


def crash(
    name: str,
    protocols: Sequence[str],
    sets: Sequence[str],
    points: Sequence[str],
    out: Path | None,
    options: Options,
) -> int:
    scenario = load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets)
    return _execute(crash_scenario(scenario, points), "crash", out, options)


def _execute(scenario: Scenario, command: Literal["run", "crash"], out: Path | None, options: Options) -> int:
    check_commands(scenario, options)
    folder, console, count = (
        records.new_folder(out, scenario.name),
        Console(highlight=False),
        len(scenario.plans),
    )
    failure: Exception | None = None
    with RunProgress(console, count) as progress:
        took = _in_words(expected_s(scenario, command))
        progress.say(
            f"{scenario.name}: {count} trial{'s' * (count > 1)}, about {took}. {scenario.about}".strip()
        )
        work = run_scenario(
            scenario, command, folder, options, progress.say, progress.starting, progress.finished
        )
        try:
            uvloop.run(until_signalled(work))
        except (RunError, InputError) as error:
            failure = error
        except (KeyboardInterrupt, asyncio.CancelledError):
            failure = RunError("interrupted")
    status = show_report([folder], None) if trial_folders(folder) else 3
    if failure and (status != 1 or isinstance(failure, InputError)):
        raise failure
    if failure:  # a violation comes before a run that could not go on
        Console(stderr=True).print(f"indoubt: {failure}", markup=False, highlight=False, soft_wrap=True)
    return status


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and a closed terminal end a run as Ctrl-C does, with its clean-up."""
    task = asyncio.current_task()
    assert task
    for signum in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signum) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
    await work


def _in_words(seconds: float) -> str:
    return f"{5 * round(seconds / 5)} seconds" if seconds < 100 else f"{round(seconds / 60)} minutes"
