"""What a run with a budget left open, and about how long it would take to settle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.group import Group
from harness.analysis.judging.limit_choice import along
from harness.analysis.judging.metrics import METRICS
from harness.analysis.judging.study import Setting, Study, where
from harness.analysis.statistics.sequential import outlook
from harness.analysis.wording import listed, roughly

AROUND_TRIAL_S = 2.0  # to set up, audit and clear away a trial


@dataclass(frozen=True)
class Open:
    protocol: str
    settings: dict[str, Any]
    what: str
    more_s: float | None  # None: it is too near its limit for more repeats to help

    @property
    def text(self) -> str:
        if self.more_s is None:
            return f"Still open: {self.what}. It is too near the limit for more time to help."
        return f"Still open: {self.what}. That needs a budget about {roughly(self.more_s)} longer."


def unclear(study: Study, setting: Setting) -> list[Group]:
    """The candidates whose judgement more repeats could still make clear."""
    return [
        group
        for group in setting.candidates
        if group.status == "unclear" and not group.undecidable and not study.violated(group.protocol)
    ]


def still_open(study: Study) -> list[Open]:
    found = []
    for search in study.searches:
        for name, limit in search.limits.items():
            if limit.finding == "open":
                full = [e for tried in limit.tried.values() if not tried.short for e in tried.group.ran]
                more_s = _time_s(full or limit.entries, limit.bracket.trials_left())
                found.append(
                    Open(name, search.labels, f"{name}'s limit {along(search)}, to within a quarter", more_s)
                )
    for setting in study.settings:
        for group in unclear(study, setting):
            if group.adaptive:
                needed = outlook(list(filter(None, map(group.samples, group.limits)))).repeats
                names = listed(METRICS[name].label for name in group.objectives("unclear"))
                place = f" at {where([setting])}" if setting.labels else ""
                rounds = max(needed - len(group.ran), 1)  # each has a trial of every candidate
                more_s = _time_s(group.ran, rounds * len(setting.candidates))
                found.append(
                    Open(group.protocol, setting.labels, f"{group.protocol}'s {names}{place}", more_s)
                )
    return found


def _time_s(like: Sequence[Entry], trials: float) -> float | None:
    each_s = fmean(max(e.trial.end_s, e.trial.warmup_s + e.trial.duration_s) for e in like) + AROUND_TRIAL_S
    return round(each_s * trials) if math.isfinite(trials) else None
