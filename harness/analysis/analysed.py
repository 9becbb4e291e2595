"""A saved trial together with its audit and measures."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from harness.analysis.audit.arrays import Ints
from harness.analysis.reading.inputs import Inputs, read_inputs
from harness.analysis.reading.saved import read_history
from harness.analysis.summary import TrialSummary, Verdict
from harness.analysis.trial import analyse_trial
from harness.runfolder.records import Trial

_WORST_FIRST: tuple[Verdict, ...] = ("violated", "inconclusive", "consistent", "not-applicable")


@dataclass(frozen=True, eq=False)
class AnalysedTrial:
    run: int  # index into Study.runs
    folder: Path
    trial: Trial
    summary: TrialSummary
    timeline: pd.DataFrame
    histograms: dict[str, Ints]
    inputs: Inputs = field(default_factory=Inputs)

    @property
    def design(self) -> str:
        return self.trial.design

    @property
    def ran(self) -> bool:
        return self.trial.not_applicable is None


def analyse_folder(folder: Path, run: int = 0) -> tuple[AnalysedTrial, pd.DataFrame]:
    """The trial saved in `folder`, and apart from it the large table of its operations."""
    history = read_history(folder)
    result = analyse_trial(history)
    analysed = AnalysedTrial(
        run, folder, history.trial, result.summary, result.timeline, result.histograms, read_inputs(folder)
    )
    return analysed, result.operations


def worst_verdict(trials: Iterable[AnalysedTrial]) -> Verdict:
    return min((each.summary.verdict for each in trials), key=_WORST_FIRST.index, default="not-applicable")
