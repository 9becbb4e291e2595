"""Who suffers during an outage, how long operations take, and what readers see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.analysis.study import METRICS, Entry, Group, Setting, Study
from harness.analysis.wording import counted, listed
from harness.report import answers, cells, charts
from harness.report.cells import Row, Timelines, capital, most
from harness.report.document import Block, Cell, Paragraph, Section, Table, table

_MOST_TIMELINES = 5


def _struck(entries: Sequence[Entry]) -> frozenset[tuple[str, str]]:
    return frozenset((f.kind, f.target) for entry in entries for f in entry.trial.faults if f.fired)


def _titled(study: Study, title: str, setting: Setting) -> str:
    return f"{title}: {setting.name}" if len(study.settings) > 1 else title


def _timelines(study: Study, settings: Sequence[Setting], limit: int) -> list[Block]:
    # One setting for each set of faults comes before a second with the same faults.
    firsts = {_struck(setting.entries): setting for setting in reversed(settings)}
    chosen = sorted(settings, key=lambda setting: setting not in firsts.values())[:limit]
    blocks: list[Block] = []
    for setting in (setting for setting in settings if setting in chosen):
        entries = [g.entries[0] for g in setting.groups.values() if g.entries[0].trial.not_applicable is None]
        caption = "In doubt and exposed are the average number of operations in that state."
        if _struck(entries):
            caption = f"Shading runs from a fault until its target was ready again. {caption}"
        if len(setting.entries) > len(setting.groups):
            caption += " This is the first repeat."
        name = f"timeline-{study.settings.index(setting) + 1}"
        blocks += charts.timeline(name, _titled(study, "Timeline", setting), entries, caption)
    if len(settings) > limit:
        blocks.append(Paragraph(f"Timelines are drawn for {limit} of the {len(settings)} settings."))
    return blocks


def outage(study: Study) -> Section:
    settings = [setting for setting in study.settings if _struck(setting.entries)]
    blocks = [*_timelines(study, settings, _MOST_TIMELINES), *_recovery(study)]
    if settings:
        blocks += _bystanders(study)
    title = "Who suffers during an outage, and for how long?"
    return Section("outage", title, blocks, answers.outage(settings))


def _recovery(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        alike: dict[str, list[dict[str, Any]]] = {}
        for fault in (fault for entry in group.entries for fault in entry.summary["faults"]):
            where = f" at {fault['point']}" if fault["point"] else ""
            alike.setdefault(f"{fault['kind']} {fault['target']}{where}", []).append(fault)
        rows += [
            cells.identity(study, setting, group) | _recovered(name, faults) for name, faults in alike.items()
        ]
    caption = (
        "Down is how long the fault was held, restart is until its target answered again, and repair is "
        "until the protocol had settled all work scheduled before then. Where a fault struck more than once, "
        "each figure is the worst."
    )
    return table("recovery", "Recovery", rows, caption)


def _recovered(name: str, faults: Sequence[dict[str, Any]]) -> Row:
    fired = [fault for fault in faults if fault["fired"]]
    if all(fault["fired"] is None for fault in faults):
        return {"Fault": Cell(name, "not applicable", "quiet")}
    note = f"fired {len(fired)} of {counted(len(faults), 'time')}" if faults[1:] or not fired else ""
    row: Row = {"Fault": Cell(name, note, "unsure" if len(fired) < len(faults) else "")}
    row |= {
        capital(key): cells.seconds(most(f[f"{key}_s"] for f in fired))
        for key in ("down", "restart", "repair")
    }
    if any(fault["ready_s"] is not None and fault["repair_s"] is None for fault in fired):
        row["Repair"] = Cell("never", tone="bad")
    for key, label in (("in_doubt", "Longest in doubt"), ("exposed", "Longest exposed")):
        states = [fault[key] for fault in fired if fault[key]]
        at_once = most(state["most_at_once"] for state in states)
        longest = cells.time(most(state["longest_ms"] for state in states))
        if any(state["open"] for state in states):
            longest = Cell(cells.NEVER_ENDED, tone="bad")
        row[label] = replace(longest, note=f"{at_once:,} at once") if at_once else cells.BLANK
    return row


def _bystanders(study: Study) -> list[Table]:
    found = [(setting, group) for setting, group in study.groups if group.exists("bystander_success")]
    rows = [
        cells.identity(study, setting, group)
        | {"Operations": cells.count(sum(entry.summary["bystanders"] for entry in group.entries))}
        | cells.metrics(group, "bystander_success", "bystander_p99")
        | {"Slowest": cells.time(most((e.summary["bystander_ms"] or {}).get("max") for e in group.entries))}
        for setting, group in found
    ]
    caption = (
        "A bystander is an ordinary transaction on one store, outside the protocol, that uses the same rows. "
    )
    reading = cells.how_to_read([group for _, group in found], ["bystander_p99"])
    return table("bystanders", "Bystanders", rows, caption + reading)


def timings(study: Study, timelines: Timelines) -> Section:
    calm = not any(_struck(setting.entries) for setting in study.settings)
    blocks = _timelines(study, study.settings, 1) if calm else []
    caption = (
        "Both axes are logarithmic, and further left is faster. A curve crosses 50% at p50 and 1% at p99. "
        "An operation that was aborted or got no answer counts as the timeout or more."
    )
    for setting in study.settings[:1]:
        title = _titled(study, "Distributions", setting)
        blocks += charts.tails("distributions", title, list(setting.groups.values()), caption)
    blocks += [*_worst_cases(study, timelines), *(_bystanders(study) if calm else [])]
    return Section("timings", "How long do operations take?", blocks)


def _worst_cases(study: Study, timelines: Timelines) -> list[Table]:
    rows = []
    for name in study.protocols:
        entries = [entry for _, group in study.groups if group.protocol == name for entry in group.entries]
        row: Row = {}
        for measure in ("reply", "settle", "in_doubt", "exposed"):
            key, label = f"{measure}_ms", f"longest {measure.replace('_', ' ')}"
            row[capital(label)] = cells.BLANK
            if timed := [entry for entry in entries if (entry.summary[key] or {}).get("max")]:
                worst = max(timed, key=lambda entry: entry.summary[key]["max"])
                timing = worst.summary[key]
                notes = [
                    f"{sum(entry.summary[key][flag] for entry in timed):,} {word}"
                    for flag, word in (("open", "still open"), ("bounded", "bounded"))
                    if any(entry.summary[key][flag] for entry in timed)
                ]
                link = timelines.link(worst, timing["worst_op"], label, "worst case")
                row[capital(label)] = replace(cells.time(timing["max"]), note=", ".join(notes), links=[link])
        if any(cell != cells.BLANK for cell in row.values()):
            rows.append({"Protocol": cells.protocol(name), **row})
    caption = (
        "Over all trials. A sample that was still open counts at its age when the trial ended. "
        "A bounded one lost an answer in a crash, so its time is an upper bound."
    )
    return table("worst-cases", "Worst cases", rows, caption)


def readers(study: Study) -> Section:
    found = [
        (setting, group)
        for setting, group in study.groups
        if group.exists("torn_reads") or any(entry.summary["isolation"] for entry in group.entries)
    ]
    variants = len({(e.trial.workload, e.trial.scenario.get("variant")) for e in _compared(study)}) > len(
        {entry.trial.workload for entry in _compared(study)}
    )
    keyed = any(entry.summary["isolation"] for entry in study.entries)
    names = ("torn_reads", "goodput", "reply_p99") if variants else ("torn_reads",)
    rows = [
        cells.identity(study, setting, group)
        | ({"Broken invariants": _anomalies(group)} if variants else {"Reads": _reads(group)})
        | _dirty(group)
        | cells.metrics(group, *names)
        for setting, group in (study.groups if variants else found)
    ]
    caption = (
        f"A read is torn when one store shows an operation that a store read later lacks; the share of "
        f"{METRICS['torn_reads'].label} is a lower bound. "
    )
    if keyed:
        caption += "A read or a refusal is possibly dirty when it overlapped a write that was later undone. "
    caption += cells.how_to_read([group for _, group in study.groups], names)
    title = (
        "What do readers see, and what does each countermeasure cost?" if variants else "What do readers see?"
    )
    answer = answers.variants(study) * variants + answers.readers([group for _, group in found])
    return Section(
        "readers",
        title,
        table("readers", "At each setting" * (len(study.settings) > 1), rows, caption),
        answer,
    )


def _compared(study: Study) -> list[Entry]:
    return [entry for setting in study.settings for entry in setting.entries]


def _reads(group: Group) -> Cell:
    return cells.count(sum(entry.summary["reads"] for entry in group.entries))


def _anomalies(group: Group) -> Cell:
    checked = [invariant for entry in group.entries for invariant in entry.trial.evidence.invariants]
    amounts: dict[str, float] = {}
    for invariant in checked:
        if invariant.holds is False:
            amounts[invariant.name] = amounts.get(invariant.name, 0) + abs(invariant.amount or 0)
    if amounts:
        text = listed(f"{name} ({total:,.15g})" if total else name for name, total in amounts.items())
        return Cell(text, f"summed over {len(group.entries)} repeats" if group.entries[1:] else "", "bad")
    if any(invariant.holds is None for invariant in checked):
        return Cell("not judged", tone="unsure")
    return Cell("none", tone="good") if checked else cells.BLANK


def _dirty(group: Group) -> Row:
    counts = [entry.summary["isolation"] for entry in group.entries if entry.summary["isolation"]]
    row: Row = {}
    for what in ("reads", "refusals"):
        total = sum(found[what] for found in counts)
        dirty = cells.count(sum(found[f"possibly_dirty_{what}"] for found in counts))
        row[f"Possibly dirty {what}"] = replace(dirty, note=f"of {total:,}") if total else cells.BLANK
    return row
