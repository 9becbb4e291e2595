"""Operations that the crash matrix parks on purpose, to reach the points that only parking reaches.

Such an operation has two steps that change no data, and the second is always refused, as is any undo of the
first. Parked is its right end, so the audit holds it to that as it holds any other to being whole or absent.
"""

import numpy as np

from coordinators.points import Need
from harness.analysis.audit.arrays import COMMITTED, DO, UNKNOWN, VERBS, Bools, TrialArrays, positions, tally
from harness.runfolder.records import KindRecord

_NAMES = (Need.PARKING.kind, Need.PARKED_FOLLOW_UP.kind, Need.PARKED_CALL.kind)


def parked_as_arranged(arrays: TrialArrays) -> Bools:
    """Those that are parked, whose first step alone ran, and once, and whose client was told the truth."""
    kinds, witnesses = arrays.trial.kinds, arrays.history.witnesses
    meant = np.array([*map(_parks, kinds), False])[arrays.kind]
    if not meant.any():
        return np.zeros(arrays.size, bool)
    op = positions(witnesses["op_id"], arrays.ids)
    first = (witnesses["step"].to_numpy() == 0) & (positions(witnesses["verb"], VERBS) == DO)
    first &= witnesses["kind"].to_numpy() == arrays.kind[op]
    ran_once = (tally(arrays.size, op) == 1) & (tally(arrays.size, op[first]) == 1)
    commits = np.array([*(kind.steps[-1].after_commit for kind in kinds), False])[arrays.kind]
    true_answer = (arrays.outcome == UNKNOWN) | (commits & (arrays.outcome == COMMITTED))
    found: Bools = meant & arrays.among(list(arrays.trial.evidence.parked)) & ran_once & true_answer
    return found


def _parks(kind: KindRecord) -> bool:
    return kind.name in _NAMES and len(kind.steps) == 2 and not any(step.writes for step in kind.steps)
