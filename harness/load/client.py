"""What a client does with one operation, the same for every protocol."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import gevent

from coordinators.model import Outcome
from harness.load.clock import Clock
from harness.load.job import HELD_S, Job
from harness.load.link import SILENT, Link, NoAnswer, NotSent

RECONNECT_S = 0.05
LEAST_PATIENCE_S = 0.5  # a busy coordinator must have time to show that it is alive
TOO_LATE = "the load generator came to it too late"

Row = Sequence[Any]  # the columns of tables.CLIENTS


class Terms(NamedTuple):
    """All that a client needs of a job, in plain values that can travel to a worker."""

    coordinators: Sequence[tuple[str, int, str]]  # host, port and token
    bystander: Sequence[tuple[str, int, str]]  # one or none
    bystander_kinds: Sequence[bool]
    timeout_s: float
    retries: int
    clients: int | None
    zero_s: float
    end_s: float  # from zero

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            [(at.host, at.port, at.password) for at in job.coordinators],
            [(at.host, at.port, at.password) for at in filter(None, [job.bystander])],
            [kind.bystander for kind in job.workload.kinds],
            job.load.timeout_s,
            job.load.retries,
            job.load.clients,
            job.zero_s,
            job.load.warmup_s + job.load.duration_s,
        )


class Waiting(NamedTuple):
    in_flight: int = 0
    oldest_s: float = 0.0
    blocked: int = 0


class _OutOfTime(Exception):
    """The client's own deadline has come."""


class Client:
    def __init__(self, terms: Terms, clock: Clock, record: Callable[[Row], None]) -> None:
        self.terms = terms
        self._clock = clock
        self._record = record
        self._coordinators = [Link(*address) for address in terms.coordinators]
        self._bystander = [Link(*address) for address in terms.bystander]
        self._open: dict[int, tuple[float, int]] = {}  # the scheduled time and kind of each that waits

    def now_s(self) -> float:
        return self._clock.now_s() - self.terms.zero_s

    def waiting(self) -> Waiting:
        now_s, bystander = self.now_s(), self.terms.bystander_kinds
        ages_s = [now_s - at_s for at_s, kind in self._open.values() if not bystander[kind]]
        blocked = sum(bystander[kind] and now_s - at_s >= HELD_S for at_s, kind in self._open.values())
        return Waiting(len(ages_s), max(ages_s, default=0.0), blocked)

    def close(self) -> None:
        for link in (*self._coordinators, *self._bystander):
            link.close()

    def perform(self, seq: int, scheduled_s: float, kind: int, params: dict[str, Any]) -> None:
        sent_s, text = self.now_s(), json.dumps(params)
        self._open[seq] = scheduled_s, kind
        bodies = self._bodies(kind, text)
        outcome, reason, resends = self._converse(seq, kind, bodies, scheduled_s + self.terms.timeout_s)
        del self._open[seq]
        self._record(
            (params["op_id"], kind, scheduled_s, sent_s, self.now_s(), outcome, reason, resends, text)
        )

    def _bodies(self, kind: int, text: str) -> tuple[bytes, bytes]:
        """Of the first request, and of any later one."""
        head = (
            f'{{"kind": {kind}, "params": {text}, "created_ms": {self._clock.now_ms()}, "resent": '.encode()
        )
        return head + b"false}", head + b"true}"

    def _converse(
        self, seq: int, kind: int, bodies: Sequence[bytes], deadline_s: float
    ) -> tuple[str, str, int]:
        """Keep trying to connect until the deadline. Resend after a lost answer only as often as allowed."""
        bystander = self.terms.bystander_kinds[kind]
        links = self._bystander if bystander else self._coordinators
        retries = 0 if bystander else self.terms.retries  # a plain local transaction is not safe to repeat
        turn, sent, reason = seq, 0, TOO_LATE
        while (left_s := deadline_s - self.now_s()) > 0:
            # A coordinator that is silent is left for the other one while there is time to.
            patience_s = None
            if len(links) > 1 and sent < retries:
                patience_s = max(left_s / (retries - sent + 1), min(LEAST_PATIENCE_S, left_s / 2))
            try:
                with gevent.Timeout(left_s, _OutOfTime):
                    answer = links[turn % len(links)].post(bodies[sent > 0], patience_s)
                return answer["outcome"], answer["reason"], sent
            except _OutOfTime:
                return Outcome.UNKNOWN.value, SILENT, sent
            except NotSent:
                reason = reason if sent else "could not connect"
            except NoAnswer as silence:
                reason = str(silence)
                if sent == retries:
                    break
                sent += 1
            turn += 1
            if (turn - seq) % len(links) == 0:
                gevent.sleep(min(RECONNECT_S, deadline_s - self.now_s()))
        return Outcome.UNKNOWN.value, reason, sent
