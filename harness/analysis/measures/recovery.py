"""What each fault held up, and how long recovery took."""

import numpy as np

from harness.analysis.audit.arrays import Bools, Floats, TrialArrays
from harness.analysis.measures.branches import Spans
from harness.analysis.measures.figures import rounded
from harness.analysis.measures.times import TrialTimes
from harness.analysis.summary import Recovery, StuckDuringFault
from harness.runfolder.records import FaultRecord


def recoveries(arrays: TrialArrays, measures: TrialTimes) -> list[Recovery]:
    if not arrays.trial.faults:
        return []
    begun_s = arrays.first_event_s()
    return [_recovery(arrays, measures, begun_s, fault) for fault in arrays.trial.faults]


def _recovery(arrays: TrialArrays, measures: TrialTimes, begun_s: Floats, fault: FaultRecord) -> Recovery:
    def between(start_s: float | None, end_s: float | None) -> float | None:
        return None if start_s is None or end_s is None else rounded(end_s - start_s)

    def finished_s(chosen: Bools, not_before_s: float) -> float | None:
        if "settle" in measures.missing or measures.by_name["settle"].open[chosen & arrays.counted].any():
            return None
        return float(np.fmax.reduce(measures.finished_s[chosen & arrays.counted], initial=not_before_s))

    repaired_s = caught_up_s = None
    if fault.struck_s is not None and fault.lifted_s is not None and fault.ready_s is not None:
        # A request that was sent before the fault may have been saved without leaving an event.
        repaired_s = finished_s((begun_s < fault.lifted_s) | (arrays.sent_s <= fault.struck_s), fault.ready_s)
        caught_up_s = finished_s(arrays.scheduled_s < fault.ready_s, fault.ready_s)
    return Recovery(
        **fault.model_dump(),
        down_s=between(fault.struck_s, fault.lifted_s),
        restart_s=between(fault.lifted_s, fault.ready_s),
        repair_s=between(fault.ready_s, repaired_s),
        heal_s=between(fault.lifted_s, repaired_s),
        catch_up_s=between(fault.ready_s, caught_up_s),
        in_doubt=_stuck_during(arrays, measures.in_doubt, fault)
        if arrays.trial.prepares and "in_doubt" not in measures.missing
        else None,
        exposed=None if "exposed" in measures.missing else _stuck_during(arrays, measures.exposed, fault),
    )


def _stuck_during(arrays: TrialArrays, spans: Spans, fault: FaultRecord) -> StuckDuringFault | None:
    """The intervals after warm-up that overlap a fault, each at its whole length."""
    if fault.struck_s is None:
        return None
    over_s = fault.ready_s or fault.lifted_s or arrays.trial.end_s
    during = (
        (arrays.counted & arrays.in_window)[spans.op]
        & (spans.start_s <= over_s)
        & (spans.end_s >= fault.struck_s)
    )
    during &= spans.end_s > spans.start_s
    start, end = spans.start_s[during], spans.end_s[during]
    at_once = np.arange(1, len(start) + 1) - np.searchsorted(np.sort(end), np.sort(start), "right")
    return StuckDuringFault(
        most_at_once=int(at_once.max(initial=0)),
        longest_ms=rounded((end - start).max(initial=0) * 1000),
        open=bool((end >= arrays.trial.end_s).any()),
    )
