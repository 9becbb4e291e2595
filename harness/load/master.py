"""Locust's master. It deals the one schedule out to its workers, a little ahead of time.

So it knows every operation that a worker may have sent, whatever becomes of that worker.
"""

import hmac
import itertools
import json
import logging
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import gevent
from gevent.event import Event
from locust.env import Environment
from locust.rpc.protocol import Message

from coordinators.model import Outcome
from harness.load.client import Terms, Waiting
from harness.load.clock import readings
from harness.load.internals import PassiveMaster
from harness.load.job import DEALT_AHEAD_S, TOKEN
from harness.load.ledger import Ledger
from harness.load.schedule import Schedule
from workloads.schedule import Arrival

TICK_S = 0.1
SPARE = 64  # operations in a closed loop's hand, beyond what its pace calls for
STRAGGLER_S = 30.0  # after the last deadline, for a worker that has a heartbeat but does not finish
LOOSE_CLOCK_S = 0.01
LOST = "its worker was lost"


def proof(token: str, worker_id: str) -> str:
    return hmac.new(token.encode(errors="replace"), worker_id.encode(), "sha256").hexdigest()


@dataclass
class _Hand:
    """One worker's part in one job."""

    worker_id: str
    clients: int
    ledger: Ledger
    unanswered: dict[str, Arrival] = field(default_factory=dict)
    waiting: Waiting = field(default_factory=Waiting)
    pace: int = 0  # answers in its last report
    clock_error_s: float = 0.0
    missed: bool = False
    done: bool = False

    def hear(self, report: dict[str, Any]) -> None:
        for row in report["rows"]:
            del self.unanswered[row[0]]
            self.ledger.record(row)
        self.waiting, self.pace = Waiting(*report["waiting"]), len(report["rows"])
        self.clock_error_s, self.done = report["clock_error_s"], report["done"]
        for op_id in report["dropped"]:  # it never began them, since the load had ended
            del self.unanswered[op_id]


class Master(PassiveMaster):
    def __init__(self, environment: Environment, host: str, port: int, token: str, expected: int) -> None:
        super().__init__(environment, host, port)
        self._token = token
        self._expected = expected
        self._admitted: set[str] = set()
        self._hands: dict[tuple[int, str], _Hand] = {}
        self._numbers = itertools.count()

    def handle_message(self, client_id: str, msg: Message) -> None:
        """Locust would take anyone as a worker, and workers are told the coordinators' token."""
        if msg.type == "join":
            self._admit(client_id, msg.data)
        elif client_id not in self._admitted:
            return
        elif msg.type == "time":
            self.send_message("time", {"asked": msg.data["asked"], "theirs": readings()}, client_id)
        elif msg.type != "report":
            super().handle_message(client_id, msg)
        elif hand := self._hands.get((msg.data["job"], client_id)):
            hand.hear(msg.data)

    def deal(self, terms: Terms, schedule: Schedule, ledger: Ledger, stop: Event) -> None:
        """Return once every operation that was dealt has been recorded, as unknown if need be."""
        number, workers = next(self._numbers), list(filter(self.present, self.clients))
        if len(workers) < self._expected:
            ledger.warn(
                f"Only {len(workers)} of the {self._expected} Locust workers were there at the start."
            )
        workers = workers[: terms.clients]
        hands = [
            _Hand(id, len(range(n, terms.clients or 0, len(workers))), ledger) for n, id in enumerate(workers)
        ]
        self._hands |= {(number, hand.worker_id): hand for hand in hands}
        try:
            _Deal(self, number, terms, ledger, hands).play(schedule, stop)
        finally:
            for id in workers:
                del self._hands[number, id]

    def _admit(self, client_id: str, given: Any) -> None:
        given = given if isinstance(given, dict) else {}
        theirs = str(given.get("proof")).encode(errors="replace")
        if not hmac.compare_digest(theirs, proof(self._token, client_id).encode()):
            refusal = f"{TOKEN} is not the one that the run was given"
        elif given.get("version") != version("indoubt"):
            refusal = f"it runs indoubt {version('indoubt')}, and its workers must too"
        else:
            self._admitted.add(client_id)
            return
        logging.error("refused the worker %r: %s", client_id, refusal)
        self.send_message("refused", {"why": refusal}, client_id)


