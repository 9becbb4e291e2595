"""From a seed to a schedule: the deployment, the operations and the faults."""

from dataclasses import replace
from functools import cache
from random import Random
from types import SimpleNamespace
from typing import NamedTuple

from coordinators.model import Tuning
from coordinators.points import Need
from harness.systems.system import Layout
from harness.systems.table import SYSTEMS
from tests.simulation import workload
from tests.simulation.standby import Replica

PROTOCOLS = ("2pc", "saga", "saga-direct", "choreography")
TUNING = Tuning(
    call_timeout_s=1.2, retry_budget_s=2.0, lease_s=1.2, resend_interval_s=0.6, poll_interval_s=1.0
)
SHORT_RETENTION_S = 1.5

# These strike at an instant, at a protocol point, or while something is on its way.
FAILOVERS = ("failover", "stalled-failover", "cancelled-failover")
OUTAGES = (
    *("kill", "pause", "partition", "crash-store", "crash-log", "crash-broker", "read-only"),
    *("crash-api", "api-429", "api-500", *FAILOVERS),
)
# Each of these befalls one hop.
MISHAPS = {
    "lost-request": "request",
    "late-request": "request",
    "lost-reply": "reply",
    "late-reply": "reply",
    "slow-commit": "flush",
    "lost-message": "message",
    "late-message": "message",
    "repeated-message": "message",
}
MOST_HOPS_BETWEEN = 4  # two repeats of a mishap
FAULTS = (*OUTAGES, *MISHAPS, "repeated-request")
FEATURES = ("failover", "calls-first", "pruning")  # what every schedule of a search can be made to have
_NEEDS = {"crash-log": "log"} | {kind: workload.CARD for kind in FAULTS if "api" in kind}
_NEEDS |= {kind: "broker" for kind in FAULTS if kind.endswith(("broker", "message"))}
_WEIGHTS = {"kill": 6, "pause": 3, "late-message": 2, "repeated-message": 2}
_COMMON = (Need.NOTHING, Need.TWO_STORES, Need.TWO_BRANCHES, Need.PREPARE, Need.ONE_PHASE)
_CALLS = (
    *(Need.CALL, Need.LAST_RESOURCE, Need.INTENT, Need.FIRST_CALL, Need.SETTLING),
    *(Need.CALL_CONFIRM, Need.CALL_UNDO, Need.CALL_FOLLOW_UP, Need.PARKED_CALL),
)


class Fault(NamedTuple):
    kind: str
    from_s: float
    on: str  # "instant", a kind of hop, or a point
    skip: int  # hops
    lasts_s: float
    times: int = 1  # a mishap may befall several hops, each soon after the last


class Request(NamedTuple):
    at_s: float
    transaction: object
    params: dict


class Schedule(NamedTuple):
    protocol: str
    seed: int
    layout: Layout
    engines: dict
    transactions: tuple
    servers: list
    tuning: Tuning
    latency_s: float
    requests: list
    faults: list
    replica: Replica | None = None
    shrunk: bool = False  # so nothing is to be added to it

    @property
    def prunes(self):
        return self.tuning.retention_s == SHORT_RETENTION_S


def protocol_of(seed):
    return PROTOCOLS[seed % len(PROTOCOLS)]


