"""Who suffers during an outage, and for how long."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.study import Group, Setting, Study
from harness.analysis.measures.curves import LONG_S
from harness.analysis.summary import Recovery
from harness.analysis.wording import counted
from harness.report import cells
from harness.report.cells import Row, most
from harness.report.charts import timelines
from harness.report.document import Block, Cell, Paragraph, Section, Table, table
from harness.report.sections import leads

_MOST_TIMELINES = 5
_WAITED = f"Waited over {LONG_S:g} s"


def section(study: Study) -> Section:
    settings = [setting for setting in study.settings if timelines.struck(setting)]
    blocks = [
        *_clients(study, settings),
        *bystanders(study, settings, "bystanders"),
        *_recovery(study),
        *_timelines(study, settings),
    ]
    title = "Who suffers during an outage, and for how long?"
    return Section("outage", "Outage", title, blocks, leads.outage(study, settings))


def _timelines(study: Study, settings: Sequence[Setting]) -> list[Block]:
    # One setting for each set of faults comes before a second with the same faults.
    firsts = {timelines.struck(setting): setting for setting in reversed(settings)}
    limit = min(_MOST_TIMELINES, max(len(firsts), 2))
    chosen = sorted(settings, key=lambda setting: setting not in firsts.values())[:limit]
    blocks: list[Block] = []
    for setting in (setting for setting in settings if setting in chosen):
        blocks += [*timelines.held_up(study, setting), *timelines.curves(study, setting)]
    if len(settings) > limit:
        blocks.append(Paragraph(f"Timelines are drawn for {limit} of the {len(settings)} settings."))
    return blocks


def _longest(group: Group, measure: str) -> Cell:
    timings = group.timings(measure)
    if any(timing.open for timing in timings):
        return Cell(cells.NEVER_ENDED, tone="bad")
    return cells.time(most(timing.max for timing in timings))


def _clients(study: Study, settings: Sequence[Setting]) -> list[Table]:
    rows = []
    for setting, group in ((s, group) for s, group in study.groups if s in settings and group.ran):
        told = sum((Counter(entry.summary.outcomes) for entry in group.ran), Counter[str]())
        row: Row = {
            "Operations": cells.count(told.total()),
            _WAITED: cells.count(cells.kept_waiting(group.ran)),
            "Aborted": cells.count(told["aborted"]),
            "Got no answer": cells.count(told["unknown"]),
            "Of those, took effect": cells.count(sum(entry.summary.applied_unknown for entry in group.ran)),
            "Longest lock time": _longest(group, "locked"),
            "Longest in doubt": _longest(group, "in_doubt"),
        }
        rows.append(cells.identity(study, setting, group) | row)
    caption = (
        "A client who got no answer cannot tell whether the operation took effect, so sending it again "
        "may do it twice. Locks are held from the first write, and in doubt is only the part after the "
        "prepare. Counts are totals over repeats."
    )
    return table("clients", "Clients", rows, caption)


def _recovery(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        alike: dict[str, list[Recovery]] = {}
        for fault in (fault for entry in group.entries for fault in entry.summary.faults):
            alike.setdefault(fault.label + fault.at_point, []).append(fault)
        rows += [
            cells.identity(study, setting, group) | _recovered(name, faults) for name, faults in alike.items()
        ]
    caption = (
        "Down is how long the fault was held, and restart is until its target answered again. From then, "
        "repair is until the protocol had finished the work that it had begun, and catch-up is until it had "
        "also served the clients who were waiting. Where a fault struck more than once, each is the worst."
    )
    return table("recovery", "Recovery", rows, caption)


def _recovered(name: str, faults: Sequence[Recovery]) -> Row:
    fired = [fault for fault in faults if fault.fired]
    if all(fault.fired is None for fault in faults):
        return {"Fault": Cell(name, "not applicable", "quiet")}
    note = f"fired {len(fired)} of {counted(len(faults), 'time')}"
    if len(fired) == len(faults):
        note = counted(len(faults), "time") if faults[1:] else ""
    row: Row = {"Fault": Cell(name, note, "unsure" if len(fired) < len(faults) else "")}
    times_s = {
        "Down": [fault.down_s for fault in fired],
        "Restart": [fault.restart_s for fault in fired],
        "Repair": [fault.repair_s for fault in fired],
        "Catch-up": [fault.catch_up_s for fault in fired],
    }
    for label, own in times_s.items():
        never = any(f.ready_s is not None and time_s is None for f, time_s in zip(fired, own, strict=True))
        row[label] = Cell("never", tone="bad") if never else cells.seconds(most(own))
    for word, states in cells.meanwhile(fired).items():
        at_once = most(state.most_at_once for state in states)
        longest = cells.time(most(state.longest_ms for state in states))
        if any(state.open for state in states):
            longest = Cell(cells.NEVER_ENDED, tone="bad")
        row[f"Longest {word}"] = replace(longest, note=f"{at_once:,} at once") if at_once else cells.BLANK
    return row


def bystanders(study: Study, settings: Sequence[Setting], name: str) -> list[Table]:
    found = [(s, group) for s, group in study.groups if s in settings and group.exists("bystander_success")]
    rows = [
        cells.identity(study, setting, group)
        | {"Operations": cells.count(sum(entry.summary.bystanders for entry in group.entries))}
        | {_WAITED: cells.count(cells.kept_waiting(group.entries, bystanders=True))}
        | cells.metrics(group, "bystander_success", "bystander_p99")
        | {"Slowest": cells.time(most(timing.max for timing in group.timings("bystander")))}
        for setting, group in found
    ]
    caption = (
        "A bystander is an ordinary transaction on one store, outside the protocol, that uses the same rows. "
    )
    reading = cells.how_to_read([group for _, group in found], ["bystander_p99"])
    return table(name, "Bystanders", rows, caption + reading)
