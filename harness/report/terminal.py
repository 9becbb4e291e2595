"""The answer in the terminal. Text goes in as Text, so Rich reads no markup in it."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Study
from harness.analysis.wording import printable
from harness.report.answer import Answer, commands
from harness.report.labels import Labels

_MOST_REASONS = 3


def show(console: Console, study: Study, decision: Decision, answer: Answer) -> None:
    def part(title: str, texts: Sequence[Text], style: str = "bold") -> None:
        if title and texts:
            console.print(_text(f"{title}:", style))
        for text in texts:
            for index, line in enumerate(text.wrap(console, max(console.width - 2, 1))):
                line.rstrip()
                console.print(_text("  " if index else "- ") + line)

    console.print("", _text(answer.compared, "dim"), "", _text(answer.headline, "bold"), "", sep="\n")
    part("", [_text(f"{p.note}: " * bool(p.note), "bold") + _text(p.text) for p in answer.findings])
    part("", [_text(f"The full report has {len(answer.further)} more.")] * bool(answer.further))
    console.print(_text("\nHow sure: ", "bold") + _text(answer.sure))
    part("What would change it", list(map(_text, answer.changes)))
    part("What weakens it", list(map(_text, answer.weakens)), "bold yellow")
    if decision.exit_status:
        reasons = [Labels(study).reworded(text) for text in decision.exit_reasons[:_MOST_REASONS]]
        rest = len(decision.exit_reasons) - len(reasons)
        reasons += [f"summary.json lists {rest} more."] * bool(rest)
        part(f"Exit status {decision.exit_status}", list(map(_text, reasons)), "bold red")
    if lines := commands.for_violations(study, most=1):
        console.print(_text("To see a violation step by step, or to replay it:", "bold"))
        for line in lines:
            console.print(_text(f"  {line}"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))
