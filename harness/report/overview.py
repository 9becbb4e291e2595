"""The first screen: the answer, what happened, and how far the evidence goes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from harness.analysis.decision import Decision, stopped_early
from harness.analysis.figures import SATURATED
from harness.analysis.study import METRICS, Entry, Group, Study, setting_name, worst_verdict
from harness.analysis.wording import VIOLATION_MEANINGS, as_written, counted, duration, listed, percent
from harness.report import cells
from harness.report.cells import TONES, capital, most
from harness.report.document import Cell, Points, Table, Tone, table
from harness.scenario import FaultKind

_COMPARED = ("goodput", "success", "reply_p50", "reply_p99", "settle_p99", "in_doubt_max", "exposed_max")
_SIDE_BY_SIDE = 4


def _by_protocol(study: Study) -> dict[str, list[Entry]]:
    return {name: [e for e in study.entries if e.trial.protocol == name] for name in study.protocols}


def context(study: Study) -> str:
    trials = [entry.trial for entry in study.entries]
    loads = dict.fromkeys(trial.rate_per_s for trial in trials)
    rates = listed(f"{rate:g}" for rate in sorted(rate for rate in loads if rate))
    parts = [
        f"Workload {listed(dict.fromkeys(trial.workload for trial in trials))}" if trials else "",
        f"{rates} arrivals a second" if rates else "",
        "a closed loop of clients" if None in loads else "",
        counted(len(trials), "trial"),
        counted(sum(entry.summary["scheduled"] for entry in study.entries), "operation"),
        f"run on {listed(dict.fromkeys(run.started[:10] for run in study.runs))}",
    ]
    return " · ".join(filter(None, parts))


def headline(study: Study, decision: Decision) -> tuple[str, Tone]:
    if decision.by_setting:
        tone: Tone = {0: TONES["met"], 1: TONES["missed"]}.get(decision.exit_status, "unsure")
        return decision.choice.reason, tone
    verdicts: dict[str, list[str]] = {}
    for name, entries in _by_protocol(study).items():
        proper = [entry for entry in entries if not entry.trial.control]
        verdicts.setdefault(worst_verdict(proper or entries), []).append(
            name if proper else f"{name} (a control)"
        )
        if proper and any(e.trial.control and e.summary["verdict"] == "violated" for e in entries):
            verdicts.setdefault("variant", []).append(name)
    endings = {
        "consistent": "{} stayed consistent.",
        "violated": "The audit found violations under {}.",
        "variant": "A variant that is unsafe on purpose was caught under {}.",
        "inconclusive": "The evidence on {} is inconclusive.",
        "not-applicable": "{} could not be tried on this workload.",
    }
    text = " ".join(
        form.format(listed(verdicts[key], 11)) for key, form in endings.items() if key in verdicts
    )
    tones: dict[int, Tone] = {0: "", 1: "bad"}
    return text or decision.choice.reason, tones.get(decision.exit_status, "unsure")


def happened(study: Study) -> Points:
    points = []
    for name, entries in _by_protocol(study).items():
        ran = [entry for entry in entries if entry.trial.not_applicable is None]
        text = f"Not applicable: {entries[0].summary['why']}"
        if ran:
            text = " ".join(filter(None, (_safety(study, ran), _answers(ran), _waits(ran))))
        lead = name + " (a control, unsafe on purpose)" * all(entry.trial.control for entry in entries)
        points.append(Cell(text, lead, protocol=name))
    return Points("What happened", points)


def _safety(study: Study, entries: Sequence[Entry]) -> str:
    verdict = worst_verdict(entries)
    alike = [entry for entry in entries if entry.summary["verdict"] == verdict]
    share = f" in {len(alike)} of {len(entries)} trials" if len(entries) > 1 else ""
    if verdict == "consistent":
        return f"Consistent{share}: every operation took effect whole or not at all."
    if verdict == "inconclusive":
        return f"Inconclusive{share}: {alike[0].summary['why']}."
    places = list(dict.fromkeys(setting_name(study.labels[e]) for e in alike if study.labels[e]))
    where = f" ({listed(places, 2, '; ')})" if places and len(alike) < len(entries) else ""
    totals = sum((Counter(entry.summary["violations"]) for entry in alike), Counter[str]())
    broken = totals.pop("invariant", 0)
    found = [f"{n:,} {name} ({VIOLATION_MEANINGS[name]})" for name, n in totals.items()]
    found += [counted(broken, "broken invariant")] if broken else []
    return f"Violated{share}{where}: {listed(found)}."


def _answers(entries: Sequence[Entry]) -> str:
    told = sum((Counter(entry.summary["outcomes"]) for entry in entries), Counter[str]())
    words = {
        "committed": "committed",
        "rejected": "rejected by a rule",
        "aborted": "given up by the protocol",
        "unknown": "not answered in time",
    }
    parts = listed(f"{told[outcome]:,} {word}" for outcome, word in words.items() if told[outcome])
    return f"Of {told.total():,}: {parts}." if told else ""


def _waits(entries: Sequence[Entry]) -> str:
    parts = []
    for key, state in (
        ("in_doubt_ms", "in doubt, holding locks,"),
        ("exposed_ms", "exposed, visibly half done,"),
    ):
        timings = [entry.summary[key] for entry in entries if entry.summary[key]]
        if longest := most(timing["max"] for timing in timings):
            still = any(timing["open"] for timing in timings)
            parts.append(
                f"{state} " + ("until the trial ended" if still else f"for up to {duration(longest)}")
            )
    return f"Operations were {', and '.join(parts)}." if parts else ""


def _compared(groups: Sequence[Group]) -> list[str]:
    extra = [name for name in ("bystander_success", "torn_reads") if any(g.exists(name) for g in groups)]
    return [*_COMPARED, *extra]


def comparison(study: Study) -> Table | None:
    groups = [group for _, group in study.groups]
    if not groups:
        return None
    narrow = len(study.settings) == 1 and len(groups) <= _SIDE_BY_SIDE
    names = _compared(groups) if narrow else _COMPARED
    rows = [
        cells.identity(study, setting, group) | {"Audit": cells.verdict(group)} | cells.metrics(group, *names)
        for setting, group in study.groups
    ]
    return table("comparison", "Comparison", rows, cells.how_to_read(groups, names))[0]


def on_its_side(found: Table) -> Table:
    """A column for each protocol, which is easier to compare when there are few."""
    if found.head[0].text != "Protocol" or len(found.rows) > _SIDE_BY_SIDE:
        return found
    head, *rows = zip(found.head, *found.rows, strict=True)
    return replace(found, head=[Cell(""), *head[1:]], rows=rows)


def limit_text(group: Group, name: str) -> str:
    metric = METRICS[name]
    return f"{metric.label} {'≥' if metric.more_is_better else '≤'} {metric.text(group.limits[name])}"


def objectives(study: Study, decision: Decision) -> Table | None:
    if not decision.by_setting:
        return None
    groups = [group for setting in decision.by_setting for group in setting.candidates]
    head = [cells.protocol(name) for name in dict.fromkeys(group.protocol for group in groups)]
    if len(decision.by_setting) == 1:
        rows = [[Cell("No violation"), *(cells.verdict(group) for group in groups)]]
        for name in groups[0].limits:
            rows.append([Cell(capital(limit_text(groups[0], name))), *(_objective(g, name) for g in groups)])
        caption = cells.how_to_read(groups, list(groups[0].limits))
        return Table("objectives", "Objectives", [Cell("Objective"), *head], rows, caption)
    rows = [
        [
            Cell(setting.name),
            *(_standing(setting.groups.get(column.text)) for column in head),
            cells.protocol(choice.protocol)
            if choice.protocol
            else Cell("tie" if choice.qualified else "none"),
        ]
        for setting, choice in decision.by_setting.items()
    ]
    limits = dict.fromkeys(limit_text(group, name) for group in groups for name in group.limits)
    caption = f"Objectives: {'; '.join(limits)}."
    if all(len(group.entries) == 1 for group in groups):
        caption += " One repeat, so each is judged on the measured value, with no interval."
    return Table("objectives", "Objectives", [Cell("Setting"), *head, Cell("Choice")], rows, caption)


def _objective(group: Group, name: str) -> Cell:
    status, value = group.objective(name), cells.metric(group, name)
    text = value.text if value.numbers else "none" if group.values(name) else "not measured"
    return Cell(f"{status}: {text}", value.note, TONES[status])


def _standing(group: Group | None) -> Cell:
    if group is None or group.status is None:
        return cells.BLANK
    if group.control:
        return Cell("control", group.verdict, "quiet")
    short = [] if group.status == "met" else [METRICS[name].label for name in group.objectives(group.status)]
    short += [group.verdict] * (group.verdict != "consistent")
    return Cell(group.status, ", ".join(short), TONES[group.status])


def evidence(study: Study) -> Points:
    ran = [entry for entry in study.entries if entry.trial.not_applicable is None]
    points = [Cell(text, tone="unsure") for text in stopped_early(study)]
    if ran:
        points += [*_faults_fired(ran), *_controls_caught(ran), _generator(ran), _cpu(ran), *_repeats(study)]
    notes = Counter(text for entry in ran for text in entry.trial.warnings)
    points += [Cell(f"{text} ({counted(n, 'trial')})", tone="unsure") for text, n in notes.most_common(3)]
    return Points("Does the evidence hold?", points)


def _faults_fired(entries: Sequence[Entry]) -> list[Cell]:
    fired = [f.fired for entry in entries for f in entry.trial.faults if f.fired is not None]
    text = f"{sum(fired):,} of {counted(len(fired), 'fault')} fired."
    return [Cell(text, tone="good" if all(fired) else "unsure")] if fired else []


def _controls_caught(entries: Sequence[Entry]) -> list[Cell]:
    controls = dict.fromkeys(entry.trial.protocol for entry in entries if entry.trial.control)
    caught = {e.trial.protocol for e in entries if e.trial.control and e.summary["verdict"] == "violated"}
    if not controls:
        return [Cell("No control ran, so this run does not show the audit catching anything.", tone="quiet")]
    text = f"The audit caught {len(caught)} of {counted(len(controls), 'control')}"
    if free := [name for name in controls if name not in caught]:
        return [Cell(f"{text}; nothing broke {listed(free)}.", tone="unsure")]
    return [Cell(f"{text}.", tone="good")]


def _generator(entries: Sequence[Entry]) -> Cell:
    late = sum(not entry.summary["generator"]["on_time"] for entry in entries)
    if late:
        text = (
            f"The load generator was late or lost operations in {late} of {counted(len(entries), 'trial')}."
        )
        return Cell(text, tone="unsure")
    lag_ms = most(entry.summary["generator"]["lag_ms"]["p99"] for entry in entries) or 0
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
    return Cell(f"The CPU was not saturated (at most {percent(round(max(busy), 2))} busy).", tone="good")


def _repeats(study: Study) -> list[Cell]:
    counts = [len(group.entries) for _, group in study.groups]
    if not counts:
        return []
    if max(counts) == 1:
        return [Cell("One repeat: figures have no interval, and may differ by chance.", tone="unsure")]
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return [Cell(f"Intervals come from {span} repeats.", tone="good" if min(counts) > 1 else "unsure")]


def untested(study: Study) -> Points:
    trials = [entry.trial for entry in study.entries]
    struck = {fault.kind for trial in trials for fault in trial.faults if fault.fired}
    points = [
        "Power loss. A killed process (kill -9) leaves the operating system's cache intact.",
        "Database failover. No replica was promoted.",
    ]
    if not struck:
        points.append("Failures. No fault struck in this run.")
    elif others := [kind for kind in get_args(FaultKind) if kind not in struck]:
        points.append(f"Faults of kind {listed(others, 9)}.")
    if struck and not study.crashes:
        points.append("A crash at every protocol point, which is what indoubt crash does.")
    if all(not as_written(t.scenario.get("network.rtt", 0)).strip("0.ms") for t in trials):
        points.append("Distance. No network delay was added between sites.")
    return Points("Not tested", [Cell(text) for text in points])
