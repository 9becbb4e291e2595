"""`heuristic`: an operator rolls a prepared branch back by hand: the held operation's, or the first found."""

from contextlib import suppress

from coordinators.engines import engines_where
from coordinators.model import Failed
from harness.faults.fault_type import FaultType
from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.scenario.catalog import FaultKeys
from harness.scenario.model import Fault

POLL_S = 0.005


class Heuristic(FaultType):
    def applies(self, fault: Fault, targets: Targets) -> bool:
        return targets.prepares

    async def strike(self, strike: Strike) -> None:
        while True:
            for name in strike.targets.stores_on(strike.fault.target):
                store = strike.targets.stores[name]
                with suppress(Failed):
                    for attempt in await store.prepared():
                        if strike.subject.attempt in ("", attempt) and await store.finish(
                            attempt, commit=False
                        ):
                            strike.struck()
                            strike.ended()
                            strike.record.note = f"rolled back the branch of attempt {attempt} in {name}"
                            return
            if strike.subject.attempt or await strike.healed_within(POLL_S):
                strike.record.note = "found no prepared branch to roll back"
                return


HEURISTIC = Heuristic(
    "a prepared branch in {} was rolled back by hand",
    FaultKeys(engines=engines_where(lambda engine: engine.language == "sql"), holds_stores=True),
    random=False,
    on_next_call=True,
)
