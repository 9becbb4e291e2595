"""The `key` of each operation's steps: the name of the data that the step touches."""

import json
from dataclasses import dataclass

import numpy as np

from harness.analysis.audit.arrays import Ints, TrialArrays

_AT_ONCE = 2**16  # operations whose parameters are in memory together


@dataclass(frozen=True)
class Keys:
    texts: list[str]
    text: Ints  # by [operation, step], an index into `texts`; -1 with no key
    stores: int

    def lock(self, op: Ints, step: Ints, store: Ints) -> Ints:
        """A key in one store, as one integer."""
        text = self.text[op, step].astype(np.int64)
        return np.where((text >= 0) & (store >= 0), text * self.stores + store, -1)


def step_keys(arrays: TrialArrays) -> Keys:
    codes: dict[str, int] = {}
    text = np.full((arrays.size, arrays.width), -1, np.int32)

    def code(template: str, params: dict[str, object]) -> int:
        try:
            return codes.setdefault(template.format_map(params), len(codes))
        except KeyError:  # it names a column that a statement returned, and those are not saved
            return -1

    for number, kind in enumerate(arrays.trial.kinds):
        templates = {index: step.key for index, step in enumerate(kind.steps) if step.key is not None}
        of_kind = np.flatnonzero(arrays.kind == number)
        for start in range(0, len(of_kind) if templates else 0, _AT_ONCE):
            ops = of_kind[start : start + _AT_ONCE]
            saved = arrays.history.clients["params"].iloc[ops].fillna("{}").tolist()
            everyone = json.loads(f"[{','.join(saved)}]")
            for params, op_id in zip(everyone, arrays.ids.iloc[ops].tolist(), strict=True):
                params.setdefault("op_id", op_id)
            for index, template in templates.items():
                text[ops, index] = [code(template, params) for params in everyone]
    return Keys(list(codes), text, len(arrays.stores))
