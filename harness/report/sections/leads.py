"""The sentences that open each section. They say what was measured, and rank nothing."""

from collections import Counter
from collections.abc import Sequence

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import METRICS, Setting, Study
from harness.analysis.wording import counted, duration, listed, number, percent
from harness.report.answer.facts import about, by_protocol, bystanders, clients
from harness.report.caveats import across_settings, uneven
from harness.report.cells import mean, most, span
from harness.report.document import Cell


def safety(study: Study) -> list[Cell]:
    clean: dict[bool, list[Entry]] = {True: [], False: []}  # by whether a fault struck the protocol
    violated, unsure = [], []
    for name, entries in by_protocol(study.entries).items():
        for control in (False, True):
            own = [entry for entry in entries if entry.trial.control == control]
            verdicts = Counter(entry.summary.verdict for entry in own)
            kind = (" (a control)" if name in study.controls else " with an unsafe variant") * control
            count = verdicts["violated"] or verdicts["inconclusive"]
            words = name + kind + f" in {count} of {len(own)} trials" * (len(own) > 1)
            if verdicts["violated"]:
                violated.append(words)
            elif verdicts["inconclusive"]:
                unsure.append(words)
            elif not control:
                clean[any(fault.fired for entry in own for fault in entry.trial.faults)] += own
    found = []
    for entries in filter(None, clean.values()):
        operations = counted(sum(entry.summary.scheduled for entry in entries), "operation")
        faults = sum(bool(fault.fired) for entry in entries for fault in entry.trial.faults)
        through = f"through {counted(faults, 'fault')}" if faults else "but no fault struck"
        found.append(Cell(f"No violation under {listed(by_protocol(entries), 11)}: {operations}, {through}."))
    if unsure:
        found.append(Cell(f"Not known: the audit is inconclusive for {listed(unsure, 11)}.", tone="unsure"))
    return found + [Cell(f"Violations under {listed(violated, 11)}.")] * bool(violated)


def _warned(text: str) -> list[Cell]:
    return [Cell(text, tone="unsure")] if text else []


def outage(study: Study, settings: Sequence[Setting]) -> list[Cell]:
    points = []
    for name, entries in by_protocol([entry for s in settings for entry in s.entries]).items():
        faults = [fault for entry in entries for fault in entry.summary.faults if fault.fired]
        if not faults:
            points.append(about(name, "No fault struck it."))
            continue
        repairs = [fault.catch_up_s for fault in faults if fault.ready_s is not None]
        repair = "Some work was never finished." if None in repairs else ""
        if repairs and not repair:
            repair = "Nothing was left to catch up on afterwards."
            if (longest_s := most(repairs) or 0) > 0:
                took = "took up to" if repairs[1:] else "took"
                repair = f"Catching up afterwards {took} {duration(longest_s * 1000)}."
        points.append(about(name, clients(entries), bystanders(entries), repair))
    return points + _warned(across_settings(study)) if points else []


def differences(study: Study, decision: Decision) -> list[Cell]:
    if len(decision.by_setting) > 1:
        choices = decision.by_setting.values()
        fair = [choice for choice in choices if not choice.unfair]
        wins = Counter(choice.protocol for choice in choices if choice.protocol)
        ties = sum(bool(choice.qualified and not choice.protocol) for choice in fair)
        nowhere = sum(not choice.qualified for choice in fair)
        parts = [f"{name} is the choice at {count}" for name, count in wins.most_common()]
        parts += [f"there is no clear leader at {ties}"] * bool(ties)
        parts += [f"no protocol clearly meets the objectives at {nowhere}"] * bool(nowhere)
        if unfair := len(choices) - len(fair):
            parts.append(f"the protocols were not tried on equal terms at {unfair}")
        return [Cell(f"Of {len(choices)} settings, {listed(parts)}.")]
    if len(study.settings) != 1 or not (tests := study.settings[0].differences):
        return []
    setting = study.settings[0]
    if why := uneven(study, setting.candidates):
        return _warned(f"The protocols are not ranked, since they were not tried alike: {why}.")
    points = []
    for group in setting.candidates:
        leads = Counter(test.metric for test in tests if test.better == group.protocol)
        best = listed(METRICS[m].label for m in METRICS if leads[m] == len(setting.candidates) - 1)
        if best:
            doubt = f" Its audit is {group.verdict}." * (group.verdict != "consistent")
            chosen = decision.choice.protocol == group.protocol
            alone = " That alone does not make it the choice." * (not chosen)
            points.append(about(group.protocol, f"Clearly the best on {best}.{doubt}{alone}"))
    return points or [Cell("No protocol is clearly the best on any measure.")]


def readers(study: Study) -> list[Cell]:
    shares: dict[str, list[float]] = {}
    for _, group in study.groups:
        if found := group.estimate("torn_reads"):
            shares.setdefault(group.protocol, []).append(found.value)
    parts = [
        f"{span(percent(min(own)), percent(max(own))) or percent(own[0])} under {name}"
        for name, own in shares.items()
    ]
    by_setting = ", depending on the setting" if len(study.settings) > 1 else ""
    text = f"Reads that saw an operation half done: {listed(parts, 11)}{by_setting}."
    return [Cell(text), *_warned(across_settings(study))] if parts else []


def variants(settings: Sequence[Setting]) -> list[Cell]:
    points = []
    for name, entries in by_protocol([entry for s in settings for entry in s.entries]).items():
        results: dict[str, set[bool | None]] = {}
        for trial in (entry.trial for entry in entries):
            variant = str(trial.settings.get("variant", trial.scenario.get("variant")))
            results.setdefault(variant, set()).update(found.holds for found in trial.evidence.invariants)
        broke = listed((variant for variant, holds in results.items() if False in holds), 12)
        held = listed((variant for variant, holds in results.items() if holds == {True}), 12)
        if broke or held:
            held = held and f"The invariants held with {held}."
            points.append(about(name, broke and f"An invariant broke with {broke}.", held))
    return points


def costs(study: Study, setting: Setting) -> list[Cell]:
    points = []
    for name, entries in by_protocol(setting.entries).items():
        spent = [entry.summary.cost for entry in entries]
        cpu_ms = mean(cost.protocol_cpu_ms_per_op for cost in spent)
        parts = [f"{duration(cpu_ms)} of CPU"] if cpu_ms else []
        for key in ("commits", "fsyncs", "round_trips", "messages"):
            if count := mean(cost.counts_per_op.get(key) for cost in spent):
                parts.append(f"{number(count)} {key.replace('_', ' ')}")
        if parts:
            running = len(spent[0].processes)
            points.append(
                about(
                    name, f"{listed(parts)} an operation" + f", in {running} processes" * bool(running) + "."
                )
            )
    why = uneven(study, setting.groups.values())
    warning = _warned(why and f"Not like for like: {why}.")
    return [Cell(f"At “{setting.name}”:"), *points, *warning] if points else []
