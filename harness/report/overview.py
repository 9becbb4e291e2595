"""The first screen: the answer, what happened, and the comparison."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.repeats import planned_faults
from harness.analysis.judging.study import Group, Setting, Study, setting_name, worst_verdict
from harness.analysis.wording import VIOLATION_MEANINGS, counted, listed
from harness.report import cells
from harness.report.answers import bystanders, waits
from harness.report.caveats import spared
from harness.report.document import SIDE_BY_SIDE, Cell, Points, Table, Tone, table

_COMPARED = ("goodput", "success", "reply_p50", "reply_p99", "settle_p99", "in_doubt_max", "exposed_max")
_CONTROL = " (a control)"
_IF_MEASURED = ("bystander_success", "bystander_p99", "torn_reads")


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
        _faults(study),
        counted(len(trials), "trial"),
        counted(sum(entry.summary.scheduled for entry in study.entries), "operation"),
        f"run on {listed(dict.fromkeys(run.started[:10] for run in study.runs))}",
    ]
    return " · ".join(filter(None, parts))


def _faults(study: Study) -> str:
    planned = {planned_faults(entry.trial) for entry in study.entries}
    if len(planned) == 1 and (text := planned.pop()) and text.count(";") < 2:
        ran = [entry.trial for entry in study.entries if entry.trial.not_applicable is None]
        always = all(trial.faults and all(fault.fired for fault in trial.faults) for trial in ran)
        return text + " (which did not strike every trial)" * (not always)
    fired = sum(bool(fault.fired) for entry in study.entries for fault in entry.trial.faults)
    return counted(fired, "fault") if fired else "no fault"


def headline(study: Study, decision: Decision) -> tuple[str, Tone]:
    tones: dict[int, Tone] = {0: "good" if decision.choice.protocol else "", 1: "bad"}
    if decision.by_setting or decision.by_search:
        return decision.choice.reason, tones.get(decision.exit_status, "unsure")
    verdicts: dict[str, list[str]] = {}
    for name, entries in _by_protocol(study).items():
        proper = [entry for entry in entries if not entry.trial.control]
        broken = [entry for entry in proper if entry.summary.verdict == "violated"]
        meant = bool(broken) and all(entry.summary.expected for entry in broken)
        note = " (as the scenario intends)" * meant if proper else _CONTROL
        verdicts.setdefault(worst_verdict(proper or entries), []).append(name + note)
        if proper and any(e.trial.control and e.summary.verdict == "violated" for e in entries):
            verdicts.setdefault("variant", []).append(name)
    endings = {
        "consistent": "{} stayed consistent.",
        "violated": "The audit found violations under {}.",
        "variant": "A variant that is unsafe on purpose was caught under {}.",
        "inconclusive": "The evidence on {} is inconclusive.",
        "not-applicable": "{} could not be tried on this workload.",
    }
    text = " ".join(form.format(_named(verdicts[key])) for key, form in endings.items() if key in verdicts)
    if text and not any(fault.fired for entry in study.entries for fault in entry.trial.faults):
        text += " No fault struck."
    return text or decision.choice.reason, tones.get(decision.exit_status, "unsure")


def _named(names: Sequence[str]) -> str:
    controls = [name for name in names if name.endswith(_CONTROL)]
    if len(controls) > 2:
        names = [*(name for name in names if name not in controls), f"{len(controls)} controls"]
    return listed(names, 11)


def happened(study: Study) -> Points:
    points = []
    for name, entries in _by_protocol(study).items():
        ran = [entry for entry in entries if entry.trial.not_applicable is None]
        text = f"Not applicable: {entries[0].summary.why}"
        if ran:
            proper = [entry for entry in ran if not entry.trial.control] or ran
            sentences = [_safety(study, proper), _spared(proper)]
            if timed := [entry for entry in proper if entry not in study.crashes]:
                where = " outside the crash matrix" * (len(timed) < len(proper))
                sentences += [_answers(timed, where), waits(timed), bystanders(timed)]
            if unsafe := [entry for entry in ran if entry not in proper]:
                broken = sum(entry.summary.verdict == "violated" for entry in unsafe)
                trials = counted(len(unsafe), "more trial")
                result = f"was violated in {broken} of" if broken else "showed no violation in"
                sentences.append(f"With a variant that is unsafe on purpose, it {result} {trials}.")
            text = " ".join(filter(None, sentences))
        lead = name + " (a control, unsafe on purpose)" * (name in study.controls)
        points.append(Cell(text, lead, protocol=name))
    return Points("What happened", points)


def _safety(study: Study, entries: Sequence[Entry]) -> str:
    verdict = worst_verdict(entries)
    alike = [entry for entry in entries if entry.summary.verdict == verdict]
    share = f" in {len(alike)} of {len(entries)} trials" if len(entries) > 1 else ""
    share = f" in all {len(entries)} trials" if len(alike) == len(entries) > 2 else share
    if verdict == "consistent":
        return f"Consistent{share}: every operation took effect whole or not at all."
    if verdict == "inconclusive":
        return f"Inconclusive{share}: {alike[0].summary.why}."
    places = list(dict.fromkeys(setting_name(study.labels[e]) for e in alike if study.labels[e]))
    where = f" ({listed(places, 2)})" if places and len(alike) < len(entries) else ""
    totals = sum((Counter(entry.summary.violations) for entry in alike), Counter[str]())
    del totals["invariant"]
    broken = dict.fromkeys(
        f"“{i.name}”" for e in alike for i in e.trial.evidence.invariants if i.holds is False
    )
    found = [f"{n:,} {name} ({VIOLATION_MEANINGS[name]})" for name, n in totals.items()]
    parts = (listed(found), f"{listed(broken, 3)} no longer held" if broken else "")
    return f"Violated{share}{where}: {'; '.join(filter(None, parts))}."


def _spared(entries: Sequence[Entry]) -> str:
    faults = (fault for entry in entries for fault in entry.trial.faults if fault.fired is None)
    names = dict.fromkeys(f"“{fault.label}”" for fault in faults)
    return f"{listed(names, 3)} {'do' if len(names) > 1 else 'does'} not apply to it." if names else ""


def _answers(entries: Sequence[Entry], where: str) -> str:
    told = sum((Counter(entry.summary.outcomes) for entry in entries), Counter[str]())
    words = {
        "committed": "committed",
        "rejected": "rejected by a business rule",
        "aborted": "aborted",
        "unknown": "unanswered",
    }
    parts = listed(f"{told[outcome]:,} {word}" for outcome, word in words.items() if told[outcome])
    return f"Of {counted(told.total(), 'operation')}{where}: {parts}." if told else ""


def _compared(groups: Sequence[Group]) -> list[str]:
    extra = [name for name in _IF_MEASURED if any(g.exists(name) for g in groups)]
    return [*_COMPARED, *extra]


def _audit(setting: Setting, group: Group) -> Cell:
    cell, lucky = cells.verdict(group), spared(group, setting.groups.values())
    return replace(cell, note=f"{cell.note}\nspared a fault".strip()) if lucky else cell


def comparison(study: Study) -> Table | None:
    groups = [group for _, group in study.groups]
    if not groups:
        return None
    narrow = len(study.settings) == 1 and len(groups) <= SIDE_BY_SIDE
    names = _compared(groups)
    if not narrow:  # a row has room for only so many
        left_out = {"bystander_success", "torn_reads", "settle_p99" if "bystander_p99" in names else ""}
        names = [name for name in names if name not in left_out]
    rows = [
        cells.identity(study, setting, group)
        | {"Audit": _audit(setting, group)}
        | cells.metrics(group, *names)
        for setting, group in study.groups
    ]
    return table("comparison", "Comparison", rows, cells.how_to_read(groups, names))[0]
