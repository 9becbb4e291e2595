"""What each API store was asked, and what took effect there."""

from collections import Counter

import numpy as np

from coordinators.marks import Mark
from harness.analysis.audit.arrays import DO, OTHER, UNDO, UNKNOWN, Bools, TrialArrays, find, take, tally
from harness.analysis.audit.audit import WHOLE, Audit
from harness.analysis.summary import ApiFigures


def api_figures(arrays: TrialArrays, findings: Audit) -> dict[str, ApiFigures]:
    """A store that no step uses is left out."""
    return {name: _figures(arrays, findings, name) for name in arrays.trial.apis if name in arrays.stores}


def _figures(arrays: TrialArrays, findings: Audit, name: str) -> ApiFigures:
    store, changes, unread = arrays.stores.index(name), findings.changes, arrays.trial.evidence.unread
    calls, lost = (arrays.events(mark) for mark in (Mark.CALLED, Mark.WITHHELD))
    calls = calls.where(calls["store"] == store)
    erred, mismatched = (arrays.events(mark) for mark in (Mark.ERRED, Mark.MISMATCHED))
    erred = erred.where(erred["store"] == store)
    causes = dict(zip(erred.action.tolist(), arrays.history.events["detail"].iloc[erred.rows], strict=True))
    answered = set(arrays.events(Mark.APPLIED, Mark.REFUSED).action.tolist())
    place = changes.kind, changes.step
    here = (arrays.step_store[place] == store) & arrays.writes[place] & (changes.verb != OTHER)
    undos = take(changes.rows, find(changes.action, changes.action + UNDO - DO), 0)
    stands = tally(arrays.size, changes.op[here & (changes.verb == DO) & (changes.rows > undos)]) > 0
    elsewhere = arrays.required[..., DO] & arrays.writes & (arrays.step_store != store)
    standing = elsewhere[place] & (changes.verb == DO) & (changes.rows > undos)
    rest_stands = tally(arrays.size, changes.op[standing]) == elsewhere.sum(axis=1)[arrays.kind]

    def count(operations: Bools) -> int | None:
        return None if name in unread else int(operations.sum())

    steps = (step.name for kind in arrays.trial.kinds for step in kind.steps if step.store == name)
    return ApiFigures(
        steps=list(dict.fromkeys(steps)),
        idempotent=arrays.trial.apis[name].idempotent,
        calls=len(calls),
        lost_replies=int((lost["store"] == store).sum()),
        repeats=len(calls) - len(np.unique(calls.action)),
        errors=Counter(f"{status:.0f}" for status in np.sort(erred["value"])),
        mismatched=int((mismatched["store"] == store).sum()),
        failing=Counter(str(cause) for action, cause in causes.items() if action not in answered),
        applied=count(stands),
        applied_unknown=count(stands & (arrays.outcome == UNKNOWN)),
        applied_partial=None if unread else count(stands & (findings.effect != WHOLE) & ~rest_stands),
        applied_twice=count(tally(arrays.size, changes.op[here & (changes.rows > 1)]) > 0),
    )
