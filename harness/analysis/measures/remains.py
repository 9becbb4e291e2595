"""What broken operations left in the stores, and which operations may have broken an invariant."""

import numpy as np
import pandas as pd

from harness.analysis.audit.arrays import CONFIRM, DO, OTHER, OUTCOMES, UNDO, Bools, Ints, TrialArrays
from harness.analysis.audit.audit import VIOLATIONS, Audit
from harness.analysis.measures.keys import step_keys
from harness.analysis.summary import Remains, StepState, Suspects

EXAMPLES = 5
_STATES: tuple[StepState, ...] = ("stands", "missing", "undone", "unconfirmed", "repeated", "undone-alone")
_UNSEEN = -1


def remains(arrays: TrialArrays, findings: Audit) -> list[Remains]:
    """Returns the operations with a violation, grouped by what they left. The largest group is first."""
    ops = np.flatnonzero(findings.violation >= 0)
    if not len(ops):
        return []
    traits = np.column_stack(
        [findings.violation[ops], arrays.kind[ops], arrays.outcome[ops], _states(arrays, findings, ops)]
    )
    patterns, first, counts = np.unique(traits, axis=0, return_index=True, return_counts=True)
    found = []
    for (violation, kind, outcome, *states), index, count in zip(patterns, first, counts, strict=True):
        record = arrays.trial.kinds[kind] if kind >= 0 else None
        steps = zip(record.steps if record else [], states, strict=False)
        found.append(
            Remains(
                violation=VIOLATIONS[violation],
                transaction=record.name if record else None,
                outcome=OUTCOMES[outcome] if record else None,
                steps={step.name: _STATES[state] for step, state in steps if state != _UNSEEN},
                count=int(count),
                example=arrays.ids[ops[index]],
            )
        )
    return sorted(found, key=lambda group: -group.count)


def _states(arrays: TrialArrays, findings: Audit, ops: Ints) -> Ints:
    """Returns an index into _STATES by [operation, step], or _UNSEEN where the audit cannot see the step."""
    changes, kind = findings.changes, arrays.kind[ops]
    chosen = np.isin(changes.op, ops)
    rows = np.zeros((len(ops), arrays.width, OTHER + 1), np.int32)
    place = np.searchsorted(ops, changes.op[chosen]), changes.step[chosen], changes.verb[chosen]
    rows[place] = changes.rows[chosen]
    done, undone, required = rows[..., DO], rows[..., UNDO], arrays.required[kind]
    unread = np.array([store in arrays.trial.evidence.unread for store in arrays.stores] + [False])
    by_precedence = [
        (_UNSEEN, ~(required[..., DO] & arrays.writes[kind]) | unread[arrays.step_store[kind]]),
        (_STATES.index("repeated"), rows[..., :OTHER].max(axis=2) > 1),
        (_STATES.index("undone-alone"), undone > done),
        (_STATES.index("missing"), done == 0),
        (_STATES.index("undone"), undone > 0),
        (_STATES.index("unconfirmed"), required[..., CONFIRM] & (rows[..., CONFIRM] == 0)),
    ]
    states, conditions = zip(*by_precedence, strict=True)
    return np.asarray(np.select(conditions, states, _STATES.index("stands")))


def suspects(arrays: TrialArrays, findings: Audit) -> Suspects | None:
    """Returns the operations that could have broken an invariant, or None if none is broken."""
    if not findings.counts["invariant"]:
        return None
    if (broken := findings.violation >= 0).any():
        return Suspects(basis="violation", count=int(broken.sum()), examples=_examples(arrays, broken))
    overlapping = _overlapping(arrays, findings)
    if overlapping is None:
        return Suspects(basis="no-key", count=0, examples=[])
    return Suspects(basis="overlap", count=int(overlapping.sum()), examples=_examples(arrays, overlapping))


def _overlapping(arrays: TrialArrays, findings: Audit) -> Bools | None:
    """Returns which operations wrote to a key while another did, or None if no step has a key."""
    keys = step_keys(arrays)
    if not keys.texts:
        return None
    op, step = np.nonzero((keys.text >= 0) & arrays.any_of(findings.changes.op)[:, None])
    # An operation whose client got no answer may have gone on until the trial ended.
    answered_s = np.where(arrays.outcome == OUTCOMES.index("unknown"), np.inf, arrays.answered_s)
    spans = pd.DataFrame(
        {
            "op": op,
            "lock": keys.lock(op, step, arrays.step_store[arrays.kind[op], step]),
            "from_s": arrays.sent_s[op],
            "to_s": answered_s[op],
        }
    )
    spans = spans.drop_duplicates(["op", "lock"]).sort_values("from_s")
    by_lock = spans.groupby("lock")
    after_another = spans["from_s"] < by_lock["to_s"].cummax().groupby(spans["lock"]).shift()
    before_another = spans["to_s"] > by_lock["from_s"].shift(-1)
    return arrays.any_of(spans["op"][after_another | before_another].to_numpy())


def _examples(arrays: TrialArrays, chosen: Bools) -> list[str]:
    return list(arrays.ids[np.flatnonzero(chosen)[:EXAMPLES]])
