"""The crash matrix: a trial for each transaction at each point of each protocol, with its needs arranged."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

from coordinators.engines import traits
from coordinators.model import Transaction
from coordinators.points import HALF_DONE, Need, Point
from coordinators.retry import slowest_s
from coordinators.twophase.last_resource import last_step
from coordinators.twophase.one_phase import in_one_phase
from coordinators.twophase.steps import first_calls, settles_calls
from harness.faults.targets import WHOEVER
from harness.runfolder.records import crash_label
from harness.scenario.model import Fault, Load, Plan, Scenario, Setting
from harness.scenario.wire_points import boundary_name, wire_points
from harness.systems.needs import layout_of, system_of
from harness.systems.table import SYSTEMS
from workloads.dialects import DIALECTS
from workloads.errors import InputError
from workloads.loader import with_steps
from workloads.model import Kind, Workload

RATE_PER_S = 20.0  # a crash trial has no schedule; this load is for its replay
STEPS_PER_S = 60.0  # so that the load of a long transaction is light too
DURATION_S = 20.0
LEARNING = "learning its points"  # in place of a point, for a service of the user's
DOWN_S = 0.05
RETENTION_S = 0.3
CONTROL_SETTLE_S = 2.0  # beyond the retry budget; a control may never settle
NO_SUCH_COUNT = 999_999
NOTHING = {"sql": "SELECT 1", "lua": "return"}
REDIS_REFUSAL = "refuse('arranged') return { [params.op_id] = 0 }"  # later steps may name any column
OVERFLOW = "SELECT 9223372036854775807 + 1"  # a number out of range is a refusal, and needs no table
REFUSED = {"sql": OVERFLOW, "lua": REDIS_REFUSAL}

Document = dict[str, Any]

# The needs that nothing can arrange: some transaction must meet them as it is.
_MET_BY: Mapping[Need, Callable[[Transaction], bool]] = {
    Need.TWO_STORES: lambda each: len(each.stores) > 1,
    Need.PREPARE: lambda each: not in_one_phase(each),
    Need.ONE_PHASE: in_one_phase,
    Need.TWO_BRANCHES: lambda each: len({step.store for step in each.steps if not step.api}) > 1,
    Need.CALL: lambda each: any(step.api for step in each.all_steps),
    Need.LAST_RESOURCE: lambda each: last_step(each) is not None,
    Need.INTENT: lambda each: any(step.api for step in each.steps[: each.pivot + 1]),
    Need.FIRST_CALL: lambda each: bool(first_calls(each)),
    Need.SETTLING: settles_calls,
    Need.CALL_CONFIRM: lambda each: any(step.api and step.confirm for step in each.steps),
}
# The needs that a changed copy can meet, but only of some transactions.
_ARRANGED_IN: Mapping[Need, Callable[[Transaction], bool]] = {
    Need.UNDO: lambda each: each.pivot > 0,
    Need.CONFIRM: lambda each: each.pivot > 0,
    Need.CALL_UNDO: lambda each: each.pivot > 0 and bool(first_calls(each)),
    Need.CALL_FOLLOW_UP: settles_calls,
    Need.PARKED_CALL: settles_calls,
}


# The needs that the matrix meets by adding to a transaction, unless it has that already.
_HAD_BY: Mapping[Need, Callable[[Transaction], bool]] = {
    Need.CONFIRM: lambda each: any(step.confirm for step in each.steps),
    Need.FOLLOW_UP: lambda each: len(each.all_steps) > len(each.steps),
    Need.PARKED_FOLLOW_UP: lambda each: len(each.all_steps) > len(each.steps),
    Need.PARKING: lambda each: len(each.steps) > 1,
}


class _Aim(NamedTuple):
    """What a trial runs so that an operation reaches its point."""

    workload: Workload
    transaction: str | None = None  # of the operation to hold; None is any


def crash_scenario(scenario: Scenario, only: Collection[str] = ()) -> Scenario:
    """Each setting of the scenario once, without its own faults, at every point or `only` at these."""
    plans = [plan for plan in scenario.plans if plan.repeat == 0]
    known = {point.name for plan in plans for point in (*system_of(plan).points, *_on_the_wire(plan))}
    for name in only:
        if name not in known and not any(layout_of(plan).service for plan in plans):
            raise InputError(
                f"--point: none of these protocols has a point {name!r}; see indoubt list --points"
            )
    trials = []
    for plan in plans:
        if layout_of(plan).service:
            setting = replace(plan.setting, faults=(), chaos_every_s=None, slo={})
            labels = {**plan.labels, "point": LEARNING}
            trials.append(replace(plan, setting=setting, adaptive=False, labels=labels))
        else:
            trials += _trials(plan, only)
            asked = (point for point in _on_the_wire(plan) if point.name in only)
            trials += [_trial(plan, _Aim(plan.setting.workload), point) for point in asked]
    if not trials:
        raise InputError(f"{scenario.source}: no operation of this workload can reach those points")
    return replace(scenario, plans=tuple(trials), baselines=(), questions=())


def crash_points(scenario: Scenario) -> dict[str, list[str]]:
    """The labels of each design's whole matrix, where its protocol declares its points."""
    labels: dict[str, dict[str, None]] = {}
    for plan in scenario.plans:
        if plan.repeat == 0 and not layout_of(plan).service:
            found = (crash_label(trial.labels["point"], trial.transaction) for trial in _trials(plan, ()))
            labels.setdefault(plan.design, {}).update(dict.fromkeys(found))
    return {design: list(each) for design, each in labels.items()}


