"""One analysed trial, among those of one or more runs."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from harness.analysis.audit.arrays import Ints
from harness.analysis.reading.inputs import Inputs
from harness.analysis.summary import TrialSummary
from harness.runfolder.history import Trial


@dataclass(frozen=True, eq=False)
class Entry:
    run: int  # index into Study.runs
    folder: Path
    trial: Trial
    summary: TrialSummary
    timeline: pd.DataFrame
    histograms: dict[str, Ints]
    inputs: Inputs = field(default_factory=Inputs)
