"""What a check says."""

from enum import Enum
from typing import NamedTuple


class Level(Enum):
    OK = "ok"
    WARNING = "warning"  # a run works, but its figures may mislead
    UNFIT = "unfit"  # a server cannot run the scenario
    MISTAKE = "mistake"  # in the user's files


class Finding(NamedTuple):
    level: Level
    text: str
    fix: str = ""

    @property
    def failed(self) -> bool:
        return self.level in (Level.UNFIT, Level.MISTAKE)

    def __str__(self) -> str:
        return f"{self.text}\n  Fix: {self.fix}" if self.fix else self.text