def within_reach(plan: Plan) -> dict[str, str]:
    """The declared points that the workload can reach as it is, each with what has to happen first."""
    workload = plan.setting.workload

    @cache
    def can_meet(need: Need) -> bool:
        own = (kind.transaction for kind in _own(workload))
        having = (each for each in own if need not in _HAD_BY or _HAD_BY[need](each))
        return any(_arrange(workload, each.name, need) for each in having)

    found = {}
    for point in system_of(plan).points:
        if can_meet(_needs(plan, point)):
            is_usual = point.needs in (*_MET_BY, Need.CONFIRM, Need.FOLLOW_UP)
            found[point.name] = "an earlier crash" if point.after else "" if is_usual else str(point.needs)
    return found


def can_share_servers(plans: Collection[Plan]) -> bool:
    """Whether these crash trials cannot disturb one another.

    A user's service may have fixed ports. A log relay's new slot waits for every prepared branch on its
    server. Redis has one durability for all its trials.
    """
    if any(layout.service or layout.tailed for layout in map(layout_of, plans)):
        return False
    return len({plan.setting.appendfsync for plan in plans}) == 1


def _trials(plan: Plan, only: Collection[str]) -> Iterator[Plan]:
    """A chore is crashed once. Any other point is crashed once for each transaction that can reach it."""
    workload = plan.setting.workload
    names = list(dict.fromkeys(kind.transaction.name for kind in _own(workload)))
    arrange = cache(partial(_arrange, workload))
    if plan.setting.wire and not only:
        for name in names:
            if aim := arrange(name, Need.NOTHING):
                for point in _commits(plan, _own(workload, name)):
                    yield _trial(plan, aim, point, name if len(names) > 1 else None)
        return
    for point in _points(plan.protocol, only):
        aims = {name: aim for name in names if (aim := arrange(name, _needs(plan, point)))}
        for name, aim in aims.items():
            if point.chore:
                yield _trial(plan, _Aim(aim.workload), point)
                break
            yield _trial(plan, aim, point, name if len(names) > 1 else None)


def _trial(plan: Plan, aim: _Aim, point: Point, transaction: str | None = None) -> Plan:
    setting, labels = _setting(plan, aim, point), {**plan.labels, "point": point.name}
    return replace(plan, setting=setting, adaptive=False, labels=labels, transaction=transaction)


