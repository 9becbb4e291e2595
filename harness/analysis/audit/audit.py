"""The audit: what the stores hold, against what clients were told. It reads no coordinator's events."""

from dataclasses import dataclass, replace

import numpy as np

from harness.analysis.audit.arranged import parked_as_arranged
from harness.analysis.audit.arrays import (
    ABORTED,
    COMMITTED,
    CONFIRM,
    DO,
    OTHER,
    REJECTED,
    UNDO,
    VERBS,
    Bools,
    Ints,
    TrialArrays,
    find,
    positions,
    take,
    tally,
)

VIOLATIONS = ["partial", "duplicate", "lost", "phantom", "stuck", "parked", "invariant"]
EFFECTS = ["whole", "none", "partial", "unread"]
WHOLE, NO_EFFECT, PARTIAL, UNREAD = range(4)


@dataclass(frozen=True)
class Changes:
    """The actions that have a witness, sorted by `action`."""

    action: Ints
    rows: Ints
    first: Ints  # the place of its first witness among the saved ones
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
    unfinished: Bools  # partial, unread, stuck or parked: its intervals never close
    counts: dict[str, int]


def audit(arrays: TrialArrays) -> Audit:
    evidence = arrays.trial.evidence
    changes = _changes(arrays)
    effect = _effect(arrays, changes)
    repeated = tally(arrays.size, changes.op[(changes.rows > 1) & (changes.verb != OTHER)]) > 0
    arranged = parked_as_arranged(arrays)  # it changed no data, and parked is its right end
    effect = np.where(arranged, np.where(arrays.outcome == COMMITTED, WHOLE, NO_EFFECT), effect)
    parked = arrays.among(list(evidence.parked)) & ~arranged
    stuck = arrays.among(evidence.stuck)
    refused = (arrays.outcome == REJECTED) | (arrays.outcome == ABORTED)
    if evidence.unread:
        # No protocol can finish its work without a server, and what an unread store holds is not known.
        unread = [any(step.store in evidence.unread for step in kind.steps) for kind in arrays.trial.kinds]
        effect[stuck | (effect == PARTIAL) | np.array([*unread, False])[arrays.kind]] = UNREAD
        stuck[:] = False
    by_precedence = [
        ("parked", parked),
        ("stuck", stuck),
        ("phantom", arrays.stranger),
        ("duplicate", repeated),
        ("partial", effect == PARTIAL),
        ("lost", (arrays.outcome == COMMITTED) & (effect == NO_EFFECT)),
        ("phantom", refused & (effect == WHOLE)),
    ]
    violation = np.select(
        [found for _, found in by_precedence], [VIOLATIONS.index(name) for name, _ in by_precedence], -1
    )
    counts = dict(zip(VIOLATIONS, tally(len(VIOLATIONS), violation).tolist(), strict=True))
    if not evidence.unread:
        counts["stuck"] += len({branch.attempt for branch in evidence.prepared if not branch.op_id})
        counts["stuck"] += sum(not each.op_id for each in evidence.left_open)
    counts["invariant"] = sum(invariant.holds is False for invariant in evidence.invariants)
    applied = (effect == WHOLE) & ~repeated
    unfinished = parked | stuck | ((effect >= PARTIAL) & ~_unseen(arrays))
    return Audit(changes, effect, violation, applied, unfinished, counts)


def with_second_audit(arrays: TrialArrays, first: Audit, other: TrialArrays) -> tuple[Audit, int]:
    """`first`, with what only another view of the trial finds, and how many operations that is."""
    second, at = audit(other), positions(other.ids, arrays.ids)
    only = (second.violation >= 0) & (take(first.violation, at, -1) < 0)
    more = tally(len(VIOLATIONS), second.violation[only])
    effect, violation, known = first.effect.copy(), first.violation.copy(), only & (at >= 0)
    effect[at[known]], violation[at[known]] = second.effect[known], second.violation[known]
    counts = {name: first.counts[name] + int(count) for name, count in zip(VIOLATIONS, more, strict=True)}
    applied = first.applied & (violation == first.violation)
    return replace(first, effect=effect, violation=violation, applied=applied, counts=counts), int(only.sum())


