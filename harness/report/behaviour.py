"""Who suffers during an outage, and how long operations take."""

from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Setting, Study
from harness.analysis.summary import Recovery
from harness.analysis.wording import counted, listed
from harness.report import answers, cells, charts
from harness.report.canvas import Palette
from harness.report.cells import Row, Timelines, capital, most
from harness.report.document import Block, Cell, Paragraph, Section, Table, table

_MOST_TIMELINES = 5


def _struck(entries: Sequence[Entry]) -> frozenset[tuple[str, str]]:
    return frozenset((f.kind, f.target) for entry in entries for f in entry.trial.faults if f.fired)


def _titled(study: Study, title: str, setting: Setting) -> str:
    return f"{title} ({setting.name})" if len(study.settings) > 1 else title


def _timelines(study: Study, settings: Sequence[Setting], limit: int) -> list[Block]:
    # One setting for each set of faults comes before a second with the same faults.
    firsts = {_struck(setting.entries): setting for setting in reversed(settings)}
    limit = min(limit, max(len(firsts), 2))
    chosen = sorted(settings, key=lambda setting: setting not in firsts.values())[:limit]
    blocks: list[Block] = []
    for setting in (setting for setting in settings if setting in chosen):
        entries = [g.entries[0] for g in setting.groups.values() if g.entries[0].trial.not_applicable is None]
        caption = "In doubt and exposed are the average number of operations in that state."
        if _struck(entries):
            faults = (fault for entry in entries for fault in entry.trial.faults if fault.fired)
            what = listed(dict.fromkeys(fault.words or fault.name for fault in faults), 3)
            caption = f"Shading runs from a fault ({what}) until its target was ready again. {caption}"
        if len(setting.entries) > len(setting.groups):
            caption += " This is the first repeat."
        name = f"timeline-{study.settings.index(setting) + 1}"
        blocks += charts.timeline(
            Palette(study.protocols), name, _titled(study, "Timeline", setting), entries, caption
        )
    if len(settings) > limit:
        blocks.append(Paragraph(f"Timelines are drawn for {limit} of the {len(settings)} settings."))
    return blocks


def outage(study: Study) -> Section:
    settings = [setting for setting in study.settings if _struck(setting.entries)]
    blocks = [*_timelines(study, settings, _MOST_TIMELINES), *_recovery(study)]
    blocks += _bystanders(study, settings, "bystanders")
    title = "Who suffers during an outage, and for how long?"
    return Section("outage", title, blocks, answers.outage(study, settings))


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


def _bystanders(study: Study, settings: Sequence[Setting], name: str) -> list[Table]:
    found = [(s, group) for s, group in study.groups if s in settings and group.exists("bystander_success")]
    rows = [
        cells.identity(study, setting, group)
        | {"Operations": cells.count(sum(entry.summary.bystanders for entry in group.entries))}
        | cells.metrics(group, "bystander_success", "bystander_p99")
        | {"Slowest": cells.time(most(timing.max for timing in group.timings("bystander")))}
        for setting, group in found
    ]
    caption = (
        "A bystander is an ordinary transaction on one store, outside the protocol, that uses the same rows. "
    )
    reading = cells.how_to_read([group for _, group in found], ["bystander_p99"])
    return table(name, "Bystanders", rows, caption + reading)


def timings(study: Study, timelines: Timelines) -> Section:
    calm = [setting for setting in study.settings if not _struck(setting.entries)]
    blocks = _timelines(study, calm, 1) if calm == study.settings else []
    caption = (
        "Both axes are logarithmic, and further left is faster. A curve crosses 50% at p50 and 1% at p99. "
        "An operation that was aborted or got no answer counts as the timeout or more."
    )
    for setting in study.settings[:1]:
        title = _titled(study, "Distributions", setting)
        blocks += charts.tails(
            Palette(study.protocols), "distributions", title, list(setting.groups.values()), caption
        )
    blocks += [*_worst_cases(study, timelines), *_bystanders(study, calm, "bystanders-without-faults")]
    return Section("timings", "How long do operations take?", blocks)


def _worst_cases(study: Study, timelines: Timelines) -> list[Table]:
    rows = []
    for name in study.protocols:
        entries = [entry for _, group in study.groups if group.protocol == name for entry in group.entries]
        entries = [entry for entry in entries if not entry.trial.control] or entries
        row: Row = {}
        for measure in ("reply", "settle", "in_doubt", "exposed"):
            label = f"longest {measure.replace('_', ' ')}"
            row[capital(label)] = cells.BLANK
            if timed := {e: timing for e in entries if (timing := e.summary.timing(measure)) and timing.max}:
                worst, timing = max(timed.items(), key=lambda pair: pair[1].max or 0)
                flagged = {
                    "still open": sum(own.open for own in timed.values()),
                    "bounded": sum(own.bounded for own in timed.values()),
                }
                notes = [f"{counted(count, 'sample')} {word}" for word, count in flagged.items() if count]
                link = timelines.link(worst, timing.worst_op or "", label, "worst case")
                row[capital(label)] = replace(cells.time(timing.max), note="\n".join(notes), links=[link])
        if any(cell != cells.BLANK for cell in row.values()):
            rows.append({"Protocol": cells.protocol(name), **row})
    caption = (
        "Over all settings and repeats. A sample that was still open counts at its age when the trial ended. "
        "A bounded one lost an answer in a crash, so its time is an upper bound."
    )
    return table("worst-cases", "Worst cases", rows, caption)
