"""What a client does with one operation, the same for every protocol."""

import json
import time
from typing import Any, TextIO

import gevent
from locust.event import Events

from coordinators.model import Outcome, now_ms
from harness.load.job import Job
from harness.load.link import Link, NoAnswer, NotSent

RECONNECT_S = 0.05


class Client:
    def __init__(self, job: Job, events: Events, results: TextIO) -> None:
        self._job = job
        self._events = events
        self._results = results
        self._coordinators = [Link(address) for address in job.coordinators]
        self._bystander = [Link(job.bystander)] if job.bystander else []

    def now_s(self) -> float:
        return time.monotonic() - self._job.zero_s

    def close(self) -> None:
        for link in (*self._coordinators, *self._bystander):
            link.close()

    def perform(self, seq: int, scheduled_s: float, kind: int, params: dict[str, Any]) -> None:
        sent_s, text = self.now_s(), json.dumps(params)
        outcome, reason, resends = self._converse(seq, kind, text, scheduled_s + self._job.load.timeout_s)
        answered_s = self.now_s()
        row = {
            "op_id": params["op_id"],
            "kind": kind,
            "scheduled_s": scheduled_s,
            "sent_s": sent_s,
            "answered_s": answered_s,
            "outcome": outcome,
            "reason": reason,
            "resends": resends,
            "params": text,
        }
        self._results.write(json.dumps(row) + "\n")
        failed = outcome in (Outcome.ABORTED, Outcome.UNKNOWN)
        self._events.request.fire(  # type: ignore[no-untyped-call]
            request_type=self._job.protocol,
            name=outcome,
            response_time=1000 * (answered_s - scheduled_s),
            response_length=0,
            exception=NoAnswer(reason) if failed else None,
        )

    def _converse(self, seq: int, kind: int, params: str, deadline_s: float) -> tuple[str, str, int]:
        """Keep trying to connect until the deadline. Resend after a lost answer only as often as allowed."""
        load, bystander = self._job.load, self._job.workload.kinds[kind].bystander
        links = self._bystander if bystander else self._coordinators
        retries = 0 if bystander else load.retries  # a plain local transaction is not safe to repeat
        request = f'{{"kind": {kind}, "params": {params}, "created_ms": {now_ms()}, "resent": '
        turn, sent, reason = seq, 0, "could not connect"
        while (left_s := deadline_s - self.now_s()) > 0:
            # A coordinator that is silent is left for the other one while there is time to.
            patience_s = left_s / (retries - sent + 1) if len(links) > 1 else left_s
            try:
                with gevent.Timeout(patience_s, NoAnswer("no answer in time")):
                    answer = links[turn % len(links)].post(f"{request}{json.dumps(sent > 0)}}}".encode())
                return answer["outcome"], answer["reason"], sent
            except NotSent:
                pass
            except NoAnswer as silence:
                reason = str(silence)
                if sent == retries:
                    break
                sent += 1
            turn += 1
            if (turn - seq) % len(links) == 0:
                gevent.sleep(min(RECONNECT_S, deadline_s - self.now_s()))
        return Outcome.UNKNOWN, reason, sent
