"""One side of a comparison, audited afresh from what it saved. Nothing is written."""

from pathlib import Path

from harness.analysis.reading.joining import join
from harness.analysis.reading.locating import reported_runs
from harness.analysis.study import Study, load_study
from workloads.errors import InputError


def read_side(folder: Path) -> Study:
    """The study in a folder. A run's own means that run alone, even if its last report joined others."""
    folders, lost = ([folder], 0) if (folder / "run.json").exists() else reported_runs(folder)
    if lost:
        raise InputError(
            f"{folder}: its report joins a run whose folder cannot be found; "
            "restore that folder, or join the runs again with indoubt report"
        )
    return load_study(join(folders))
