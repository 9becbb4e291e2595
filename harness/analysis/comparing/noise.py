"""Whether a figure's change between two runs is more than noise, or than a busier machine."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.comparing.changes import Change
from harness.analysis.comparing.finding import FigureMoved, Finding, Kind, Side
from harness.analysis.comparing.matching import Subject
from harness.analysis.measures.figures import SATURATED
from harness.analysis.statistics.fixed import CONFIDENCE, log_ms
from harness.analysis.statistics.sequential import LEAST_TO_MISS, part_of_risk

_USUAL_TOLERANCE = 0.2  # a common measure for figures of different kinds
_OWN_LOAD = 0.75  # of the machine's cores; a run that uses this much has saturated them by itself
_LATER = math.log(1.25)


def judge(
    before: Subject, after: Subject, changes: Sequence[Change], tolerance: float, risk: float
) -> Iterator[Finding]:
    """The findings among these changes. `risk` is each one's part of the chance of a false alarm."""
    adaptive = [len(subject.repeats.ran) for subject in (before, after) if subject.repeats.adaptive]
    risk *= min((part_of_risk(max(repeats, LEAST_TO_MISS)) for repeats in adaptive), default=1)
    disturbed, lucky = slower_machine(after, before), slower_machine(before, after)
    # Operations that fail or are refused at once are quick and cheap.
    failing = any(
        change.more_is_better and change.shift.size > change.allowed(min(tolerance, _USUAL_TOLERANCE))
        for change in changes
    )
    for change in changes:
        low, high = change.shift.bounds(risk)
        kind = _kind(change, change.allowed(tolerance), low, high)
        # On a slow machine times rise, but work queues up and is done in batches, which lowers the counts.
        flattered, harmed = (disturbed, lucky) if change.unit == "count" else (lucky, disturbed)
        if kind == "better" and (flattered or (failing and not change.more_is_better)):
            continue
        busy: Side | None = None
        if harmed:
            busy = "BASE" if change.unit == "count" else "NEW"
            kind = "unclear" if kind == "worse" else kind
        if kind and not (harmed and kind == "tolerated"):
            size = abs(change.shift.size) / change.allowed(_USUAL_TOLERANCE)
            yield Finding(kind, FigureMoved(after, change, (low, high), busy), size)


def _kind(change: Change, allowed: float, low: float, high: float) -> Kind | None:
    shift = change.shift
    # One stall of the machine can give a single trial any tail.
    if low > allowed and not (change.tail and len(shift.new) == 1):
        return "worse"
    if shift.size > allowed + 1e-9:
        if change.like_a_stall and shift.bounds(1 - CONFIDENCE)[0] <= 0:
            return "noisy"
        sampling = 2 * shift.least_spread * math.sqrt(1 / len(shift.base) + 1 / len(shift.new))
        return "noisy" if change.share is not None and shift.size < sampling else "unclear"
    return "tolerated" if low > 0 else "better" if high < 0 else None


def crowded(subject: Subject) -> list[AnalysedTrial]:
    """The trials in which the CPU was saturated, and not by the run itself."""
    cores = subject.run.machine.get("cores", "")

    def own_load(each: AnalysedTrial) -> float:
        whole_s = each.trial.duration_s * int(cores) if cores.isdecimal() else 0
        return sum(each.trial.cost.cpu_s.values()) / whole_s if whole_s else 0

    busy = (each for each in subject.repeats.ran if (each.trial.cost.machine_busy or 0) >= SATURATED)
    return [each for each in busy if own_load(each) < _OWN_LOAD]


def slower_machine(ours: Subject, theirs: Subject) -> bool:
    """Whether ours waited longer for a core. Where both are crowded, the generator's lateness tells."""

    def lateness(subject: Subject) -> float:
        return fmean(log_ms(each.summary.generator.lag_ms.p50 or 0) for each in subject.repeats.ran)

    return bool(crowded(ours)) and (not crowded(theirs) or lateness(ours) > lateness(theirs) + _LATER)