def draw(protocol, seed, features=()):
    dice = Random(seed)
    kinds = [dice.randrange(len(workload.KINDS)) for _ in range(dice.choice((1, 2, 2, 3)))]
    if "calls-first" in features:
        kinds[0] = dice.choice(workload.CALLING_FIRST)
    transactions = tuple(workload.transaction(index, kind) for index, kind in enumerate(kinds))
    calls = any(step.api for each in transactions for step in each.steps)
    layout = _layout(protocol, transactions, calls, dice.choice((1, 2)), 1 + (dice.random() < 0.1))
    servers = [*workload.STORES, *["log"] * bool(layout.log), *["broker"] * layout.messages]
    servers += [workload.CARD] * calls
    prunes = dice.random() < 0.15 or "pruning" in features
    tuning = replace(TUNING, retention_s=SHORT_RETENTION_S) if prunes else TUNING
    tuning = replace(tuning, batch_commits=dice.random() < 0.85)
    latency_s = dice.choice((0.0005, 0.002, 0.008))
    requests, at_s = [], 20 * latency_s
    for number in range(dice.choice((2, 3, 3, 4))):
        index = dice.randrange(len(kinds)) if number else 0
        params = workload.params(dice, f"op-{seed}-{number}", kinds[index])
        requests.append(Request(at_s, transactions[index], params))
        at_s += dice.random() * dice.choice((5 * latency_s, 30 * latency_s, 0.5))
    engines = dict(zip(workload.STORES, dice.sample(("postgres", "mysql"), 2), strict=True))
    schedule = Schedule(
        protocol, seed, layout, engines, transactions, servers, tuning, latency_s, requests, []
    )
    for _ in range(dice.choice((1, 2, 3, 3, 4, 5))):
        schedule.faults.append(_fault(dice, schedule, _kind(dice, servers)))
    if dice.random() < 0.25 or "failover" in features:
        return _with_failover(dice, schedule)
    return schedule


def _with_failover(dice, schedule):
    """One server has a standby, and one fault is its failover."""
    server = dice.choice([name for name in (*workload.STORES, "log") if name in schedule.servers])
    synchronous = dice.random() < 0.6
    lag_s = dice.choice((0, 0.02) if synchronous else (0, 0.05, 0.5))
    kind = dice.choice(FAILOVERS if synchronous else FAILOVERS[:2])
    faults = [*schedule.faults[1:], _fault(dice, schedule, kind)]
    return schedule._replace(faults=faults, replica=Replica(server, synchronous, lag_s))


def _layout(protocol, transactions, calls, coordinators, relays):
    """The system's own, from the few parts of a setting that it reads."""
    load = SimpleNamespace(
        kinds=[SimpleNamespace(transaction=each, bystander=False) for each in transactions],
        own_stores=list(workload.STORES),
        api_stores=[workload.CARD] * calls,
    )
    setting = SimpleNamespace(workload=load, lock=None, coordinators=coordinators, relays=relays)
    return SYSTEMS[protocol].layout(setting)


def _kind(dice, servers):
    possible = [kind for kind in FAULTS if _NEEDS.get(kind, "a") in servers and kind not in FAILOVERS]
    return dice.choices(possible, [_WEIGHTS.get(kind, 1) for kind in possible])[0]


def _fault(dice, schedule, kind):
    earlier, servers = schedule.faults, schedule.servers
    lasts_s = dice.uniform(*dice.choice(((0.005, 0.1), (0.005, 0.1), (0.1, 1), (1, 2.5))))
    if dice.random() < 0.02:
        lasts_s += 4  # past every timeout
    from_s = dice.choice(schedule.requests).at_s
    if earlier and dice.random() < 0.3:  # while it recovers from the last one
        from_s = max(earlier[-1].from_s, schedule.requests[0].at_s) + earlier[-1].lasts_s
    on = MISHAPS.get(kind, "instant")
    if kind in OUTAGES:
        on = dice.choice(("instant", "request", "reply", "flush", *["point"] * 3))
    if on == "point":
        on, from_s = dice.choice(_points(schedule.protocol, "broker" in servers, workload.CARD in servers)), 0
    if on == "instant":
        from_s += schedule.latency_s * dice.uniform(0.1, 25)
    times = dice.choice((1, 4, 10) if on == "message" else (1, 1, 3)) if kind in MISHAPS else 1
    return Fault(kind, from_s, on, dice.randrange(6 if on == "flush" else 12), lasts_s, times)


@cache
def _points(protocol, messages, calls):
    """Those that most schedules reach are there several times."""
    points = SYSTEMS[protocol].points
    return [
        point.name
        for point in points
        if (calls or point.needs not in _CALLS) and (messages or point.process == "coordinator")
        for _ in range(4 if point.needs in (*_COMMON, *_CALLS) else 1)
    ]
