"""The interface of this folder: one kind of fault."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.scenario.catalog import FaultKeys
from harness.scenario.model import Fault


@dataclass(frozen=True)
class FaultType(ABC):
    words: str  # a clause, with {} for the target: "{} was killed"
    keys: FaultKeys = field(default_factory=FaultKeys)
    crashes: bool = False  # its target ends with no chance to save anything
    takes_down: bool = False  # for everyone who uses the target, and by the user's command if it is theirs
    needs_proxies: bool = False
    needs_standby: bool = False  # and uses it up
    random: bool = True  # whether `chaos.every` may draw it
    on_next_call: bool = False  # at a point, it waits for an operation that is about to call the target
    without_length: str = "until healed"  # how long it lasts if it has no `for`

    def offered(self, kind: str, target: str, targets: Targets) -> bool:
        """Whether chaos and the panel may aim it at this target."""
        return self.keys.allows(target, targets.setting)

    def applies(self, fault: Fault, targets: Targets) -> bool:
        """Whether this trial has anything for it to strike, given that it has the target and the point."""
        return True

    def arranged(self, strike: Strike) -> AbstractContextManager[None]:
        """What must hold from when the fault is scheduled until it has ended."""
        return nullcontext()

    def is_ripe(self, strike: Strike) -> bool:
        """The fault waits until this is true, and only then for its point."""
        return True

    @abstractmethod
    async def strike(self, strike: Strike) -> None:
        """Do the harm, and lift it again. Call `strike.struck()` only once it is known to have hit."""
