"""From run folders to the report's files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console

from harness.analysis.frames import flat_summary, of_trial
from harness.analysis.judging.decision import Decision, decide
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.run_summary import summarise
from harness.analysis.judging.study import Study
from harness.analysis.reading.inputs import read_inputs
from harness.analysis.reading.joining import join
from harness.analysis.reading.locating import relative
from harness.analysis.reading.saved import read_history
from harness.analysis.trial import analyse_trial
from harness.analysis.wording import as_written
from harness.report import formats, terminal
from harness.report.answer import Answer
from harness.report.caveats import caveats
from harness.report.compose import compose
from harness.report.document import Chart, Table
from harness.report.folder import check_folder, replace_report
from harness.report.outline import Document
from harness.report.record.contents import Contents
from harness.report.record.markdown import decision_record
from workloads.errors import InputError


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]  # as in summary.json
    path: Path  # of report.html
    exit_status: int
    answer: Answer
    _study: Study = field(repr=False)
    _decision: Decision = field(repr=False)

    def show(self, console: Console) -> None:
        terminal.show(console, self._study, self._decision, self.answer)


def write_report(folders: Sequence[Path], out: Path | None = None) -> Report:
    """Audit the runs in `folders` and write one report of them all, by default into the first."""
    joined = join(folders)
    out = out or folders[0]
    partial = out / "operations.partial"
    try:
        check_folder(out, folders)
        out.mkdir(parents=True, exist_ok=True)
        try:
            entries = _analyse([run.trials for run in joined.runs], partial)
            study = Study([run.record for run in joined.runs], entries)
            decision = decide(study)
            decision = replace(decision, caveats=caveats(study, decision, joined))
            places = [relative(run.folder, out) for run in joined.runs]
            summary, document = summarise(study, decision, places), compose(study, decision, out, places)
            files = dict(_files(summary, document))
            files["decision.md"] = decision_record(
                Contents(study, decision, document.answer, document.charts, out)
            )
            summary["files"] = sorted(files)
            replace_report(out, json.dumps(summary, indent=1, allow_nan=False) + "\n", files, partial)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{out}: cannot write the report: {error.strerror or error}") from None
    return Report(summary, out / "report.html", decision.exit_status, document.answer, study, decision)


def _analyse(runs: Sequence[Sequence[Path]], operations: Path) -> list[Entry]:
    """One trial at a time: its operations go to the file, and only its figures stay in memory."""
    entries = []
    with ExitStack() as stack:
        writer = None
        for run, folder in ((run, folder) for run, folders in enumerate(runs) for folder in folders):
            history = read_history(folder)
            trial, result = history.trial, analyse_trial(history)
            del history
            rows = pa.Table.from_pandas(
                of_trial(result.operations, result).assign(run=run), preserve_index=False
            )
            writer = writer or stack.enter_context(
                pq.ParquetWriter(operations, rows.schema, compression="zstd")
            )
            writer.write_table(rows)
            figures = result.summary, result.timeline, result.histograms
            entries.append(Entry(run, folder, trial, *figures, read_inputs(folder)))
            del rows, result
            pa.default_memory_pool().release_unused()
    if not entries:
        pq.write_table(pa.table({"op_id": pa.array([], pa.string())}), operations)
    return entries


def _files(summary: dict[str, Any], document: Document) -> Iterator[tuple[str, str]]:
    yield "report.html", formats.html(document)
    yield "report.md", formats.markdown(document)
    for block in document.blocks:
        if isinstance(block, Chart):
            yield f"charts/{block.name}.svg", block.svg
        elif isinstance(block, Table):
            yield f"tables/{block.name}.csv", formats.table_csv(block)
    if summary["trials"]:
        trials = pd.DataFrame(
            [{"trial": t["number"], **flat_summary(t)} for t in summary["trials"]], dtype=object
        )
        rows = ([_plain(value) for value in row] for row in trials.dropna(axis=1, how="all").to_numpy())
        yield "tables/trials.csv", formats.rows_csv([list(trials.dropna(axis=1, how="all")), *rows])


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return "; ".join(map(as_written, value))
    return None if pd.isna(value) else value
