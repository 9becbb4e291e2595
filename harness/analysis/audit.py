"""The audit: what the stores hold, against what clients were told. It reads no coordinator's events."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.coded import (
    ABORTED,
    COMMITTED,
    DO,
    OTHER,
    REJECTED,
    UNDO,
    VERBS,
    Bools,
    Coded,
    Ints,
    find,
    positions,
    tally,
)

VIOLATIONS = ["partial", "duplicate", "lost", "phantom", "stuck", "parked", "invariant"]
EFFECTS = ["whole", "none", "partial"]
WHOLE, NO_EFFECT, PARTIAL = range(3)


@dataclass(frozen=True)
class Changes:
    """The actions that have a witness, sorted by `action`."""

    action: Ints
    rows: Ints
    op: Ints
    kind: Ints
    step: Ints
    verb: Ints


@dataclass(frozen=True)
class Audit:
    changes: Changes
    effect: Ints  # by operation, an index into EFFECTS
    violation: Ints  # by operation, an index into VIOLATIONS, or -1
    applied: Bools
    unfinished: Bools  # partial, stuck or parked: its intervals never close
    counts: dict[str, int]


def audit(coded: Coded) -> Audit:
    evidence = coded.trial.evidence
    changes = _changes(coded)
    effect = _effect(coded, changes)
    repeated = tally(coded.size, changes.op[changes.rows > 1]) > 0
    parked = coded.among(list(evidence.parked))
    stuck = coded.among([*evidence.unfinished, *(b.op_id for b in evidence.prepared if b.op_id)])
    refused = (coded.outcome == REJECTED) | (coded.outcome == ABORTED)
    by_precedence = [
        ("parked", parked),
        ("stuck", stuck),
        ("phantom", coded.stranger),
        ("duplicate", repeated),
        ("partial", effect == PARTIAL),
        ("lost", (coded.outcome == COMMITTED) & (effect == NO_EFFECT)),
        ("phantom", refused & (effect == WHOLE)),
    ]
    violation = np.select(
        [found for _, found in by_precedence], [VIOLATIONS.index(name) for name, _ in by_precedence], -1
    )
    counts = dict(zip(VIOLATIONS, tally(len(VIOLATIONS), violation).tolist(), strict=True))
    counts["stuck"] += len({branch.attempt for branch in evidence.prepared if not branch.op_id})
    counts["invariant"] = sum(invariant.holds is False for invariant in evidence.invariants)
    applied = (effect == WHOLE) & ~repeated
    return Audit(changes, effect, violation, applied, parked | stuck | (effect == PARTIAL), counts)


def _changes(coded: Coded) -> Changes:
    witnesses = coded.history.witnesses
    op = positions(witnesses["op_id"], coded.ids)
    step, verb = witnesses["step"].to_numpy(np.int16), positions(witnesses["verb"], VERBS)
    # A witness that no step of the operation could have written still counts, as an action out of place.
    foreign = (step < 0) | (step >= coded.width) | (verb < 0)
    foreign |= witnesses["kind"].to_numpy(np.int16) != coded.kind[op]
    action, rows = np.unique(
        coded.action(op, np.where(foreign, coded.width - 1, step), np.where(foreign, OTHER, verb)),
        return_counts=True,
    )
    slot, verbs = np.divmod(action, OTHER + 1)
    ops, steps = np.divmod(slot, coded.width)
    return Changes(
        action,
        rows.astype(np.int32),
        ops.astype(np.int32),
        coded.kind[ops],
        steps.astype(np.int16),
        verbs.astype(np.int8),
    )


def _effect(coded: Coded, changes: Changes) -> Ints:
    required = coded.required[changes.kind, changes.step, changes.verb]
    all_there = tally(coded.size, changes.op[required]) == coded.required.sum(axis=(1, 2))[coded.kind]
    whole = all_there & (tally(coded.size, changes.op[~required]) == 0)

    opposite = changes.action + np.where(changes.verb == DO, UNDO - DO, DO - UNDO)
    cancelled = (changes.verb <= UNDO) & (find(changes.action, opposite) >= 0)
    cancelled &= coded.own[changes.kind, changes.step]
    absent = tally(coded.size, changes.op[~cancelled]) == 0
    return np.select([absent, whole], [NO_EFFECT, WHOLE], PARTIAL)
