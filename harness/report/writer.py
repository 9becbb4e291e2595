"""From run folders to the report's files."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.frames import flat_summary, of_trial
from harness.analysis.reading.joining import Joined, join
from harness.analysis.reading.locating import relative
from harness.analysis.study import Study, load_study
from harness.analysis.trial import WIRE_COLUMNS
from harness.analysis.wording import as_written
from harness.report import terminal
from harness.report.document import Chart, Document, Table
from harness.report.folder import check_folder, replace_report
from harness.report.formats import csv_file, html_file, markdown_file
from harness.report.formats.terminal import show
from harness.report.page import page
from harness.report.record import record
from harness.report.summary import summary
from workloads.errors import InputError


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]  # as in summary.json
    path: Path  # of report.html
    decision: Decision
    document: Document

    @property
    def exit_status(self) -> int:
        return self.decision.exit_status

    def show(self, console: Console) -> None:
        show(console, terminal.answer(self.decision))


def write_report(folders: Sequence[Path], out: Path | None = None) -> Report:
    """Audits the runs in `folders` and writes one report of them all, by default into the first."""
    joined = join(folders)
    out = out or folders[0]
    operations = out / "operations.partial"
    try:
        check_folder(out, folders)
        out.mkdir(parents=True, exist_ok=True)
        try:
            decision = Decision(_analyse(joined, operations))
            places = [relative(run.folder, out) for run in joined.runs]
            document = page(record(decision, out), decision, out, places)
            contents = summary(decision, document.answer, places)
            files = dict(_files(document, contents["trials"]))
            contents["files"] = sorted(files)
            replace_report(out, json.dumps(contents, indent=1, allow_nan=False) + "\n", files, operations)
        finally:
            operations.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{out}: cannot write the report: {error.strerror or error}") from None
    return Report(contents, out / "report.html", decision, document)


def _analyse(joined: Joined, path: Path) -> Study:
    """Returns the study. Each trial's operations go to the file at `path`, and do not stay in memory."""
    with ExitStack() as stack:
        writer = None

        def keep(trial: AnalysedTrial, operations: pd.DataFrame) -> None:
            nonlocal writer
            unwired = {column: math.nan for column in WIRE_COLUMNS.values() if column not in operations}
            frame = of_trial(operations, trial.summary).assign(**unwired, run=trial.run)
            rows = pa.Table.from_pandas(frame, preserve_index=False)
            writer = writer or stack.enter_context(pq.ParquetWriter(path, rows.schema, compression="zstd"))
            writer.write_table(rows)
            del frame, rows
            pa.default_memory_pool().release_unused()

        study = load_study(joined, keep)
    if not study.trials:
        pq.write_table(pa.table({"op_id": pa.array([], pa.string())}), path)
    return study


def _files(document: Document, trials: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    yield "report.html", html_file.html(document)
    yield "report.md", markdown_file.report_markdown(document)
    yield "decision.md", markdown_file.record_markdown(document)
    for block in document.blocks:
        if isinstance(block, Chart):
            yield f"charts/{block.name}.svg", block.svg
        elif isinstance(block, Table) and block.name:
            yield f"tables/{block.name}.csv", csv_file.table_csv(block)
    if trials:
        frame = pd.DataFrame(
            [{"trial": each["number"], **flat_summary(each)} for each in trials], dtype=object
        )
        frame = frame.dropna(axis=1, how="all")
        rows = ([_plain(value) for value in row] for row in frame.to_numpy())
        yield "tables/trials.csv", csv_file.rows_csv([list(frame), *rows])


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return "; ".join(map(as_written, value))
    return None if pd.isna(value) else value
