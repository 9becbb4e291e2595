"""Writes that a server acknowledged and then lost, and what became of their operations."""

import numpy as np

from coordinators.marks import Mark
from coordinators.runtime.spec import LOG
from harness.analysis.audit.arrays import COMMITTED, OTHER, Bools, Ints, TrialArrays, find, take
from harness.analysis.audit.audit import UNREAD, Audit
from harness.analysis.summary import Losses


def lost_writes(arrays: TrialArrays, findings: Audit) -> Ints:
    """The actions that have no witness, though their commit was answered or their branch was to commit."""
    places = arrays.events(Mark.COMMITTED, Mark.MIXED).place
    if arrays.trial.own:  # the wire cannot tell an undo from a step, but no undo ends in `committed`
        shown = arrays.events(Mark.SHOWN)
        answered = (shown["value"] == 0) & (take(arrays.outcome, shown["op_id"], -1) == COMMITTED)
        places = shown.place[answered & any(fault.fired and fault.standby for fault in arrays.trial.faults)]
    acknowledged = np.setdiff1d(np.append(arrays.events(Mark.APPLIED).action, _due_in(arrays, places)), [-1])
    acknowledged = acknowledged[findings.effect[arrays.op_of(acknowledged)] != UNREAD]
    lost: Ints = acknowledged[find(findings.changes.action, acknowledged) < 0]
    return lost


def _due_in(arrays: TrialArrays, places: Ints) -> Ints:
    op, store = np.divmod(np.setdiff1d(places, [-1]), max(len(arrays.stores), 1))
    kind = arrays.kind[op]
    here = arrays.own[kind] & (arrays.step_store[kind] == store[:, None])
    branch, step, verb = np.nonzero(here[:, :, None] & arrays.required[kind][:, :, :OTHER])
    return arrays.action(op[branch], step, verb)


def losses(arrays: TrialArrays, findings: Audit, lost: Ints) -> Losses | None:
    """None unless a standby took over, or the protocol found a mixed outcome. The wire cannot tell."""
    if arrays.trial.own:
        return None
    mixed = arrays.any_of(arrays.events(Mark.MIXED, Mark.DEFIED)["op_id"])
    if not mixed.any() and not any(fault.fired and fault.standby for fault in arrays.trial.faults):
        return None
    broken, touched = findings.violation >= 0, arrays.any_of(arrays.op_of(lost))
    noticed = mixed | (touched & arrays.among(list(arrays.trial.evidence.parked)))
    restored = arrays.any_of(arrays.events(Mark.RESTORED)["op_id"])
    return Losses(
        repaired=int(((touched | restored | _done_again(arrays)) & ~broken & ~noticed).sum()),
        noticed=int(noticed.sum()),
        silent=int(((touched | _in_a_forgetful_log(arrays)) & broken & ~noticed).sum()),
    )


def _in_a_forgetful_log(arrays: TrialArrays) -> Bools:
    """The operations that the log had answered for before an asynchronous standby took its place."""
    failovers = (fault for fault in arrays.trial.faults if fault.fired and fault.target == LOG)
    ends_s = [fault.ready_s or arrays.trial.end_s for fault in failovers if fault.standby not in ("", "sync")]
    logged = arrays.events(Mark.LOGGED)
    return arrays.any_of(logged["op_id"][logged["t_s"] < max(ends_s, default=-np.inf)])


def _done_again(arrays: TrialArrays) -> Bools:
    """A server takes the same commit or rollback twice only if it has lost the first."""
    applied = arrays.events(Mark.APPLIED)
    apis = [index for index, name in enumerate(arrays.stores) if name in arrays.trial.apis]
    actions, times = np.unique(applied.where(~np.isin(applied["store"], apis)).action, return_counts=True)
    ended = arrays.events(Mark.COMMITTED, Mark.ROLLED_BACK)
    keys = ended["attempt"].astype(np.int64) * len(arrays.stores) + ended["store"]
    _, first, ends = np.unique(keys, return_index=True, return_counts=True)
    return arrays.any_of(np.append(arrays.op_of(actions[times > 1]), ended["op_id"][first[ends > 1]]))
