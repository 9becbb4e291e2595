"""The faults of one trial: each waits for its time and its point, and then strikes."""

from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from typing import Any

from harness.faults.strike import Healing, Strike
from harness.faults.table import FAULTS
from harness.faults.targets import WHOEVER, Targets
from harness.runfolder.records import FaultRecord
from harness.scenario.model import REPLICA, Fault

_TARGETS = {
    WHOEVER: "any process",
    **{name: f"the {name}" for name in ("coordinator", "log", "broker")},
    "service:": "the {} service",
    "api:": "the {} API",
    "process:": "the {} process",
    REPLICA: "the standby of {}",
}


class FaultSchedule:
    def __init__(self, targets: Targets, clock: Callable[[], float]) -> None:
        self._targets = targets
        self._clock = clock
        self._healing = Healing()

    def lift(self) -> None:
        """Lift every fault that has begun. One that waits for an operation may still strike."""
        self._healing.lifted.set()

    def heal(self) -> None:
        """Lift every fault that has begun, and give up those that still wait."""
        self._healing.lifted.set()
        self._healing.given_up.set()
        self._healing = Healing()

    def offers(self) -> dict[str, list[str]]:
        """Each target, with the kinds that may be aimed at it."""
        links = [name for name, kind in FAULTS.items() if kind.keys.between]
        return {
            target: [name for name, kind in FAULTS.items() if kind.offered(name, target, self._targets)]
            for target in self._targets.by_name
        } | dict.fromkeys(self._targets.network.to_standbys, links)

    def applies(self, fault: Fault) -> bool:
        targets = self._targets
        if fault.for_others:
            return False
        if fault.point and all(point.name != fault.point for point in targets.points):
            return False
        if fault.target not in (WHOEVER, *targets.by_name, *targets.network.to_standbys):
            return False
        return FAULTS[fault.kind].applies(fault, targets)

    def inflict(self, fault: Fault, wait_s: float = 0) -> tuple[FaultRecord, Coroutine[Any, Any, None]]:
        """The fault's record, and the work that fills it in."""
        fired = False if self.applies(fault) else None
        record = FaultRecord(kind=fault.kind, target=fault.target, point=fault.point, fired=fired)
        _put_in_words(record)
        strike = Strike(fault, record, self._targets, self._clock, self._healing)
        return record, _run(strike, self._clock() + wait_s if wait_s > 0 else None)


async def _run(strike: Strike, due_s: float | None) -> None:
    fault, record, kind = strike.fault, strike.record, FAULTS[strike.fault.kind]
    if record.fired is None:
        return
    stores = strike.targets.stores_on(fault.target) if kind.on_next_call else None
    with kind.arranged(strike), ExitStack() as stack:
        stack.callback(strike.release)
        if due_s is not None and await strike.healed_within(due_s - strike.clock()):
            return
        if not await strike.ripens(partial(kind.is_ripe, strike)):
            record.note = "nothing was committed there that it could lose"
        elif fault.point and not await strike.wait_at(fault.point, stores or None):
            record.target, record.note = fault.target or "any process", "no operation reached the point"
        else:
            _put_in_words(record)  # its target may be known only now
            await kind.strike(strike)


def _put_in_words(record: FaultRecord) -> None:
    kind, (role, colon, name) = FAULTS[record.kind], record.target.partition(":")
    target = _TARGETS.get(role + colon, record.target).replace("{}", name)
    record.words, record.crashes = kind.words.format(target), kind.crashes
