"""The audit: what the stores hold, against what clients were told. It reads no coordinator's events."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.arranged import parked_as_arranged
from harness.analysis.arrays import (
    ABORTED,
    COMMITTED,
    CONFIRM,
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


def audit(coded: Coded) -> Audit:
    evidence = coded.trial.evidence
    changes = _changes(coded)
    effect = _effect(coded, changes)
    repeated = tally(coded.size, changes.op[(changes.rows > 1) & (changes.verb != OTHER)]) > 0
    arranged = parked_as_arranged(coded)  # it changed no data, and parked is its right end
    effect = np.where(arranged, np.where(coded.outcome == COMMITTED, WHOLE, NO_EFFECT), effect)
    parked = coded.among(list(evidence.parked)) & ~arranged
    stuck = coded.among([*evidence.unfinished, *(b.op_id for b in evidence.prepared if b.op_id)])
    refused = (coded.outcome == REJECTED) | (coded.outcome == ABORTED)
    if evidence.unread:
        # No protocol can finish its work without a server, and what an unread store holds is not known.
        unread = [any(step.store in evidence.unread for step in kind.steps) for kind in coded.trial.kinds]
        effect[stuck | (effect == PARTIAL) | np.array([*unread, False])[coded.kind]] = UNREAD
        stuck[:] = False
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
    if not evidence.unread:
        counts["stuck"] += len({branch.attempt for branch in evidence.prepared if not branch.op_id})
    counts["invariant"] = sum(invariant.holds is False for invariant in evidence.invariants)
    applied = (effect == WHOLE) & ~repeated
    return Audit(changes, effect, violation, applied, parked | stuck | (effect >= PARTIAL), counts)


def any_partial(coded: Coded) -> bool:
    return bool((_effect(coded, _changes(coded)) == PARTIAL).any())


def _changes(coded: Coded) -> Changes:
    witnesses = coded.history.witnesses
    op = positions(witnesses["op_id"], coded.ids)
    step, verb = witnesses["step"].to_numpy(np.int16), positions(witnesses["verb"], VERBS)
    # A witness that no step of the operation could have written still counts, as an action out of place.
    foreign = (step < 0) | (step >= coded.width) | (verb < 0)
    foreign |= witnesses["kind"].to_numpy(np.int16) != coded.kind[op]
    home = coded.step_store[coded.kind[op], np.where(foreign, -1, step)]
    foreign |= positions(witnesses["store"], coded.stores) != home
    action, first, rows = np.unique(
        coded.action(op, np.where(foreign, coded.width - 1, step), np.where(foreign, OTHER, verb)),
        return_index=True,
        return_counts=True,
    )
    slot, verbs = np.divmod(action, OTHER + 1)
    ops, steps = np.divmod(slot, coded.width)
    return Changes(
        action,
        rows.astype(np.int32),
        first.astype(np.int32),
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
    cancelled &= coded.undoable[changes.kind, changes.step]
    absent = tally(coded.size, changes.op[~cancelled]) == 0
    return np.select([_out_of_order(coded, changes), absent, whole], [PARTIAL, NO_EFFECT, WHOLE], PARTIAL)


def _out_of_order(coded: Coded, changes: Changes) -> Bools:
    """In each store: steps, then confirms, then after_commit steps in any order; undos last, backwards.

    An action draws its witness's id after the one before it has drawn its own, from a counter that only
    rises. Ids of different operations, or of different stores, say nothing and are never compared.
    """
    width, step = coded.width, changes.step.astype(np.int32)
    turn = np.select(
        [changes.verb == UNDO, ~coded.own[changes.kind, step], changes.verb == CONFIRM],
        [4 * width - step, 2 * width, width + step],
        step,
    )
    place = coded.place(changes.op, coded.step_store[changes.kind, step])
    order = np.lexsort((changes.first, place))
    place, turn = place[order], turn[order]
    late = (place[1:] == place[:-1]) & (place[1:] >= 0) & (turn[1:] < turn[:-1])
    return tally(coded.size, changes.op[order[1:][late]]) > 0
