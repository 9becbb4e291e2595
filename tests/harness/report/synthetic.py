"""Whole runs whose answer is known, because the test chose each protocol's speed and faults."""

import html
import io
import random

from rich.console import Console

from harness.runfolder.history import save_run, trial_folder
from harness.runfolder.records import Cost, FaultRecord, InvariantRecord, Run
from tests.harness.analysis.planted import Planted

CONTROLS = ("dual-write", "2pc-no-log", "saga-no-inbox", "saga-no-outbox", "saga-publish-first")


def trial(number, protocol, ms=10.0, outage=False, broken=False, ops=60, point="half-done", **fields):
    """Operations that take about `ms`. An outage holds one of them half done for three seconds."""
    chance = random.Random(f"{number}{protocol}")
    scenario = {"load.rate": ops / 10, "load.timeout": "5s", "network.rtt": "0s", "lease": "2s"}
    fields = {"control": protocol in CONTROLS, "end_s": 11.5, "scenario": scenario} | fields
    planted = Planted(protocol, number=number, rate_per_s=ops / 10, **fields)
    record = planted.trial
    ms *= chance.uniform(0.97, 1.03)
    held = ops * 4 // 10 if outage or broken else None
    for index in range(ops):
        at, took = 1 + index * 10 / ops, ms / 1000 * chance.uniform(0.7, 1.3)
        op_id = f"t{number}-{index}"
        if outage and index != held and 5 <= at < 8.5:
            at, scheduled = 8.5, at
        else:
            scheduled = at
        last = 8.7 if outage and index == held else at + took * 0.9
        outcome = "unknown" if index == held else "committed"
        did = "do0" if broken and index == held else "do0 do1"
        planted.op(op_id, outcome, scheduled, at + took, did)
        if record.prepares:
            for store, done in (("a", at + took * 0.8), ("b", last)):
                times = {"prepare_sent": at, "prepared": at + took / 2, "commit_sent": done - took / 10}
                planted.branch(op_id, store, **times, committed=done)
        else:
            planted.action(op_id, "do0", started=at, applied=at + took * 0.4)
            if did != "do0":
                planted.action(op_id, "do1", started=last - took / 4, applied=last)
            if protocol.startswith("saga"):
                planted.event(at + took / 5, "published", op_id, value=chance.uniform(0.5, 2))
        if index % 4 == 0:
            wait = 1 if outage and record.prepares and 5 <= scheduled < 8 else 0.002
            planted.op(f"t{number}-b{index}", "committed", scheduled, scheduled + wait, "do0", kind=1)
            planted.rows["reads"].append({"t_s": scheduled, "torn": chance.random() < 0.1})
    if outage:
        times = {"struck_s": 5.0 + ms / 1000, "lifted_s": 8.0, "ready_s": 8.5, "op_id": f"t{number}-{held}"}
        record.faults = [FaultRecord(kind="kill", target="coordinator", point=point, fired=True, **times)]
    detail = "1000 before, 993 after" if broken else ""
    record.evidence.invariants = [
        InvariantRecord(
            name="money is conserved", holds=not broken, detail=detail, amount=-7 if broken else 0
        )
    ]
    record.cost = Cost(
        cpu_s={"coordinator": ms / 100, "postgres": 0.1, "mysql": 0.2, "locust": 0.02, "harness": 0.01},
        machine_busy=0.3,
        counts={"commits": 3 * ops, "fsyncs": 4 * ops, "round_trips": 8 * ops},
        processes=["coordinator", "postgres", "mysql"],
        tables=1,
    )
    return planted


def save(folder, trials, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    record = {"command": "run", "scenario": "synthetic", "started": "2026-01-01T00:00:00Z"}
    record |= {"planned_trials": len(trials), "versions": {"indoubt": "0.1.0", "postgres": "18.6"}}
    save_run(folder, Run(**record | fields))
    for planted in trials:
        planted.save(trial_folder(folder, planted.trial.number, planted.trial.protocol))
    return folder


def printed(report):
    console = Console(file=io.StringIO(), width=80)
    report.show(console)
    return console.file.getvalue()


def everywhere(report, text):
    """Whether it is on the terminal, in summary.json's warnings, and above the folds of both reports."""
    places = [
        " ".join(printed(report).split()),
        " ".join(report.summary["warnings"]),
        html.unescape(report.path.read_text().partition("<main")[2].partition("</main>")[0]),
        report.path.with_suffix(".md").read_text().partition("## The evidence")[0].replace("\\", ""),
    ]
    return all(text in place for place in places)


def grid(cases, repeats=3, **fields):
    """`cases` is a list of (settings, {protocol: its arguments to `trial`})."""
    plans = [(r, s, p, own) for r in range(repeats) for s, protocols in cases for p, own in protocols.items()]
    return [
        trial(number, protocol, repeat=repeat, settings=settings, **fields | own)
        for number, (repeat, settings, protocol, own) in enumerate(plans, 1)
    ]
