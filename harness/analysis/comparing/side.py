"""One side of a comparison, audited afresh from what it saved. Nothing is written."""

from pathlib import Path

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.reading.inputs import read_inputs
from harness.analysis.reading.joining import join
from harness.analysis.reading.locating import reported_runs
from harness.analysis.reading.saved import read_history
from harness.analysis.trial import analyse_trial
from workloads.errors import InputError


def read_side(folder: Path) -> Study:
    """A run's folder means that run alone, even if its last report joined it with the other side."""
    folders, lost = ([folder], 0) if (folder / "run.json").exists() else reported_runs(folder)
    if lost:
        raise InputError(
            f"{folder}: its report joins a run whose folder cannot be found; "
            "restore that folder, or join the runs again with indoubt report"
        )
    runs = join(folders).runs
    entries = [_entry(index, trial) for index, run in enumerate(runs) for trial in run.trials]
    return Study([run.record for run in runs], entries)


def _entry(run: int, folder: Path) -> Entry:
    history = read_history(folder)
    result = analyse_trial(history)
    figures = result.summary, result.timeline, result.histograms
    return Entry(run, folder, history.trial, *figures, read_inputs(folder))
