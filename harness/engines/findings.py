"""What a check says."""

from enum import Enum
from typing import Any, NamedTuple

from harness.runfolder.records import Caveat


class Level(Enum):
    OK = "ok"
    WARNING = "warning"  # a run works, but its figures may mislead
    UNFIT = "unfit"  # a server cannot run the scenario
    MISTAKE = "mistake"  # in the user's files


class Finding(NamedTuple):
    level: Level
    text: str
    fix: str = ""
    protocols: tuple[str, ...] = ()  # those whose results a warning weakens; empty is all
    unfair: bool = False  # it hurts or favours those alone
    unusable: bool = False  # no further check of this server can be made
    trials: tuple[dict[str, Any], ...] = ()  # as in Caveat

    @property
    def failed(self) -> bool:
        return self.level in (Level.UNFIT, Level.MISTAKE)

    @property
    def caveat(self) -> Caveat:
        text = f"{self.text}. Fix: {self.fix.rstrip('.;')}." if self.fix else f"{self.text}."
        return Caveat(text=text, protocols=list(self.protocols), unfair=self.unfair, trials=list(self.trials))

    def __str__(self) -> str:
        return f"{self.text}\n  Fix: {self.fix}" if self.fix else self.text
