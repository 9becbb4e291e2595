"""What a run left undone: trials that it never ran, and questions that its budget left open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.labels import Labels
from harness.analysis.limits.forecast import Forecast
from harness.analysis.limits.limit import Search
from harness.analysis.repeats import Repeats
from harness.analysis.statistics.sequential import outlook
from harness.analysis.study import Comparison, Study
from harness.runfolder.records import Run

AROUND_TRIAL_S = 2.0  # to set up, audit and clear away a trial


@dataclass(frozen=True)
class StoppedEarly:
    run: Run
    finished: int  # trials


@dataclass(frozen=True)
class StillOpen:
    design: str
    labels: Labels
    search: Search | None  # in which its limit is open
    objectives: tuple[str, ...]  # or those that are unclear at this setting
    more_s: float | None  # about how much more budget it needs. None: it is too near its limit for any


def stopped_early(study: Study) -> list[StoppedEarly]:
    found = []
    for index, run in enumerate(study.runs):
        finished = sum(trial.run == index for trial in study.trials)
        if run.stopped is not None or finished < run.planned_trials or not finished:
            found.append(StoppedEarly(run, finished))
    return found


def violated(study: Study) -> set[str]:
    """The designs that were violated anywhere, but for variants that are unsafe on purpose."""
    return {t.design for t in study.trials if t.summary.verdict == "violated" and not t.trial.control}


def unclear(study: Study, comparison: Comparison) -> list[Repeats]:
    """The candidates whose judgement more repeats could still make clear."""
    out = violated(study)
    return [
        own
        for own in comparison.candidates
        if own.status == "unclear" and not own.undecidable and own.design not in out
    ]


def still_open(study: Study) -> list[StillOpen]:
    found = []
    for search, limit in study.limits:
        if limit.finding == "open":
            full = [trial for tried in limit.tried.values() if not tried.short for trial in tried.repeats.ran]
            more_s = _time_s(full or limit.trials, Forecast(limit.bracket).trials_left)
            found.append(StillOpen(limit.design, search.labels, search, (), more_s))
    for comparison in study.comparisons:
        for own in unclear(study, comparison):
            if own.adaptive:
                needed = outlook(list(filter(None, map(own.samples, own.limits)))).repeats
                rounds = max(needed - len(own.ran), 1)  # each has a trial of every candidate
                more_s = _time_s(own.ran, rounds * len(comparison.candidates))
                objectives = tuple(own.objectives("unclear"))
                found.append(StillOpen(own.design, comparison.labels, None, objectives, more_s))
    return found


def _time_s(like: Sequence[AnalysedTrial], trials: float) -> float | None:
    each_s = fmean(max(t.trial.end_s, t.trial.warmup_s + t.trial.duration_s) for t in like) + AROUND_TRIAL_S
    return round(each_s * trials) if math.isfinite(trials) else None
