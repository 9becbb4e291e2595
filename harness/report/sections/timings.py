"""How long operations take, and where their time goes."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median_low

from harness.analysis.judging.study import Setting, Study
from harness.analysis.wording import counted, number, percent
from harness.report import cells
from harness.report.cells import Row, Timelines, mean, titled
from harness.report.charts import distributions, time_split, timelines
from harness.report.charts.palette import Palette
from harness.report.document import Block, Cell, Chart, Section, Table, table
from harness.report.sections.outage import bystanders

_MOST_SPLITS = 3
_LONGEST = {
    "reply": "longest reply",
    "settle": "longest settle",
    "locked": "longest lock time",
    "in_doubt": "longest in doubt",
    "exposed": "longest exposed",
}


def section(study: Study, stories: Timelines) -> Section:
    calm = [setting for setting in study.settings if not timelines.struck(setting)]
    blocks: list[Block] = [
        chart for s in _slowest(calm or study.settings) for chart in _where_time_goes(study, s)
    ]
    blocks += [*_waits(study), *_hottest(study)]
    caption = (
        "Both axes are logarithmic, and further left is faster. A curve crosses 50% at p50 and 1% at p99. "
        "An operation that was aborted or got no answer counts as the timeout or more."
    )
    for setting in study.settings[:1]:
        title, groups = titled(study, "Distributions", setting), list(setting.groups.values())
        blocks += distributions.tails(Palette(study.protocols), "distributions", title, groups, caption)
        if calm == study.settings:
            blocks += timelines.curves(study, setting)
    blocks += [*_worst_cases(study, stories), *bystanders(study, calm, "bystanders-without-faults")]
    return Section("timings", "Timings", "How long do operations take, and why?", blocks)


def _slowest(settings: Sequence[Setting]) -> list[Setting]:
    """The first, as a baseline, and those with the most time to account for."""

    def time_ms(setting: Setting) -> float:
        return max(
            (s.slow.reply_ms for g in setting.groups.values() for s in time_split.splits(g)), default=0
        )

    chosen = [*settings[:1], *sorted(settings[1:], key=time_ms, reverse=True)][:_MOST_SPLITS]
    return [setting for setting in settings if setting in chosen]


def _where_time_goes(study: Study, setting: Setting) -> list[Chart]:
    name, title = (
        f"time-{study.settings.index(setting) + 1}",
        titled(study, "Where the reply time goes", setting),
    )
    return time_split.stacked(name, title, setting.groups)


def _waits(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        row: Row = {}
        if typical := [split.typical for split in time_split.splits(group)]:
            row["Round trips in a row"] = cells.count(median_low(split.round_trips for split in typical))
            row["Fsyncs in a row"] = cells.count(median_low(split.fsyncs for split in typical))
        if locked := group.timings("locked"):
            row["Median lock time"] = cells.time(mean(timing.p50 for timing in locked))
            row["Longest lock time"] = cells.time(cells.most(timing.max for timing in locked))
        timeouts = [entry.summary.lock_timeouts for entry in group.entries if entry.summary.lock_timeouts]
        if any(own.count for own in timeouts):
            row["Lock timeouts"] = cells.count(sum(own.count for own in timeouts))
            if all(own.broke_deadlock is not None for own in timeouts):
                row["Broke a deadlock"] = cells.count(sum(own.broke_deadlock or 0 for own in timeouts))
                row["Queued behind one"] = cells.count(sum(own.behind_deadlock or 0 for own in timeouts))
        rows += [cells.identity(study, setting, group) | row] * bool(row)
    caption = (
        "Round trips and fsyncs are those that a typical reply waits for, one after another. Lock time is "
        "the longest that an operation held its locks in any one store."
    )
    if any("Lock timeouts" in row for row in rows):
        caption += (
            " No server sees a deadlock across two stores, so only a lock timeout breaks it. "
            "Timeouts are totals over repeats."
        )
    return table("waits", "What an operation waits for", rows, caption)


def _hottest(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        if found := [entry.summary.hottest_key for entry in group.entries if entry.summary.hottest_key]:
            ceiling = fmean(key.ceiling_per_s for key in found)
            row: Row = {
                "Key": Cell(
                    found[0].key, f"in {percent(round(fmean(k.share for k in found), 3))} of operations"
                ),
                "Locked for": cells.time(fmean(key.locked_ms for key in found)),
                "Ceiling": Cell(f"{number(ceiling)}/s", numbers={"per second": round(ceiling, 3)}),
            }
            rows.append(cells.identity(study, setting, group) | row | cells.metrics(group, "goodput"))
    caption = (
        "The ceiling is the rate of operations at which this key would always be locked. "
        "It is worked out from the key's share and lock time, not reached."
    )
    return table("hottest-key", "The hottest key", rows, caption)


def _worst_cases(study: Study, stories: Timelines) -> list[Table]:
    rows = []
    for name in study.protocols:
        entries = [entry for _, group in study.groups if group.protocol == name for entry in group.entries]
        entries = [entry for entry in entries if not entry.trial.control] or entries
        row: Row = {}
        for measure, label in _LONGEST.items():
            row[cells.capital(label)] = cells.BLANK
            if timed := {e: timing for e in entries if (timing := e.summary.timing(measure)) and timing.max}:
                worst, timing = max(timed.items(), key=lambda pair: pair[1].max or 0)
                flagged = {
                    "still open": sum(own.open for own in timed.values()),
                    "bounded": sum(own.bounded for own in timed.values()),
                }
                notes = [f"{counted(count, 'sample')} {word}" for word, count in flagged.items() if count]
                link = stories.link(worst, timing.worst_op or "", label, "worst case")
                row[cells.capital(label)] = replace(
                    cells.time(timing.max), note="\n".join(notes), links=[link]
                )
        if any(cell != cells.BLANK for cell in row.values()):
            rows.append({"Protocol": cells.protocol(name), **row})
    caption = (
        "Over all settings and repeats. A sample that was still open counts at its age when the trial ended. "
        "A bounded one lost an answer in a crash, so its time is an upper bound."
    )
    return table("worst-cases", "Worst cases", rows, caption)
