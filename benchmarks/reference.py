"""Writes the published report of some runs, without the parts that need their folders.

    python benchmarks/reference.py OUT RUN...

`make reference` makes the runs, and calls this.
"""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.report import write_report
from harness.report.document import Block, Chart, Code, Fold, Table
from harness.report.formats.markdown_file import record_markdown, report_markdown

SUMMARY_KEYS = ("format", "versions", "exit_status", "warnings", "recommendation", "comparisons", "limits")


def needs_the_runs(block: Block) -> bool:
    match block:
        case Code(_, lines):
            return any(line.startswith("indoubt ") for line in lines)
        case Fold(_, blocks):
            return all(map(needs_the_runs, blocks))
        case Table(name):
            return name == "runs"
    return False


def standing_alone(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if not needs_the_runs(block)]


def publish(out: Path, runs: Sequence[Path]) -> None:
    with TemporaryDirectory() as scratch:
        report = write_report(runs, Path(scratch))
    whole = report.document
    document = replace(
        whole,
        answer=replace(whole.answer, blocks=standing_alone(whole.answer.blocks)),
        evidence=[replace(each, blocks=standing_alone(each.blocks)) for each in whole.evidence],
    )
    files = {
        "decision.md": record_markdown(document),
        "report.md": report_markdown(document),
        "summary.json": json.dumps({key: report.summary[key] for key in SUMMARY_KEYS}, indent=1) + "\n",
        **{f"charts/{each.name}.svg": each.svg for each in document.blocks if isinstance(each, Chart)},
    }
    shutil.rmtree(out / "charts", ignore_errors=True)
    (out / "charts").mkdir(parents=True)
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    publish(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
