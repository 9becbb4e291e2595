"""What a run prints while it works."""

from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.study import Study
from harness.report.words.conclusions import overall_sentences
from harness.report.words.standings import limit_text
from harness.scenario.model import Plan

_COLOURS = {"consistent": "green", "violated": "red"}


class RunProgress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._title = ""
        self._headline = ""  # of the conclusion that was last shown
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

    def conclusion(self, decision: Decision | None) -> None:
        """Show a conclusion when it becomes sure, and take it back if a later trial puts it in doubt."""
        headline, *grounds = overall_sentences(decision) if decision else [""]
        if headline == self._headline:
            return
        self._headline = headline
        if not headline:
            self.say("\nThat trial has opened the question again.\n")
            return
        rest = "The trials that remain only add detail, unless one finds something new."
        self._console.print(Text.assemble("\n", (headline, "bold"), " ", " ".join([*grounds, rest]), "\n"))

    def starting(self, place: str, plan: Plan) -> str:
        """Show that a trial has begun, and return its title."""
        labels = [
            f"{key} = {value}" if key not in ("case", "point") else str(value)
            for key, value in plan.labels.items()
        ]
        if plan.transaction:
            labels.append(plan.transaction)
        if plan.repeat:
            labels.append(f"repeat {plan.repeat + 1}")
        if plan.probe and plan.probe.short:
            labels.append("short")
        self._title = f"[{place}] {', '.join([plan.design, *labels])}"
        self._live.reset(self._task, description=self._title)
        return self._title

    def finished(self, trial: AnalysedTrial, study: Study | None = None, title: str = "") -> None:
        """With `study`, which holds the trials so far, it also says what is now known."""
        summary = trial.summary
        found = ", ".join(f"{count} {name}" for name, count in summary.violations.items() if count)
        found = summary.why if summary.verdict in ("not-applicable", "inconclusive") else found
        verdict = Text(summary.verdict, _COLOURS.get(summary.verdict, "yellow"))
        detail = f" ({found})" if found else ""
        known = _known(trial, study) if study and trial.trial.adaptive else ""
        title = title or self._title
        self._console.print(Text.assemble(title, ": ", verdict, detail, known), soft_wrap=True)


def _known(trial: AnalysedTrial, study: Study) -> str:
    """What this trial and those before it say of its design, at its setting or along its search."""
    if not (place := trial.trial.search):
        comparison = next(each for each in study.comparisons if trial in each.trials)
        status = comparison.repeats[trial.design].status
        return f"; objectives {status}" if status else ""
    limit = next(limit for _, limit in study.limits if trial in limit.trials)
    if not (tried := limit.tried.get(place.value)):
        return ""
    if tried.status == "unclear":
        return f"; seems to {'miss' if tried.point.over else 'meet'}"
    return f"; {tried.status}\n    {limit.design}: {limit_text(limit)}"
