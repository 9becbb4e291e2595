"""A trial can hold two accounts of its effects, and two of its times. A view has one of each.

Effects are shown by witnesses, or by the steps' evidence. Times come from the processes' own events, or
from the wire. The user's own service has only the second of each.
"""

from dataclasses import replace

import numpy as np

from coordinators.model import Verb
from harness.analysis.audit.arrays import TrialArrays
from harness.runfolder.history import History
from harness.runfolder.records import EVIDENCE, WIRE, Trial


def has_evidence(trial: Trial) -> bool:
    return any(step.evidence for kind in trial.kinds for step in kind.steps)


def as_audited(history: History) -> TrialArrays:
    """The view from which its verdict and its figures come."""
    if history.trial.own:
        return by_evidence(history)
    if history.trial.wired:
        history = replace(history, events=history.events[history.events["process"] != WIRE])
    return TrialArrays(_without_evidence(history))


def by_evidence(history: History) -> TrialArrays:
    """Evidence takes the place of witnesses, but never of a provider's under the user's own service."""
    trial, rows = history.trial, history.witnesses
    is_evidence, is_confirm = rows["verb"].isin(EVIDENCE), rows["verb"] == Verb.CONFIRM.value
    dropped = np.zeros(len(rows), bool)
    for k, kind in enumerate(trial.kinds):
        for s, step in enumerate(kind.steps):
            of_step = (rows["kind"] == k) & (rows["step"] == s)
            if trial.own and step.store in trial.apis:
                dropped |= (of_step & is_evidence).to_numpy(bool)
            elif step.evidence:
                dropped |= (of_step & ~is_evidence & (~is_confirm | step.confirm_evidence)).to_numpy(bool)
    rows = rows[~dropped]
    rows = rows.assign(verb=rows["verb"].astype("str").replace(EVIDENCE))
    return TrialArrays(replace(history, witnesses=rows), by_evidence=True)


def from_the_wire(history: History) -> TrialArrays:
    """Of a built-in protocol. An API store's account of its calls stays, as it would for a service."""
    events = history.events
    kept = (events["process"] == WIRE) | events["process"].astype("str").str.startswith("api:")
    return TrialArrays(_without_evidence(replace(history, events=events[kept])))


def _without_evidence(history: History) -> History:
    if not has_evidence(history.trial):
        return history
    return replace(history, witnesses=history.witnesses[~history.witnesses["verb"].isin(EVIDENCE)])
