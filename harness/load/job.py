"""What the harness and the Locust process tell each other. Both sides import this; it imports no Locust."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from coordinators.model import Address
from harness.scenario.model import Load
from workloads.model import Workload

TOKEN = "INDOUBT_WORKER_TOKEN"  # an environment variable, since anyone can read a command line
PANEL_SOCKET = "panel.sock"  # beside Locust's own socket; the harness answers the page's requests there
# A proxy says this when the process behind it refuses the connection, which the client could not tell.
NOBODY_THERE = b"HTTP/1.1 503 Nobody there\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
# The statuses with which the front of a user's service says what befell a request. The body is the reason.
NOT_SENT, NO_ANSWER = 521, 520
DEALT_AHEAD_S = 1.0  # how long before its time an operation goes to a worker
HELD_S = 0.2  # the live figures count what has lasted this long, which a healthy operation does not


@dataclass(frozen=True)
class Job:
    design: str
    workload: Workload
    seed: int
    prefix: str  # of its operation ids
    load: Load
    coordinators: Sequence[Address]  # the password is the token
    bystander: Address | None
    zero_s: float  # the start of warm-up, on the monotonic clock
    results: Path  # gets a line of JSON for each operation, with the columns of tables.CLIENTS
    live: bool = False  # its rate may change while it runs, and it sends gauges
    numbers: range | None = None  # in place of a schedule: these operations, all at the end of warm-up

    def trimmed(self) -> "Job":
        """Without the recorded rows that it will not reach: its clock runs while it is sent."""
        load, recording = self.load, self.workload.recording
        if not recording or self.live or not load.rate_per_s or not load.mean_rate_per_s:
            return self
        if self.numbers:
            rows = self.numbers.stop
        elif load.speed:
            rows = recording.count_before(load.warmup_s + load.duration_s, load.speed)
        else:
            rows = math.ceil(load.rate_per_s * load.warmup_s + load.mean_rate_per_s * load.duration_s)
        return replace(self, workload=replace(self.workload, recording=recording.head(rows + 1)))


class Setup(NamedTuple):
    """The shape of the Locust process."""

    local_workers: int
    remote_workers: int
    host: str  # where the master listens, if there are workers
    port: int
    page_port: int | None


class Gauge(NamedTuple):
    """What the clients of one job see at one moment. Only `blocked` is about bystanders."""

    in_flight: int = 0
    oldest_s: float = 0.0
    blocked: int = 0
    committed: int = 0  # so far
    failed: int = 0  # aborted or unknown, so far
