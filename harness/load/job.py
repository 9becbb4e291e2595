"""What the harness asks of the Locust process. Both sides import this; it imports no Locust."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coordinators.model import Address
from harness.scenario import Load
from workloads.model import Workload


@dataclass(frozen=True)
class Job:
    protocol: str
    workload: Workload
    seed: int
    prefix: str  # of its operation ids
    load: Load
    coordinators: Sequence[Address]  # the password is the token
    bystander: Address | None
    zero_s: float  # the start of warm-up, on the monotonic clock
    results: Path  # gets a line of JSON for each operation, with the columns of history.CLIENTS
