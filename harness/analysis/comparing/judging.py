"""What one protocol's figures at one setting say of the change between two runs."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.analysis.comparing.figures import Figure
from harness.analysis.comparing.finding import Finding, Kind
from harness.analysis.comparing.matching import Subject
from harness.analysis.judging.entry import Entry
from harness.analysis.measures.figures import SATURATED
from harness.analysis.statistics.fixed import CONFIDENCE, log_ms
from harness.analysis.statistics.sequential import LEAST_TO_MISS, part_of_risk

QUIET_MACHINE = "Run {} again on a quiet machine: other programs took its CPU."
_ENOUGH_REPEATS = 5
_USUAL_TOLERANCE = 0.2  # a common measure for figures of different kinds
_OWN_LOAD = 0.75  # of the machine's cores; a run that uses this much has saturated them by itself
_LATER = math.log(1.25)


def judge(
    before: Subject, after: Subject, figures: Sequence[Figure], tolerance: float, risk: float
) -> Iterator[Finding]:
    """`risk` is each figure's part of the chance of a false alarm."""
    adaptive = [len(subject.group.ran) for subject in (before, after) if subject.group.adaptive]
    risk *= min((part_of_risk(max(repeats, LEAST_TO_MISS)) for repeats in adaptive), default=1)
    disturbed, lucky = slower_machine(after, before), slower_machine(before, after)
    # Operations that fail or are refused at once are quick and cheap.
    failing = any(f.outcome and f.shift.size > f.allowed(min(tolerance, _USUAL_TOLERANCE)) for f in figures)
    for figure in figures:
        low, high = figure.shift.bounds(risk)
        kind = _kind(figure, figure.allowed(tolerance), low, high)
        if kind == "better" and ((failing and not figure.outcome) or (disturbed if figure.count else lucky)):
            continue
        remedy = f"Run both again with --set repeat={max(_ENOUGH_REPEATS, 2 * figure.shift.repeats)}."
        # On a slow machine work queues up and is done in batches, which lowers the counts.
        if lucky if figure.count else disturbed:
            remedy = QUIET_MACHINE.format("BASE" if figure.count else "NEW")
            kind = "unclear" if kind == "worse" else None if kind == "tolerated" else kind
        if kind:
            text = (
                f"{after.name}: {figure.label} {figure.before} → {figure.after}, {figure.change(low, high)}"
            )
            size = abs(figure.shift.size) / figure.allowed(_USUAL_TOLERANCE)
            yield Finding(kind, text, size, remedy if kind == "unclear" else "")


def _kind(figure: Figure, allowed: float, low: float, high: float) -> Kind | None:
    shift = figure.shift
    # One stall of the machine can give a single trial any tail.
    if low > allowed and not (figure.tail and len(shift.new) == 1):
        return "worse"
    if shift.size > allowed + 1e-9:
        if figure.like_a_stall and shift.bounds(1 - CONFIDENCE)[0] <= 0:
            return "noisy"
        sampling = 2 * shift.least_spread * math.sqrt(1 / len(shift.base) + 1 / len(shift.new))
        return "noisy" if figure.share is not None and shift.size < sampling else "unclear"
    return "tolerated" if low > 0 else "better" if high < 0 else None


def crowded(subject: Subject) -> list[Entry]:
    """The trials in which the CPU was saturated, and not by the run itself."""
    cores = subject.run.machine.get("cores", "")

    def own_load(entry: Entry) -> float:
        whole_s = entry.trial.duration_s * int(cores) if cores.isdecimal() else 0
        return sum(entry.trial.cost.cpu_s.values()) / whole_s if whole_s else 0

    busy = (entry for entry in subject.group.ran if (entry.trial.cost.machine_busy or 0) >= SATURATED)
    return [entry for entry in busy if own_load(entry) < _OWN_LOAD]


def slower_machine(ours: Subject, theirs: Subject) -> bool:
    """Once both are crowded, the load generator's lateness shows which had to wait longer for a core."""

    def lateness(subject: Subject) -> float:
        return fmean(log_ms(entry.summary.generator.lag_ms.p50 or 0) for entry in subject.group.ran)

    return bool(crowded(ours)) and (not crowded(theirs) or lateness(ours) > lateness(theirs) + _LATER)