class _Deal:
    def __init__(self, master: Master, number: int, terms: Terms, ledger: Ledger, hands: list[_Hand]) -> None:
        self._master = master
        self._number = number
        self._terms = terms
        self._ledger = ledger
        self._hands = hands
        self._unsent = 0
        ledger.waiting = lambda: [hand.waiting for hand in self._working()]

    def play(self, schedule: Schedule, stop: Event) -> None:
        terms = self._terms
        for hand in self._hands:
            self._tell(hand, "begin", terms=terms._replace(clients=hand.clients or None))
        while not stop.is_set() and self._now_s() < terms.end_s and schedule.next_s() is not None:
            (self._top_up if terms.clients else self._share_out)(schedule)
            stop.wait(TICK_S)
        if not stop.is_set() and not terms.clients:
            self._share_out(schedule)
        for hand in self._hands:
            self._tell(hand, "end")
        self._collect(stop)
        for hand in self._hands:
            self._close(hand)
        if self._unsent:
            self._ledger.warn(f"No Locust worker was left to send {self._unsent:,} operations.")

    def _share_out(self, schedule: Schedule) -> None:
        due, until_s = [], self._now_s() + DEALT_AHEAD_S
        while (at_s := schedule.next_s()) is not None and at_s < until_s:
            due.append(schedule.take())
        hands = self._working()
        for n, hand in enumerate(hands):
            self._give(hand, [arrival for arrival in due if arrival.seq % len(hands) == n])
        for arrival in [] if hands else due:
            self._unsent += 1
            self._write_off(arrival, "no worker was left")

    def _top_up(self, schedule: Schedule) -> None:
        for hand in self._working():
            wanted = SPARE + 2 * hand.clients + 4 * hand.pace - len(hand.unanswered)
            self._give(hand, [schedule.take() for _ in range(wanted)])

    def _give(self, hand: _Hand, arrivals: list[Arrival]) -> None:
        if arrivals:
            self._tell(hand, "deal", arrivals=json.dumps(arrivals))
        if self._terms.clients:  # if the worker is lost, this is all that is known of their time
            arrivals = [arrival._replace(at_s=max(self._now_s(), 0)) for arrival in arrivals]
        hand.unanswered |= {arrival.params["op_id"]: arrival for arrival in arrivals}

    def _collect(self, stop: Event) -> None:
        """A lost worker may still be sending, so the stores are not read before its last deadline."""
        terms, stopped = self._terms, False
        last_s = terms.end_s if terms.clients else min(terms.end_s, self._now_s() + DEALT_AHEAD_S)
        while not all(hand.done for hand in self._hands):
            if stop.is_set() and not stopped:
                stopped = True
                for hand in self._hands:
                    self._tell(hand, "drop")
            if self._now_s() > last_s + terms.timeout_s + STRAGGLER_S * bool(self._working()):
                return
            gevent.sleep(TICK_S / 5)

    def _close(self, hand: _Hand) -> None:
        name = self._name(hand)
        for arrival in hand.unanswered.values():
            self._write_off(arrival, LOST)
        if hand.unanswered or not hand.done:
            self._ledger.warn(
                f"{name} was lost with {len(hand.unanswered):,} operations that it may have sent."
                " They count as unknown, which is no fault of the protocol."
            )
        if hand.clock_error_s > LOOSE_CLOCK_S:
            self._ledger.warn(
                f"{name}'s clock, and so its settle times, may be {1000 * hand.clock_error_s:.0f} ms off."
            )

    def _working(self) -> list[_Hand]:
        for hand in self._hands:
            if not (hand.done or hand.missed or self._master.present(hand.worker_id)):
                hand.missed = True
                self._ledger.warn(f"{self._name(hand)} went missing {self._now_s():.0f} s into the load.")
        return [hand for hand in self._hands if not hand.done and self._master.present(hand.worker_id)]

    def _write_off(self, arrival: Arrival, reason: str) -> None:
        _, at_s, kind, params = arrival
        self._ledger.record(
            (params["op_id"], kind, at_s, None, None, Outcome.UNKNOWN.value, reason, 0, json.dumps(params))
        )

    def _name(self, hand: _Hand) -> str:
        return f"Locust worker {self._master.number_of(hand.worker_id)}"

    def _tell(self, hand: _Hand, order: str, **details: Any) -> None:
        self._master.send_message("order", {"order": order, "job": self._number, **details}, hand.worker_id)

    def _now_s(self) -> float:
        return time.monotonic() - self._terms.zero_s
