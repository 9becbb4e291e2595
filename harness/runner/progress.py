"""What a run prints while it works."""

from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from harness.analysis import analyse_trial
from harness.runfolder.history import load_trial
from harness.scenario.model import Plan

_COLOURS = {"consistent": "green", "violated": "red"}


class RunProgress:
    def __init__(self, console: Console, trials: int) -> None:
        self._console = console
        self._trials = trials
        self._title = ""
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        self._live = Progress(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
        )
        self._task = self._live.add_task("starting the servers")

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._live.stop()

    def say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def starting(self, number: int, plan: Plan) -> None:
        labels = [
            f"{key} = {value}" if key not in ("case", "point") else str(value)
            for key, value in plan.labels.items()
        ]
        labels += [f"repeat {plan.repeat + 1}"] * bool(plan.repeat)
        self._title = f"[{number}/{self._trials}] {', '.join([plan.protocol, *labels])}"
        self._live.reset(self._task, description=self._title)

    def finished(self, folder: Path) -> None:
        summary = analyse_trial(load_trial(folder)).summary
        found = ", ".join(f"{count} {name}" for name, count in summary.violations.items() if count)
        found = summary.why if summary.verdict in ("not-applicable", "inconclusive") else found
        verdict = Text(summary.verdict, _COLOURS.get(summary.verdict, "yellow"))
        detail = f" ({found})" if found else ""
        self._console.print(Text.assemble(self._title, ": ", verdict, detail), soft_wrap=True)
