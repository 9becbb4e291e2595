"""Whether a queue was still growing when a trial's load ended."""

import math

import numpy as np

from harness.analysis.audit.arrays import Floats, TrialArrays


def growth_of(arrays: TrialArrays) -> float | None:
    """Only a steady stream of arrivals, with nothing broken, can show whether a system keeps up."""
    trial = arrays.trial
    if trial.rate_per_s is None or trial.faults or "load.change" in trial.scenario:
        return None
    return queue_growth(arrays.scheduled_s[arrays.counted], arrays.answered_s[arrays.counted], trial.warmup_s)


def queue_growth(scheduled_s: Floats, answered_s: Floats, warmup_s: float) -> float | None:
    """The share of arrivals by which the backlog grew: about 0.05 if the load is 5% too much.

    A queue that keeps up has long moments too, but it drains between them. So this compares the backlog
    at its lowest, in the first fifth of the arrivals and in the last, and overlooks what chance would give.
    """
    due_s = np.sort(scheduled_s)
    backlog = (np.arange(len(due_s)) - np.searchsorted(np.sort(answered_s), due_s))[due_s >= warmup_s]
    fifth = len(backlog) // 5
    if not fifth:
        return None
    first, last = int(backlog[:fifth].min()), int(backlog[-fifth:].min())
    return round(max(last - first - math.sqrt(max(first, 1)), 0) / (len(backlog) - fifth), 4)
