"""Saved runs that between them come to every conclusion. Each function returns the folders to report on."""

import shutil

from harness.runfolder.records import (
    ApiRecord,
    InvariantRecord,
    KindRecord,
    OffendingRow,
    SearchPlace,
    SearchRange,
    StepRecord,
)
from tests.harness.analysis.planted import Planted
from tests.harness.report.synthetic import grid, save, trial
from tests.support.released import SAVED

SLO = {"reply_p95": 0.1}
SERVERS = {
    "servers": {"postgres": "postgres", "mysql": "mysql"},
    "store_servers": {"a": "postgres", "b": "mysql"},
    "workload_about": "Money moves between two accounts.",
}
KEYS = {"load.rate": 6, "params.account.zipf": [1, 1000], "params.account.skew": 1.5}


def cases(by_case, repeats=2, **fields):
    """`by_case` gives each case's protocols, with their times in ms or their arguments."""
    plans = [
        (
            {"case": case} if case else {},
            {name: own if isinstance(own, dict) else {"ms": own} for name, own in protocols.items()},
        )
        for case, protocols in by_case.items()
    ]
    return grid(plans, repeats, **{"slo": SLO, **SERVERS} | fields)


def study(folder):
    """A search in which 2pc falls behind, an outage with its own objectives, and an unsafe variant."""
    span, trials = SearchRange(key="params.account.skew", easy=1.2, hard=1.4), []

    def add(protocol, repeats, **fields):
        for repeat in range(repeats):
            trials.append(trial(len(trials) + 1, protocol, repeat=repeat, **{"slo": SLO, **SERVERS} | fields))

    for protocol, skew, ms in (("2pc", 1.2, 10), ("2pc", 1.4, 900), ("saga", 1.4, 20)):
        settings = {"case": "hot accounts", span.key: skew}
        keys = KEYS | {"server.mysql.rtt": "2ms", span.key: skew}
        place = SearchPlace(range=span, value=skew)
        add(protocol, 3, ms=ms, settings=settings, scenario=keys, search=place, adaptive=True)
    for protocol, ms in (("2pc", 10), ("saga", 20)):
        outage = {"settings": {"case": "outage"}, "slo": {"in_doubt_max": 1.0}, "ops": 20, "outage": True}
        add(protocol, 2, ms=ms, scenario=KEYS, **outage)
        keys = KEYS | {"variant": "unprotected"}
        unsafe = {"control": True, "broken": protocol == "saga", "ops": 10}
        add(protocol, 1, settings={"case": "iPhone", "variant": "unprotected"}, scenario=keys, **unsafe)
    facts = {"not_modelled": ["PgBouncer"], "fault_kinds": ["kill", "pause"], "machine": {"cores": "2"}}
    return [save(folder, trials, scenario="study", about="Which one?", budget_s=60, **facts)]


def all_miss(folder):
    return [save(folder, cases({"": {"2pc": 900, "saga": 400}}), scenario="slow")]


def one_violation(folder):
    """2pc is consistent and fast when near. Far away it loses a credit, and saga-direct repeats a debit."""
    near = {"2pc": 10, "saga": 20, "saga-direct": 20}
    trials = cases({"near": near, "far": near | {"2pc": {"broken": True}}}, repeats=1)
    trials[-1].op("t6-twice", did="do0 do0 do1")
    return [save(folder, trials, scenario="distance")]


def join(folder):
    """Two workloads of one name, each with a setting that only one design meets."""
    runs = []
    for name, times in (("a", {"2pc": 10, "saga": 900}), ("b", {"2pc": 900, "saga": 10})):
        runs.append(save(folder / name, cases({"": times}, workload_about=f"Workload {name}.")))
        for path in runs[-1].glob("trials/*"):
            (path / "workload.toml").write_text(f'[[step]]\nname = "debit"\ndo = "SELECT {name}"\n')
    return runs


def partial_crash(folder):
    protocols = {"2pc": {}, "saga": {}, "dual-write": {"broken": True}}
    plans = [({"point": "half-done"}, protocols), ({"point": "logged"}, {"2pc": {"point": "logged"}})]
    points = {
        "2pc": ["half-done", "logged", "prepared"],
        "saga": ["half-done", "sent"],
        "dual-write": ["half-done"],
    }
    trials = grid(plans, 1, outage=True, ops=10, **SERVERS)
    return [save(folder, trials, command="crash", scenario="crash", crash_points=points)]


def sweeps(folder):
    """Too few operations to judge a p99, along a sweep of the load."""
    plans = [
        ({"load.rate": rate}, {"2pc": {"ms": rate / 3, "ops": 10}, "saga": {"ms": rate / 1.5, "ops": 10}})
        for rate in (25, 100, 400)
    ]
    trials = grid(plans, 2, slo={"reply_p99": 0.15}, **SERVERS)
    return [save(folder, trials, scenario="sweep", baselines=["2pc"])]


def outage(folder):
    protocols = {"2pc": {}, "saga": {"ms": 25}, "dual-write": {"ms": 5, "broken": True}}
    return [save(folder, grid([({}, protocols)], 1, outage=True, ops=50), baselines=["dual-write"])]


def checkout(folder):
    """Two designs of one saga. Under the plain one the provider errs, and two orders have no seat."""
    hold, pay = StepRecord(name="hold", store="a", undo=True), StepRecord(name="pay", store="card")
    kinds = [
        KindRecord(name="buy", when="when card", steps=[hold, pay]),
        KindRecord(name="buy", when="when gift", steps=[hold], skipped=["pay"]),
    ]
    fields = SERVERS | {
        "apis": {"card": ApiRecord(errors={"429": 0.02}, latency_p50_s=0.2, latency_p99_s=0.6)}
    }
    plain, strict = trials = [
        Planted("saga", kinds, number=number, design=design, scenario={"store.a.isolation": level}, **fields)
        for number, design, level in ((1, "plain", "read committed"), (2, "strict", "serializable"))
    ]
    for planted in trials:
        for index in range(3):
            op_id = f"t{planted.trial.number}-{index}"
            planted.op(op_id, did="do0 do1").action(op_id, "do1", called=2.01, applied=2.05)
        planted.op(f"t{planted.trial.number}-3", kind=1, did="do0")
        planted.trial.evidence.invariants = [InvariantRecord(name="each charge has a seat", holds=True)]
    for op_id in ("t1-0", "t1-1"):
        plain.event(2.02, "erred", op_id, store="card", step=1, verb="do", value=429)
    strict.event(2.02, "not-serialized", "t2-0", store="a", step=0, verb="do", value=0.01)
    broken = plain.trial.evidence.invariants[0]
    broken.holds, broken.amount = False, 2
    broken.rows = [
        OffendingRow(store="card", cells=["t1-1"], op_id="t1-1"),
        OffendingRow(store="card", cells=["order 77"], op_id="t1-2"),
    ]
    return [save(folder, trials, scenario="checkout")]


def released(folder):
    """A real run of the default scenario."""
    return [shutil.copytree(SAVED, folder, dirs_exist_ok=True)]
