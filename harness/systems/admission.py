"""Refuses work that could not finish in time, before it takes anything from the work that can.

A queue that is served at some rate is as many seconds long as it holds operations for that rate. But an
outage also makes a queue, which is best waited out. So there is a limit only while operations are being
served, and most of them late.
"""

from collections import deque
from typing import NamedTuple

from coordinators.model import Tuning

_USED = 0.6  # of an operation's time to spare: rates vary, and so does its place in each queue
_LATE = 0.25  # of that
_WINDOW_S, _WINDOW_OPERATIONS, _WINDOWS = 0.25, 5, 3


class _Window(NamedTuple):
    served_per_s: float
    late: bool


class Admission:
    def __init__(self, tuning: Tuning, delay_s: float, patience_s: float) -> None:
        """`delay_s` is the longest that an operation's steps wait, and `patience_s` that its client does."""
        spare_s = _USED * min(tuning.retry_budget_s or patience_s, max(0, patience_s - delay_s))
        self._tuning = tuning
        self._longest_s, self._late_s = delay_s + spare_s, delay_s + _LATE * spare_s
        self._quickest_s = float("inf")
        self._windows: deque[_Window] = deque(maxlen=_WINDOWS)
        self._began_s: float | None = None
        self._served = self._late = 0
        self.limit = tuning.max_in_flight  # of operations in flight

    def served(self, admitted_s: float, now_s: float) -> None:
        """An operation was committed or rejected."""
        self._began_s = admitted_s if self._began_s is None else self._began_s
        self._quickest_s = min(self._quickest_s, now_s - admitted_s)
        self._served += 1
        self._late += now_s - admitted_s > self._late_s
        if self._served >= _WINDOW_OPERATIONS and (length_s := now_s - self._began_s) >= _WINDOW_S:
            self._windows.append(_Window(self._served / length_s, 2 * self._late > self._served))
            self._began_s, self._served, self._late = now_s, 0, 0
            self.limit = self._limit()

    def _limit(self) -> int:
        most = self._tuning.max_in_flight
        if sum(window.late for window in self._windows) < _WINDOWS:
            return most
        rate_per_s = max(window.served_per_s for window in self._windows)
        longest_s = max(self._longest_s, 2 * self._quickest_s)  # a long way is no queue
        return min(most, max(self._tuning.pool_size, round(rate_per_s * longest_s)))
