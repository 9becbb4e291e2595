"""What a scenario says about its lock."""

from dataclasses import dataclass
from typing import Literal

LockKind = Literal["spin", "fair", "none"]  # "none" runs the lock server, and takes no lock


@dataclass(frozen=True, slots=True)
class Locking:
    key: str  # a str.format template over an operation's params
    kind: LockKind = "spin"
    ttl_s: float = 2.0
    wait_s: float = 3.0  # how long an operation waits for the lock before it is aborted
    fencing: bool = False
