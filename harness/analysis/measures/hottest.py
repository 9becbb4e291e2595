"""The key that is locked for longest in all, and the rate at which it would never be free."""

import numpy as np
import pandas as pd

from harness.analysis.audit.arrays import COMMITTED, REJECTED, Floats, TrialArrays, tally
from harness.analysis.measures.keys import Keys
from harness.analysis.measures.ordered import Ordered
from harness.analysis.measures.waits import Holders, Waits
from harness.analysis.summary import HottestKey


def hottest_key(arrays: TrialArrays, keys: Keys, holders: Holders, waits: Waits) -> HottestKey | None:
    """The hottest key, by the operations that were scheduled.

    Its ceiling is by those that were served. Under overload the ones on the key fail and the rest get
    through, so goodput would pass a ceiling of the scheduled ones.
    """
    if not (keys.text >= 0).any():
        return None
    step_s = _step_lock_s(arrays, holders, waits)
    op, step = np.nonzero((keys.text >= 0) & (step_s > 0)[arrays.kind])
    if not len(op):
        return None
    kind = arrays.kind[op]
    lock = keys.lock(op, step, arrays.step_store[kind, step])
    total_s = np.bincount(lock, step_s[kind, step])
    hottest = int(total_s.argmax())
    operations, scheduled = len(np.unique(op[lock == hottest])), int((~arrays.stranger).sum())
    served = np.isin(arrays.outcome, (COMMITTED, REJECTED)) & arrays.within_window(arrays.answered_s)
    busy_s = min(step_s[kind, step][(lock == hottest) & served[op]].sum(), arrays.trial.duration_s)
    if not busy_s:
        return None
    text, store = divmod(hottest, keys.stores)
    return HottestKey(
        key=keys.texts[text],
        store=arrays.stores[store],
        operations=operations,
        share=round(operations / scheduled, 6),
        locked_ms=round(1000 * total_s[hottest] / operations, 3),
        ceiling_per_s=round((served & arrays.counted).sum() / busy_s, 3),
    )


def _step_lock_s(arrays: TrialArrays, holders: Holders, waits: Waits) -> Floats:
    """By [kind, step]: how long a served operation keeps that step's key, with its undo or confirm."""
    holds = holders.holds
    served = np.isin(arrays.outcome, (COMMITTED, REJECTED))
    waiting = Ordered(waits.op, waits.sent_s)
    waited_s = np.append(0, np.cumsum(waits.waited_s[waiting.order]))
    meanwhile_s = (
        waited_s[waiting.rank(holds.op, holds.end_s)] - waited_s[waiting.rank(holds.op, holds.start_s)]
    )
    frame = pd.DataFrame(
        {
            "op": holds.op,
            "kind": arrays.kind[holds.op],
            "step": holds.step,
            "verb": holds.verb,
            "outcome": arrays.outcome[holds.op],
            "lock": holders.lock,
            "start_s": holds.start_s,
            "end_s": holds.end_s,
            "own_s": (holds.end_s - holds.start_s - meanwhile_s).clip(0),
        }
    )[served[holds.op] & (holders.lock >= 0)]
    # A transaction's first write to a key covers its later ones, and only an action's last try counts.
    frame = frame.sort_values("start_s").drop_duplicates(["op", "lock", "end_s"])
    frame = frame.drop_duplicates(["op", "step", "verb"], keep="last")
    # Medians, so that a fault or a pause does not pass for the cost of the lock.
    alike = frame.groupby(["kind", "step", "verb", "outcome"])["own_s"].agg(["median", "size"]).reset_index()
    step_s = np.zeros(arrays.own.shape)
    np.add.at(step_s, (alike["kind"], alike["step"]), (alike["median"] * alike["size"]).to_numpy())
    step_s /= tally(len(step_s), arrays.kind[served]).clip(1)[:, None]
    return step_s