def _on_the_wire(plan: Plan) -> list[Point]:
    """The points that `network.wire` adds to a protocol's own."""
    own = {point.name for point in system_of(plan).points}
    names = wire_points(plan.setting.workload) if plan.setting.wire else []
    return [Point(name) for name in names if name not in own]


def _commits(plan: Plan, kinds: Collection[Kind]) -> list[Point]:
    """The points of the wire that a whole operation passes: round each store's prepare and first commit."""
    workload, names = plan.setting.workload, []
    for transaction in (kind.transaction for kind in kinds):
        verbs = ("prepare", "commit") if system_of(plan).prepares_for(transaction) else ("commit",)
        own = (step.store for step in transaction.steps if not step.api)
        stores = [store for store in own if workload.stores[store].engine in DIALECTS]
        for verb, store, side in product(verbs, stores, ("before", "after")):
            names.append(f"{side}-{boundary_name(verb, store, 1)}")
        if len(transaction.stores) > 1:
            names.append(HALF_DONE)
    return [Point(name) for name in dict.fromkeys(names)]


def _points(name: str, only: Collection[str]) -> Iterator[Point]:
    system = SYSTEMS[name]
    chosen = only or system.crash_at
    return (point for point in system.points if chosen is None or point.name in chosen)


def _needs(plan: Plan, point: Point) -> Need:
    """What it needs of a transaction. A vote can be lost by any that gets as far as voting."""
    system = SYSTEMS[plan.protocol]
    if point.needs is Need.LOST_VOTE:
        return next(each.needs for each in system.points if each.name == system.lose_vote_at)
    return point.needs


def _own(workload: Workload, name: str | None = None) -> list[Kind]:
    """The kinds that a protocol is sent: all, or those of one transaction."""
    sent = (kind for kind in workload.kinds if not kind.bystander and kind.weight > 0)
    return [kind for kind in sent if name in (None, kind.transaction.name)]


def _setting(plan: Plan, aim: _Aim, point: Point) -> Setting:
    setting, tuning, system = plan.setting, plan.setting.tuning, system_of(plan)
    workload, own = aim.workload, [kind.transaction for kind in _own(*aim)]
    at_s, earlier = 0.0, []
    if point.needs is Need.PRUNING:
        tuning, at_s = replace(tuning, retention_s=RETENTION_S), RETENTION_S
    elif point.needs is Need.LOST_VOTE:
        used = (step for each in filter(system.prepares_for, own) for step in each.steps)
        store = min(used, key=lambda step: step.api).store
        earlier.append(Fault("drop-reply", setting.server_of(store), point=system.lose_vote_at))
    if after := _earlier_crash(plan, own, point):
        earlier.append(Fault("kill", "coordinator", for_s=DOWN_S, point=after))
    faults = (*earlier, Fault("kill", WHOEVER, at_s, DOWN_S, point.name))
    steps = max(len(kind.transaction.all_steps) for kind in workload.kinds)
    rate_per_s = min(setting.load.rate_per_s or RATE_PER_S, RATE_PER_S, STEPS_PER_S / steps)
    slow_s = max(slowest_s(kind.transaction.all_steps) for kind in workload.kinds)
    settle_s = setting.settle_timeout_s
    if not system.recovers:
        settle_s = min(settle_s, tuning.retry_budget_s + slow_s + CONTROL_SETTLE_S)
    return replace(
        setting,
        workload=workload,
        load=Load(rate_per_s, None, DURATION_S + slow_s, 0, setting.load.timeout_s, setting.load.retries),
        settle_timeout_s=settle_s,
        tuning=tuning,
        faults=tuple(replace(fault, transaction=aim.transaction) for fault in faults),
        chaos_every_s=None,
        slo={},
    )


