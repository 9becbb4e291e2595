"""The trials of one or more runs, grouped by setting and design."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import pandas as pd

from harness.analysis.analysed import AnalysedTrial, analyse_folder
from harness.analysis.figures import Figure
from harness.analysis.labels import Labels, identity, label
from harness.analysis.limits.limit import searches
from harness.analysis.reading.joining import Joined
from harness.analysis.repeats import Repeats
from harness.runfolder.records import Run


@dataclass(eq=False)
class Comparison:
    """Every design's repeats at one setting."""

    labels: Labels
    repeats: dict[str, Repeats] = field(default_factory=dict)  # by design

    @property
    def trials(self) -> list[AnalysedTrial]:
        return [trial for own in self.repeats.values() for trial in own.trials]

    @property
    def candidates(self) -> list[Repeats]:
        return [own for own in self.repeats.values() if own.candidate]

    @property
    def provisional(self) -> bool:
        return any(len(own.ran) == 1 for own in self.candidates)

    def row(self, name: str) -> dict[str, Figure | None]:
        """A measure for all designs at once."""
        return {design: own.figure(name) for design, own in self.repeats.items()}


@dataclass(frozen=True)
class Ratio:
    """A design's goodput over a baseline's, across repeats."""

    settings: Labels
    design: str
    baseline: str
    median: float
    min: float
    max: float
    repeats: int


class Study:
    """A trial is in `crashes` if of a crash matrix, in `searches` if of a search, else in `comparisons`."""

    def __init__(self, runs: Sequence[Run], trials: Sequence[AnalysedTrial], left_out: Sequence[str] = ()):
        self.runs, self.trials, self.left_out = list(runs), list(trials), list(left_out)
        sound = {each.design for each in trials if not each.trial.control}
        names = dict.fromkeys(each.design for each in trials)
        self.controls = [name for name in names if name not in sound]
        self.designs = [name for name in names if name in sound] + self.controls
        self.crashes = [each for each in trials if runs[each.run].command == "crash"]
        compared = [each for each in trials if runs[each.run].command != "crash" and not each.trial.search]
        self.searches = searches(runs, trials)
        self.limits = [(search, limit) for search in self.searches for limit in search.limits.values()]
        self.labels = label(runs, compared) | label(runs, self.crashes)
        self.labels |= {t: s.labels | t.trial.settings for s, limit in self.limits for t in limit.trials}
        self.comparisons = self.grouped(compared)

    def grouped(self, trials: Iterable[AnalysedTrial]) -> list[Comparison]:
        """Some of its trials, by setting and design."""
        found: dict[str, Comparison] = {}
        for trial in trials:
            comparison = found.setdefault(identity(self.labels[trial]), Comparison(self.labels[trial]))
            comparison.repeats.setdefault(trial.design, Repeats(trial.design)).trials.append(trial)
        return list(found.values())

    @property
    def at_limits(self) -> list[Comparison]:
        """The trials at each end of each limit that a search found."""
        ends = (
            limit.tried[end]
            for _, limit in self.limits
            for end in (limit.meets, limit.misses)
            if end is not None
        )
        return self.grouped(trial for tried in ends for trial in tried.repeats.trials)

    def protocol(self, design: str) -> str:
        return next(each.trial.protocol for each in self.trials if each.design == design)

    def ratios(self) -> list[Ratio]:
        """Goodput against each baseline, repeat by repeat: those ran side by side."""
        baselines = dict.fromkeys(name for run in self.runs for name in run.baselines)
        return [
            Ratio(
                each.labels, design, baseline, round(median(ratios), 4), min(ratios), max(ratios), len(ratios)
            )
            for each in self.comparisons
            for design, own in each.repeats.items()
            for baseline in baselines
            if baseline in each.repeats and design not in baselines
            if (ratios := _goodput_ratios(own, each.repeats[baseline]))
        ]


def _goodput_ratios(ours: Repeats, baseline: Repeats) -> list[float]:
    base = {(each.run, each.trial.repeat): each.summary.goodput_per_s for each in baseline.trials}
    pairs = [(each.summary.goodput_per_s, base.get((each.run, each.trial.repeat))) for each in ours.trials]
    return [round(goodput / theirs, 4) for goodput, theirs in pairs if goodput is not None and theirs]


def load_study(joined: Joined, keep: Callable[[AnalysedTrial, pd.DataFrame], None] | None = None) -> Study:
    """Audits the runs one trial at a time. Only `keep` sees a trial's operations, so memory stays small."""
    trials = []

    def analyse(folder: Path, run: int) -> None:
        trial, operations = analyse_folder(folder, run)
        trials.append(trial)
        if keep:
            keep(trial, operations)

    for index, run in enumerate(joined.runs):
        for folder in run.trials:
            analyse(folder, index)
    return Study([run.record for run in joined.runs], trials, joined.left_out)
