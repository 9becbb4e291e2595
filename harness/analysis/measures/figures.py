"""The parts of a trial's summary that are plain arithmetic on its operations and events."""

import math
from typing import Any

import numpy as np

from coordinators.marks import Mark
from harness.analysis.audit.arrays import ABORTED, UNKNOWN, Bools, Floats, TrialArrays
from harness.analysis.measures.times import Times, TrialTimes
from harness.analysis.summary import (
    JUDGED,
    PERCENTILES,
    CostFigures,
    Distribution,
    GeneratorFigures,
    JudgedPercentile,
    Messaging,
    Timing,
)

HARNESS_PROCESSES = ("locust", "harness", "bystander")
LATE_MS = 50.0
SATURATED = 0.9
_SERVED = 0.9


def rounded(value: Any, digits: int = 3) -> float | None:
    return None if value is None or not np.isfinite(value) else round(float(value), digits)


def share(part: float, whole: float) -> float | None:
    return rounded(part / whole, 6) if whole else None


def distribution(samples: Floats) -> Distribution:
    """Percentiles by nearest rank, so that each is a time that some operation really took."""
    samples = samples[~np.isnan(samples)]
    percentiles = {
        name: rounded(np.quantile(samples, fraction, method="inverted_cdf")) if len(samples) else None
        for name, (fraction, _) in PERCENTILES.items()
    }
    return Distribution(
        count=len(samples),
        **percentiles,
        max=rounded(samples.max()) if len(samples) else None,
        too_few_for=[name for name, (_, least) in PERCENTILES.items() if len(samples) < least],
    )


def _source(arrays: TrialArrays, measures: TrialTimes, name: str) -> tuple[Times, Bools]:
    """A timing's measure, and the operations that it covers."""
    if name == "bystander":
        return measures.by_name["reply"], arrays.bystander & arrays.in_window
    return measures.by_name[name], arrays.counted & arrays.in_window


def timing(arrays: TrialArrays, measures: TrialTimes, name: str) -> Timing | None:
    if name in measures.missing or (name == "in_doubt" and not arrays.trial.prepares):
        return None
    measure, chosen = _source(arrays, measures, name)
    rows = np.flatnonzero(chosen & ~np.isnan(measure.ms))
    return Timing(
        **dict(distribution(measure.ms[rows])),
        bounded=int(measure.bounded[rows].sum()),
        open=int(measure.open[rows].sum()),
        worst_op=arrays.ids[rows[measure.ms[rows].argmax()]] if len(rows) else None,
    )


def judged_percentile(times_ms: Floats, fraction: float, limit_s: float | None) -> JudgedPercentile:
    """A failed operation's time is infinite. `ms` is None where the percentile falls on one."""
    times_ms = np.sort(times_ms[~np.isnan(times_ms)].round(3))
    rank = math.ceil(round(fraction * len(times_ms), 6))
    return JudgedPercentile(
        count=len(times_ms),
        failed=int(np.isinf(times_ms).sum()),
        over=None if limit_s is None else int((times_ms > round(limit_s * 1000, 9)).sum()),
        ms=rounded(times_ms[rank - 1]) if rank else None,
    )


def judged(arrays: TrialArrays, measures: TrialTimes) -> dict[str, JudgedPercentile]:
    """The percentiles as they are judged: an operation that failed is slower than any other."""
    failed = (arrays.outcome == UNKNOWN) | (arrays.outcome == ABORTED) | np.isnan(arrays.answered_s)

    found = {}
    for objective, (name, percentile) in JUDGED.items():
        measure, chosen = _source(arrays, measures, name)
        if name in measures.missing:
            chosen = np.zeros_like(chosen)
        times_ms = np.where(failed | measure.open, np.inf, measure.ms)[chosen]
        found[objective] = judged_percentile(
            times_ms, PERCENTILES[percentile][0], arrays.trial.slo.get(objective)
        )
    return found


def messaging(arrays: TrialArrays) -> Messaging:
    published, backlog = arrays.events(Mark.PUBLISHED), arrays.events(Mark.BACKLOG)
    lag_ms = published["value"][arrays.within_window(published["t_s"])].astype(float)
    return Messaging(
        published=len(published),
        relay_lag_ms=distribution(lag_ms) if len(published) else None,
        max_backlog=int(backlog["value"].max()) if len(backlog) else None,
        resends=len(arrays.events(Mark.RESENT)),
        duplicates_absorbed=len(arrays.events(Mark.DUPLICATE)),
        expired=len(arrays.events(Mark.EXPIRED)),
    )


def cost(arrays: TrialArrays) -> CostFigures:
    """Per operation that was answered inside the window, over which the costs were counted."""
    spent = arrays.trial.cost
    answered = int(
        (arrays.counted & (arrays.outcome != UNKNOWN) & arrays.within_window(arrays.answered_s)).sum()
    )
    # Under overload much of the work is for operations that got no answer, and would be charged to the rest.
    served = answered if answered >= _SERVED * (arrays.counted & arrays.in_window).sum() else 0
    total_s = sum(spent.cpu_s.values())
    ours_s = sum(spent.cpu_s.get(name, 0.0) for name in HARNESS_PROCESSES)
    # A total that left out a restarted coordinator, or a remote server, would flatter the protocol.
    whole = bool(spent.cpu_s) and set(spent.processes) <= set(spent.cpu_s)
    return CostFigures(
        operations=answered,
        cpu_ms_per_op={name: share(cpu_s * 1000, served) for name, cpu_s in sorted(spent.cpu_s.items())},
        total_cpu_ms_per_op=share(total_s * 1000, served) if whole else None,
        protocol_cpu_ms_per_op=share((total_s - ours_s) * 1000, served) if whole else None,
        harness_cpu_share=share(ours_s, total_s) if whole else None,
        counts_per_op={name: share(count, served) for name, count in sorted(spent.counts.items())},
        peak_rss_mb={name: rounded(mb, 1) for name, mb in spent.peak_rss_mb.items()},
        machine_busy=rounded(spent.machine_busy),
        processes=spent.processes,
        tables=spent.tables,
    )


def generator(arrays: TrialArrays) -> GeneratorFigures:
    lag_ms = distribution((arrays.sent_s - arrays.scheduled_s)[arrays.counted & arrays.in_window] * 1000)
    unsent = ~arrays.stranger & np.isnan(arrays.sent_s)
    unrecorded = ~arrays.stranger & ~unsent & np.isnan(arrays.answered_s)
    return GeneratorFigures(
        lag_ms=lag_ms,
        never_sent=int(unsent.sum()),
        never_recorded=int(unrecorded.sum()),
        on_time=(lag_ms.p99 or 0) <= LATE_MS and not unsent.any() and not unrecorded.any(),
    )


def warnings(arrays: TrialArrays, load: GeneratorFigures) -> list[str]:
    found = list(arrays.trial.warnings)
    if (load.lag_ms.p99 or 0) > LATE_MS:
        found.append(f"The load generator ran late (p99 {load.lag_ms.p99:.0f} ms); reply times include that.")
    if load.never_sent:
        found.append(f"There is no record that {load.never_sent:,} of the operations were sent.")
    if load.never_recorded:
        found.append(f"No answer was recorded for {load.never_recorded:,} of the operations sent.")
    if (busy := arrays.trial.cost.machine_busy or 0) >= SATURATED:
        found.append(f"The CPU was saturated ({busy:.0%} busy), so timings also measure this machine.")
    if not arrays.trial.settled:
        found.append("The settle deadline passed before all work had finished.")
    return found