def _earlier_crash(plan: Plan, own: Collection[Transaction], point: Point) -> str | None:
    declared = any(each.name == point.after_if_calling for each in system_of(plan).points)
    return point.after_if_calling if declared and any(map(_MET_BY[Need.LAST_RESOURCE], own)) else point.after


def _arrange(workload: Workload, name: str, need: Need) -> _Aim | None:
    """The workload in which half of all operations are this transaction, or a copy that meets the need.

    The other half stay, since it may depend on what they do. None if it can never meet the need.
    """
    kinds, weight = _own(workload, name), sum(kind.weight for kind in _own(workload))
    if need in _MET_BY and not any(_MET_BY[need](kind.transaction) for kind in kinds):
        return None
    document: Document = deepcopy(dict(workload.document))
    if "transaction" not in document:
        document["transaction"] = [{"name": name, "step": document.pop("step")}]
    table = _named(document, "transaction")[name]
    if need in (Need.NOTHING, Need.PRUNING, *_MET_BY):
        if len(kinds) == len(_own(workload)):
            return _Aim(workload)
        table["weight"] = weight
        return _Aim(with_steps(workload, document), name)
    if need in _ARRANGED_IN and not (kinds := [k for k in kinds if _ARRANGED_IN[need](k.transaction)]):
        return None
    longest = max(kinds, key=lambda kind: (len(kind.transaction.stores) > 1, kind.transaction.pivot))
    if not (extra := _changed(workload, longest.transaction, deepcopy(table), need)):
        return None
    document["transaction"].append(extra | {"name": need.kind, "weight": weight})
    return _Aim(with_steps(workload, document), need.kind)


def _named(owner: Document, key: str) -> dict[str, Document]:
    return {" ".join(table["name"].split()): table for table in owner[key]}


def _changed(workload: Workload, transaction: Transaction, extra: Document, need: Need) -> Document | None:
    """`extra` is a copy of the transaction's table. Returns it, changed to meet the need, if it can."""
    languages = [str(traits(workload.stores[step.store].engine).language) for step in transaction.steps]
    if need is Need.REDIS_UNDO and "lua" not in languages[: transaction.pivot]:
        return None
    steps = [_named(extra, "step")[step.name] for step in transaction.steps]  # it may be one branch
    first = transaction.steps[0].store
    nothing, refuses = (
        NOTHING[languages[0]],
        need in (Need.REFUSAL, Need.UNDO, Need.REDIS_UNDO, Need.CALL_UNDO),
    )
    if refuses and languages[transaction.pivot] == "lua":
        steps[transaction.pivot]["do"] = REDIS_REFUSAL
    elif refuses:
        steps[transaction.pivot]["rows"] = NO_SUCH_COUNT
    elif need is Need.TIMEOUT:
        steps[transaction.pivot].update(delay="1s", timeout="100ms")
    elif need is Need.EXPIRY:  # it finds itself late while its cancel is still being saved
        steps[transaction.pivot].update(delay="1ms", timeout="1ms")
    elif need in (Need.PARKING, Need.PARKED_FOLLOW_UP):
        # It stops halfway, so it must change no data: the invariants are judged as in any other trial.
        last: Document = {
            "name": "refused",
            "store": transaction.steps[-1].store,
            "do": REFUSED[languages[-1]],
        }
        last |= {"after_commit": True} if need is Need.PARKED_FOLLOW_UP else {}
        extra["step"] = [{"name": "nothing", "store": first, "do": nothing}, last]
    elif need is Need.PARKED_CALL:
        store, language = next((s.store, languages[s.index]) for s in transaction.steps if s.api)
        extra["step"] = [
            {"name": "nothing", "store": store, "do": NOTHING[language], "undo": REFUSED[language]},
            {"name": "refused", "store": store, "do": REFUSED[language]},
        ]
    elif need is Need.CONFIRM:
        steps[0].setdefault("confirm", nothing)
    else:
        extra["step"].append(
            {"name": "arranged follow-up", "store": first, "do": nothing, "after_commit": True}
        )
    return extra
