"""Studies whose answer is known."""

from pathlib import Path

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.study import Study
from harness.runfolder.records import FaultRecord, Run
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic

SLO = {"reply_p99": 0.1}
P99 = {"reply_p99": 0.3}


def decided(*runs, **fields):
    """Each run is its trials, or a command and its trials."""
    runs = [run if isinstance(run, tuple) else ("run", run) for run in runs]
    records = [
        Run(
            **{"command": command, "scenario": "known", "started": "2026", "planned_trials": len(own)}
            | fields
        )
        for command, own in runs
    ]
    analysed = [
        AnalysedTrial(index, Path(), planted.trial, found.summary, found.timeline, found.histograms)
        for index, (_, own) in enumerate(runs)
        for planted in own
        if (found := planted.analyse())
    ]
    return Decision(Study(records, analysed))


def trials(*cases, repeats=3, slo=SLO, **fields):
    """A case gives each protocol's time in ms, or its arguments."""
    cases = [
        (
            {"skew": index} if len(cases) > 1 else {},
            {name: own if isinstance(own, dict) else {"ms": own} for name, own in case.items()},
        )
        for index, case in enumerate(cases)
    ]
    return synthetic.grid(cases, repeats, slo=slo, **{"ops": 100} | fields)


def timed(protocol, parts, slo=P99, kind=0, **fields):
    """`parts` are (how many, ms) or (how many, ms, outcome)."""
    planted = Planted(protocol, slo=slo, **fields).op("applied", at=0.5, did="do0 do1")
    for part, (count, ms, *told) in enumerate(parts):
        for n in range(count):
            planted.op(f"{part}-{n}", *(told or ["rejected"]), answered=2 + ms / 1000, kind=kind)
    return planted


def repeated(protocol, *repeats, **fields):
    return [timed(protocol, parts, repeat=n, **fields) for n, parts in enumerate(repeats)]


def steady(protocol, *times_ms, **fields):
    return repeated(protocol, *([(300, ms)] for ms in times_ms), **fields)


def fault(fired, kind="pause"):
    return [FaultRecord(kind=kind, target="mysql", point="half-done", fired=fired)]


def judgements(decision, design="saga"):
    return {each.objective: each for each in decision.study.comparisons[0].repeats[design].judgements}


def statuses(decision, design="saga"):
    return {name: each.status for name, each in judgements(decision, design).items()}


def named(decision):
    """Every design that is chosen: overall, or at any setting."""
    conclusions = (decision.conclusion, *map(decision.at, decision.study.comparisons))
    return {each.chosen for each in conclusions if each} - {None}
