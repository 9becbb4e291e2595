"""The harness's clocks, as any process on any machine can read them."""

import time


class Offset:
    """What to add to a reading of our clock to get the master's.

    The master reads its clock between our question and its answer, which bounds the offset on both sides.
    The offset moves only as far as a bound forces it, so on the master's own machine it stays exactly zero.
    """

    def __init__(self) -> None:
        self.s = 0.0

    def correct(self, asked_s: float, theirs_s: float, answered_s: float) -> None:
        self.s = min(max(self.s, theirs_s - answered_s), theirs_s - asked_s)


class Clock:
    def __init__(self) -> None:
        self.monotonic = Offset()
        self.wall = Offset()  # pruning compares an operation's created_ms with the coordinator's clock

    def now_s(self) -> float:
        return time.monotonic() + self.monotonic.s

    def now_ms(self) -> int:
        return int(1000 * (time.time() + self.wall.s))


def readings() -> tuple[float, float]:
    return time.monotonic(), time.time()
