"""A saved run as pandas DataFrames."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from harness.analysis.reading.joining import join
from harness.analysis.reading.saved import read_history, read_table
from harness.analysis.summary import TrialSummary
from harness.analysis.trial import analyse_trial
from harness.runfolder.records import Run


@dataclass(frozen=True)
class Frames:
    """Every frame has the columns `trial`, `protocol`, `design` and `repeat`."""

    run: Run
    trials: pd.DataFrame  # a row for each trial: its summary, with dotted column names
    operations: pd.DataFrame
    faults: pd.DataFrame
    timeline: pd.DataFrame
    _folders: dict[int, Path] = field(repr=False)

    def events(self, trial: int) -> pd.DataFrame:
        """The raw events of the trial with this number. They are large, so they are read on demand."""
        return read_table(self._folders[trial], "events")


def load(folder: Path | str) -> Frames:
    """Audit and measure the run in `folder`. It needs no server and no report."""
    (saved,) = (found := join([Path(folder)])).runs
    for text in found.left_out:
        warnings.warn(text, stacklevel=2)
    run, folders = saved.record, saved.trials
    results = [analyse_trial(read_history(path)) for path in folders]
    summaries = [result.summary.model_dump() for result in results]

    def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
        labelled = [of_trial(frame, result.summary) for frame, result in zip(frames, results, strict=True)]
        filled = [frame for frame in labelled if len(frame)] or labelled
        return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=list(_IDENTITY))

    return Frames(
        run,
        joined([pd.DataFrame([flat_summary(summary)]) for summary in summaries]),
        joined([result.operations for result in results]),
        joined([pd.json_normalize(summary["faults"]) for summary in summaries]),
        joined([result.timeline for result in results]),
        {summary["number"]: path for summary, path in zip(summaries, folders, strict=True)},
    )


_IDENTITY = {"trial": "number", "protocol": "protocol", "design": "design", "repeat": "repeat"}


def of_trial(frame: pd.DataFrame, summary: TrialSummary) -> pd.DataFrame:
    """`frame`, led by the columns that say which trial it is of."""
    identity = pd.DataFrame({column: getattr(summary, key) for column, key in _IDENTITY.items()}, frame.index)
    return pd.concat([identity, frame.drop(columns=list(_IDENTITY), errors="ignore")], axis=1)


def flat_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """A trial's entry in summary.json, under dotted names."""

    def leaves(value: Any, name: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            return {name.removeprefix("."): value}
        return {path: leaf for key in value for path, leaf in leaves(value[key], f"{name}.{key}").items()}

    apart = ("number", "faults", "invariants", "violation_examples", "remains", "transactions")
    return leaves({key: value for key, value in summary.items() if key not in apart}, "")
