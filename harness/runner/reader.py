"""The live reader: how often two stores, read one after the other, disagree about an operation.

There is no snapshot across stores, so an operation that only the later read shows proves nothing. A
read is torn only if the earlier store shows an operation that the later store lacks. The order
alternates, and the share is a lower bound.
"""

import asyncio
import itertools
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from coordinators.model import Failed, Verb
from harness.engines.engine import StoreDatabase
from harness.engines.model import Witness
from workloads.model import Workload

LOOK_BACK = 50  # witnesses; ids are drawn before the commit, so the newest are not the only new ones
PAGE = 5000


@dataclass
class _Pair:
    earlier: str
    later: str
    highest: int = 0
    lacking: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)


class Reader:
    def __init__(self, workload: Workload, stores: Mapping[str, StoreDatabase]) -> None:
        self._stores = stores
        self._steps = [
            {step.index: step.store for step in kind.transaction.steps if step.writes}
            for kind in workload.kinds
        ]
        pairs = (pair for steps in self._steps for pair in itertools.permutations(set(steps.values()), 2))
        self._pairs = [_Pair(*pair) for pair in sorted(set(pairs))]
        self.reads: list[tuple[float, bool]] = []  # monotonic time, and whether it was torn

    async def run(self, rate_per_s: float) -> None:
        due = time.monotonic()
        for pair in itertools.cycle(self._pairs):
            due = max(due + 1 / rate_per_s, time.monotonic())
            await asyncio.sleep(due - time.monotonic())
            with suppress(Failed):
                self.reads.append((time.monotonic(), await self._is_torn(pair)))

    async def _is_torn(self, pair: _Pair) -> bool:
        recent = await self._stores[pair.earlier].witnesses(
            after=pair.highest - LOOK_BACK, op_ids=pair.lacking, limit=PAGE
        )
        # A full page may end between a step and its undo.
        rows = recent if len(recent) < PAGE else []
        shown = self._standing(row for row in rows if pair.later in self._steps[row.kind].values())
        lacking = shown - pair.whole
        if lacking:
            later = await self._stores[pair.later].witnesses(op_ids=lacking, limit=100 * PAGE)
            lacking -= self._standing(later)
        pair.highest = max((pair.highest, *(row.id for row in recent)))
        pair.lacking, pair.whole = lacking, shown - lacking
        return bool(lacking)

    def _standing(self, witnesses: Iterable[Witness]) -> set[str]:
        """The operations that have a write here which was not undone."""
        rows = [row for row in witnesses if row.step in self._steps[row.kind]]
        undone = {(row.op_id, row.step) for row in rows if row.verb == Verb.UNDO}
        return {row.op_id for row in rows if row.verb == Verb.DO and (row.op_id, row.step) not in undone}
