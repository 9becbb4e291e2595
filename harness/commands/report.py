"""`indoubt report` and `indoubt explain`. They need no server."""

from collections.abc import Sequence
from pathlib import Path

from harness.commands.terminal import Terminal
from harness.report import Report, write_report
from harness.report.explain import explain as timeline


def show_report(folders: Sequence[Path], out: Path | None) -> Report:
    report, console = write_report(folders, out), Terminal()
    report.show(console)
    for title, path in (("\nDecision record", report.path.with_name("decision.md")), ("Report", report.path)):
        console.print(f"{title}: {path}", soft_wrap=True)
    return report


def explain(folder: Path, operation: str) -> int:
    print(timeline(folder, operation))
    return 0
