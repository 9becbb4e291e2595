"""One analysed trial, among those of one or more runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from harness.analysis.audit.arrays import Ints
from harness.analysis.reading.inputs import Inputs
from harness.runfolder.history import Trial

Summary = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Entry:
    run: int  # index into Study.runs
    folder: Path
    trial: Trial
    summary: Summary
    timeline: pd.DataFrame
    histograms: dict[str, Ints]
    inputs: Inputs = field(default_factory=Inputs)
