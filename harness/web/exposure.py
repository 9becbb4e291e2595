"""Which operations are half done and readable now, going by the witnesses in the stores."""

import time
from collections.abc import Iterable, Sequence

from coordinators.model import Verb
from harness.engines.model import Witness
from harness.load.job import HELD_S
from harness.runfolder.records import KindRecord

Action = tuple[int, str]  # step and verb


class Exposure:
    def __init__(self, kinds: Sequence[KindRecord]) -> None:
        self._whole = [_visible_actions(kind) for kind in kinds]
        self._open: dict[str, tuple[float, set[Action]]] = {}  # since when, and what was seen

    def see(self, witnesses: Iterable[Witness]) -> None:
        """In any order, and any of them again."""
        kinds = {}
        for _, op_id, kind, step, verb in witnesses:
            self._open.setdefault(op_id, (time.monotonic(), set()))[1].add((step, verb))
            kinds[op_id] = kind
        for op_id, kind in kinds.items():
            if self._closed(self._whole[kind], self._open[op_id][1]):
                del self._open[op_id]

    def since(self) -> dict[str, float]:
        """Each exposed operation, oldest first, with when it was first seen."""
        before_s = time.monotonic() - HELD_S
        return {op_id: since_s for op_id, (since_s, _) in self._open.items() if since_s <= before_s}

    @staticmethod
    def _closed(whole: set[Action], seen: set[Action]) -> bool:
        done, undone = ({step for step, verb in seen & whole if verb == Verb.DO}, set[int]())
        undone.update(step for step, verb in seen if verb == Verb.UNDO and (step, Verb.DO) in whole)
        if undone:
            return done == undone
        return whole <= seen or not whole & seen


def _visible_actions(kind: KindRecord) -> set[Action]:
    own = [(index, step) for index, step in enumerate(kind.steps) if not step.after_commit]
    writes: set[Action] = {(index, Verb.DO) for index, step in own if step.writes}
    return writes | {(index, Verb.CONFIRM) for index, step in own if step.confirm}