def any_partial(arrays: TrialArrays) -> bool:
    return bool((_effect(arrays, _changes(arrays)) == PARTIAL).any())


def _changes(arrays: TrialArrays) -> Changes:
    witnesses = arrays.history.witnesses
    op = positions(witnesses["op_id"], arrays.ids)
    step, verb = witnesses["step"].to_numpy(np.int16), positions(witnesses["verb"], VERBS)
    # A witness that no step of the operation could have written still counts, as an action out of place.
    foreign = (step < 0) | (step >= arrays.width) | (verb < 0)
    foreign |= witnesses["kind"].to_numpy(np.int16) != arrays.kind[op]
    home = arrays.step_store[arrays.kind[op], np.where(foreign, -1, step)]
    foreign |= positions(witnesses["store"], arrays.stores) != home
    action, first, rows = np.unique(
        arrays.action(op, np.where(foreign, arrays.width - 1, step), np.where(foreign, OTHER, verb)),
        return_index=True,
        return_counts=True,
    )
    slot, verbs = np.divmod(action, OTHER + 1)
    ops, steps = np.divmod(slot, arrays.width)
    return Changes(
        action,
        rows.astype(np.int32),
        first.astype(np.int32),
        ops.astype(np.int32),
        arrays.kind[ops],
        steps.astype(np.int16),
        verbs.astype(np.int8),
    )


def _effect(arrays: TrialArrays, changes: Changes) -> Ints:
    required = arrays.required[changes.kind, changes.step, changes.verb]
    all_there = tally(arrays.size, changes.op[required]) == arrays.required.sum(axis=(1, 2))[arrays.kind]
    whole = all_there & (tally(arrays.size, changes.op[~required]) == 0)

    opposite = changes.action + np.where(changes.verb == DO, UNDO - DO, DO - UNDO)
    cancelled = (changes.verb <= UNDO) & (find(changes.action, opposite) >= 0)
    cancelled &= arrays.undoable[changes.kind, changes.step]
    absent = tally(arrays.size, changes.op[~cancelled]) == 0
    # Evidence says what is in effect, and not in what order it came to be.
    disordered = np.zeros(arrays.size, bool) if arrays.by_evidence else _out_of_order(arrays, changes)
    return np.select(
        [_unseen(arrays), disordered, absent, whole], [UNREAD, PARTIAL, NO_EFFECT, WHOLE], PARTIAL
    )


def _unseen(arrays: TrialArrays) -> Bools:
    """No step of their transaction has a witness or evidence."""
    unseen: Bools = (arrays.required.sum(axis=(1, 2))[arrays.kind] == 0) & ~arrays.stranger
    return unseen


def _out_of_order(arrays: TrialArrays, changes: Changes) -> Bools:
    """In each store: steps, then confirms, then after_commit steps in any order; undos last, backwards.

    An action draws its witness's id after the one before it has drawn its own, from a counter that only
    rises. Ids of different operations, or of different stores, say nothing and are never compared.
    """
    width, step = arrays.width, changes.step.astype(np.int32)
    turn = np.select(
        [changes.verb == UNDO, ~arrays.own[changes.kind, step], changes.verb == CONFIRM],
        [4 * width - step, 2 * width, width + step],
        step,
    )
    place = arrays.place(changes.op, arrays.step_store[changes.kind, step])
    order = np.lexsort((changes.first, place))
    place, turn = place[order], turn[order]
    late = (place[1:] == place[:-1]) & (place[1:] >= 0) & (turn[1:] < turn[:-1])
    return tally(arrays.size, changes.op[order[1:][late]]) > 0
