"""The crash matrix: one short trial for each point of each protocol, with what that point needs arranged."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from coordinators.model import Transaction
from coordinators.points import Need, Point
from coordinators.retry import slowest_s
from coordinators.twophase.last_resource import last_step
from coordinators.twophase.one_phase import in_one_phase
from harness.faults.targets import WHOEVER
from harness.scenario.model import Fault, Load, Plan, Scenario, Setting
from harness.scenario.wire_points import wire_points
from harness.systems.needs import layout_of, system_of
from harness.systems.table import SYSTEMS
from workloads.errors import InputError
from workloads.loader import with_steps
from workloads.model import Workload

RATE_PER_S = 20.0
STEPS_PER_S = 60.0  # so that the load of a long transaction is light too
WARMUP_S = 0.2
LONGEST_S = 20.0  # the load ends sooner, once the crash has come and gone
LEARNING = "learning its points"
LEARNING_S = 5.0
DOWN_S = 0.2
RETENTION_S = 1.0
CONTROL_SETTLE_S = 2.0  # beyond the retry budget; a control may never settle
NO_SUCH_COUNT = 999_999
NOTHING = {"postgres": "SELECT 1", "mysql": "SELECT 1", "redis": "return"}
REDIS_REFUSAL = "refuse('arranged') return { [params.op_id] = 0 }"  # later steps may name any column
OVERFLOW = "SELECT 9223372036854775807 + 1"  # a number out of range is a refusal, and needs no table
REFUSED = {"postgres": OVERFLOW, "mysql": OVERFLOW, "redis": REDIS_REFUSAL}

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
}


def crash_scenario(scenario: Scenario, only: Collection[str] = ()) -> Scenario:
    """Each setting of the scenario once, without its own faults, at every point or `only` at these."""
    plans = [plan for plan in scenario.plans if plan.repeat == 0]
    known = {name for plan in plans for name in _names(plan)}
    for name in only:
        if name not in known:
            raise InputError(
                f"--point: none of these protocols has a point {name!r}; see indoubt list --points"
            )
    arranged: dict[tuple[int, Need], Workload | None] = {}
    trials = []
    for plan in plans:
        if layout_of(plan).wired:
            trials += [at_wire_point(plan, name) for name in only if name in _names(plan)]
            trials += [] if only else [_learning(plan)]
            continue
        for point in _points(plan.protocol, only):
            if point.needs is Need.LOST_VOTE and not _can_lose_vote(plan):
                continue
            key = id(plan.setting.workload), point.needs
            if key not in arranged:
                arranged[key] = _arrange(plan.setting.workload, point.needs)
            if workload := arranged[key]:
                setting = _setting(plan, workload, point)
                trials.append(
                    replace(
                        plan, setting=setting, adaptive=False, labels={**plan.labels, "point": point.name}
                    )
                )
    if not trials:
        raise InputError(f"{scenario.source}: no operation of this workload can reach those points")
    return replace(scenario, plans=tuple(trials), baselines=(), questions=())


def at_wire_point(plan: Plan, name: str) -> Plan:
    setting = _setting(plan, plan.setting.workload, Point(name))
    return replace(plan, setting=setting, adaptive=False, labels={**plan.labels, "point": name})


def _learning(plan: Plan) -> Plan:
    """It has no fault, and stands for a trial at each point that it will reach."""
    plan = at_wire_point(plan, LEARNING)
    load = replace(plan.setting.load, duration_s=LEARNING_S)
    return replace(plan, setting=replace(plan.setting, load=load, faults=()))


def _names(plan: Plan) -> list[str]:
    if layout_of(plan).wired:
        return wire_points(plan.setting.workload)
    return [point.name for point in system_of(plan).points]


def _points(name: str, only: Collection[str]) -> Iterator[Point]:
    system = SYSTEMS[name]
    chosen = only or system.crash_at
    return (point for point in system.points if chosen is None or point.name in chosen)


def _can_lose_vote(plan: Plan) -> bool:
    system = SYSTEMS[plan.protocol]
    needs = next(point.needs for point in system.points if point.name == system.lose_vote_at)
    return _arrange(plan.setting.workload, needs) is not None


def _setting(plan: Plan, workload: Workload, point: Point) -> Setting:
    setting, tuning, system = plan.setting, plan.setting.tuning, system_of(plan)
    at_s, earlier = 0.0, []
    if point.needs is Need.PRUNING:
        tuning, at_s = replace(tuning, retention_s=RETENTION_S), RETENTION_S
    elif point.needs is Need.LOST_VOTE:
        own = (kind.transaction for kind in workload.kinds if not kind.bystander and kind.weight > 0)
        used = (step for each in filter(system.prepares_for, own) for step in each.steps)
        store = min(used, key=lambda step: step.api).store
        earlier.append(Fault("drop-reply", setting.server_of(store), point=system.lose_vote_at))
    if after := _earlier_crash(plan, workload, point):
        earlier.append(Fault("kill", "coordinator", for_s=DOWN_S, point=after))
    steps = max(len(kind.transaction.all_steps) for kind in workload.kinds)
    rate_per_s = min(setting.load.rate_per_s or RATE_PER_S, RATE_PER_S, STEPS_PER_S / steps)
    slow_s = max(slowest_s(kind.transaction.all_steps) for kind in workload.kinds)
    settle_s = setting.settle_timeout_s
    if not system.recovers:
        settle_s = min(settle_s, tuning.retry_budget_s + slow_s + CONTROL_SETTLE_S)
    return replace(
        setting,
        workload=workload,
        load=Load(
            rate_per_s, None, LONGEST_S + slow_s, WARMUP_S, setting.load.timeout_s, setting.load.retries
        ),
        settle_timeout_s=settle_s,
        tuning=tuning,
        faults=(*earlier, Fault("kill", WHOEVER, at_s, DOWN_S, point.name)),
        chaos_every_s=None,
        slo={},
    )


def _earlier_crash(plan: Plan, workload: Workload, point: Point) -> str | None:
    declared = any(each.name == point.after_if_calling for each in system_of(plan).points)
    return point.after_if_calling if declared and _arrange(workload, Need.LAST_RESOURCE) else point.after


def _arrange(workload: Workload, need: Need) -> Workload | None:
    """The workload with one more kind of operation, a changed copy of its longest, that meets the need.

    None if nothing in this workload can.
    """
    kinds = [kind for kind in workload.kinds if not kind.bystander and kind.weight > 0]
    model = max(
        kinds, key=lambda kind: (len(kind.transaction.stores) > 1, kind.transaction.pivot, kind.weight)
    )
    transaction = model.transaction
    if need in (Need.NOTHING, Need.PRUNING, Need.LOST_VOTE):
        return workload
    if need in _MET_BY:
        return workload if any(_MET_BY[need](kind.transaction) for kind in kinds) else None
    if need in (Need.UNDO, Need.CONFIRM) and transaction.pivot == 0:
        return None
    engines = [workload.stores[step.store].engine for step in transaction.steps]
    if need is Need.REDIS_UNDO and "redis" not in engines[: transaction.pivot]:
        return None
    document: Document = deepcopy(dict(workload.document))
    if "transaction" not in document:
        document["transaction"] = [{"name": transaction.name, "step": document.pop("step")}]
    extra = deepcopy(document["transaction"][transaction.index])
    extra.update(name=need.kind, weight=sum(kind.weight for kind in kinds) / 3)
    document["transaction"].append(extra)
    steps, first = extra["step"], transaction.steps[0].store
    nothing, refuses = NOTHING[engines[0]], need in (Need.REFUSAL, Need.UNDO, Need.REDIS_UNDO)
    if refuses and engines[transaction.pivot] == "redis":
        steps[transaction.pivot]["do"] = REDIS_REFUSAL
    elif refuses:
        steps[transaction.pivot]["rows"] = NO_SUCH_COUNT
    elif need is Need.TIMEOUT:
        steps[transaction.pivot].update(delay="1s", timeout="100ms")
    elif need is Need.EXPIRY:  # it finds itself late while its cancel is still being saved
        steps[transaction.pivot].update(delay="1ms", timeout="1ms")
    elif need in (Need.PARKING, Need.PARKED_FOLLOW_UP):
        # It stops halfway, so it must change no data: the invariants are judged as in any other trial.
        last: Document = {"name": "refused", "store": transaction.steps[-1].store, "do": REFUSED[engines[-1]]}
        last |= {"after_commit": True} if need is Need.PARKED_FOLLOW_UP else {}
        extra["step"] = [{"name": "nothing", "store": first, "do": nothing}, last]
    elif need is Need.CONFIRM:
        steps[0].setdefault("confirm", nothing)
    else:
        steps.append({"name": "arranged follow-up", "store": first, "do": nothing, "after_commit": True})
    return with_steps(workload, document)
