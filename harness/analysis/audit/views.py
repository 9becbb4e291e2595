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
    rows = history.witnesses
    replaced = np.zeros(len(rows), bool)
    for k, kind in enumerate(history.trial.kinds):
        steps = [s for s, step in enumerate(kind.steps) if step.evidence]
        replaced |= ((rows["kind"] == k) & rows["step"].isin(steps)).to_numpy(bool)
    rows = rows[(rows["verb"] == EVIDENCE) | ~replaced]
    rows = rows.assign(verb=rows["verb"].astype("str").replace(EVIDENCE, Verb.DO.value))
    return TrialArrays(replace(history, witnesses=rows), by_evidence=True)


def from_the_wire(history: History) -> TrialArrays:
    """Of a built-in protocol. An API store's account of its calls stays, as it would for a service."""
    events = history.events
    kept = (events["process"] == WIRE) | events["process"].astype("str").str.startswith("api:")
    return TrialArrays(_without_evidence(replace(history, events=events[kept])))


def _without_evidence(history: History) -> History:
    if not has_evidence(history.trial):
        return history
    return replace(history, witnesses=history.witnesses[history.witnesses["verb"] != EVIDENCE])
