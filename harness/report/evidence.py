"""How far the evidence goes: what held during the run, and what was not tested."""

from collections.abc import Sequence

from harness.analysis.judging.decision import stopped_early
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.measures.figures import SATURATED
from harness.analysis.wording import as_written, counted, duration, listed, percent
from harness.report.cells import most
from harness.report.document import Cell, Points

_NO_CONTROL = Cell("No control was caught, so this run does not show the audit at work.", tone="quiet")


def checks(study: Study) -> Points:
    ran = [entry for entry in study.entries if entry.trial.not_applicable is None]
    points = [Cell(text, tone="unsure") for text in stopped_early(study)]
    if ran:
        points += [
            *_faults_fired(ran),
            *controls_caught(study),
            _generator(ran),
            _cpu(ran),
            *_repeats(study),
        ]
    return Points("Does the evidence hold?", points)


def _faults_fired(entries: Sequence[Entry]) -> list[Cell]:
    faults = [fault for entry in entries for fault in entry.trial.faults]
    fired = [fault.fired and not fault.met_nothing for fault in faults if fault.fired is not None]
    text = f"{sum(fired):,} of {counted(len(fired), 'fault')} fired."
    if others := sum(fault.fired is None for fault in faults):
        text += f" {others:,} more did not apply to the protocol tried."
    return [Cell(text, tone="unsure" if not all(fired) else "quiet" if others else "good")] if fired else []


def controls_caught(study: Study) -> list[Cell]:
    entries = study.entries
    caught = {e.trial.protocol for e in entries if e.trial.control and e.summary.verdict == "violated"}
    # A control is safe until a fault strikes, and an unsafe variant may be safe under some protocols.
    struck = {e.trial.protocol for e in entries if any(fault.fired for fault in e.trial.faults)}
    controls = [
        name for name in study.protocols if name in caught or name in struck.intersection(study.controls)
    ]
    if not controls:
        return [] if any(entry.summary.verdict == "violated" for entry in entries) else [_NO_CONTROL]
    text = f"The audit caught {len(caught)} of {counted(len(controls), 'control')}"
    if free := [name for name in controls if name not in caught]:
        return [Cell(f"{text}; nothing broke {listed(free)}.", tone="unsure")]
    return [Cell(f"{text}.", tone="good")]


def _generator(entries: Sequence[Entry]) -> Cell:
    late = sum(not entry.summary.generator.on_time for entry in entries)
    if late:
        text = (
            f"The load generator was late or lost operations in {late} of {counted(len(entries), 'trial')}."
        )
        return Cell(text, tone="unsure")
    lag_ms = most(entry.summary.generator.lag_ms.p99 for entry in entries) or 0
    return Cell(f"The load generator was on time (p99 lag at most {duration(lag_ms)}).", tone="good")


def _cpu(entries: Sequence[Entry]) -> Cell:
    busy = [entry.trial.cost.machine_busy for entry in entries if entry.trial.cost.machine_busy is not None]
    if not busy:
        return Cell("CPU use was not measured.", tone="quiet")
    if saturated := sum(share >= SATURATED for share in busy):
        trials = counted(len(entries), "trial")
        return Cell(
            f"The CPU was saturated in {saturated} of {trials}, which affects timings.", tone="unsure"
        )
    where = f" in the {len(busy)} of {len(entries)} trials that measured it" * (len(busy) < len(entries))
    return Cell(
        f"The CPU was not saturated{where} (at most {percent(round(max(busy), 2))} busy).", tone="good"
    )


def _repeats(study: Study) -> list[Cell]:
    counts = [len(group.entries) for _, group in study.groups]
    if not counts:
        return []
    if max(counts) == 1:
        return [Cell("One repeat: figures have no interval, and may differ by chance.", tone="quiet")]
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return [Cell(f"Intervals come from {span} repeats.", tone="good" if min(counts) > 1 else "unsure")]


def untested(study: Study) -> Points:
    trials = [entry.trial for entry in study.entries]
    struck = {fault.kind for trial in trials for fault in trial.faults if fault.fired}
    kinds = dict.fromkeys(kind for run in study.runs for kind in run.fault_kinds if kind != "failover")
    points = [
        "Power loss. A killed process (kill -9) leaves the operating system's cache intact.",
    ]
    modes = {fault.standby for trial in trials for fault in trial.faults if fault.fired and fault.standby}
    if not modes:
        points.append("Database failover. No standby was promoted.")
    elif modes == {"sync"}:
        points.append("Failover to an asynchronous standby, which can lose what was committed.")
    if not struck:
        points.append("Failures. No fault struck in this run.")
    elif others := [kind for kind in kinds if kind not in struck]:
        points.append(f"Faults of kind {listed(others, 9)}.")
    if struck and not study.crashes:
        points.append("A crash at every protocol point, which is what indoubt crash does.")
    if all(not as_written(t.scenario.get("network.rtt", 0)).strip("0.ms") for t in trials):
        points.append("Distance. No network delay was added between sites.")
    return Points("Not tested", [Cell(text) for text in points])
