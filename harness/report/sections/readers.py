"""What readers see, and what each countermeasure costs."""

from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.study import Group, Setting, Study
from harness.analysis.wording import listed
from harness.report import cells
from harness.report.cells import Row
from harness.report.document import Cell, Section, Table, table
from harness.report.sections import leads

_DIRTY = "A read or a refusal is possibly dirty when it overlapped a write that was later undone."
_COSTS = ("goodput", "reply_p50", "reply_p99")


def section(study: Study) -> Section:
    variants = [setting for setting in study.settings if "variant" in setting.labels]
    blocks = [*_variants(study, variants), *_reads(study, variants)]
    title = (
        "What do readers see, and what does each countermeasure cost?" if variants else "What do readers see?"
    )
    return Section("readers", "Readers", title, blocks, [*leads.readers(study), *leads.variants(variants)])


def _variants(study: Study, settings: Sequence[Setting]) -> list[Table]:
    found = [(setting, group) for setting, group in study.groups if setting in settings]
    rows = [
        cells.identity(study, setting, group)
        | {"Broken invariants": _anomalies(group)}
        | _dirty(group)
        | {"Rejected": _rejected(group)}
        | cells.metrics(group, *_COSTS)
        for setting, group in found
    ]
    caption = "Lost updates and oversells show as broken invariants, each with its amount."
    reading = cells.how_to_read([group for _, group in found], _COSTS)
    return table("variants", "Variants", rows, f"{caption} {_DIRTY} {reading}")


def _reads(study: Study, apart: Sequence[Setting]) -> list[Table]:
    counts = [e.summary.isolation for s in study.settings if s not in apart for e in s.entries]
    seen = any(own.possibly_dirty_reads or own.possibly_dirty_refusals for own in counts if own)
    found = [(s, group, _dirty(group) if seen and s not in apart else {}) for s, group in study.groups]
    rows = [
        cells.identity(study, setting, group)
        | {"Reads": cells.count(sum(entry.summary.reads for entry in group.entries) or None)}
        | cells.metrics(group, "torn_reads")
        | dirty
        for setting, group, dirty in found
        if dirty or group.exists("torn_reads")
    ]
    caption = (
        "A read is torn when one store shows an operation that a store read later lacks, "
        "so the share is a lower bound."
    )
    return table("readers", "Torn reads", rows, caption + f" {_DIRTY}" * seen)


def _rejected(group: Group) -> Cell:
    summaries = [entry.summary for entry in group.entries]
    return cells.fraction(cells.mean(s.outcomes["rejected"] / s.scheduled for s in summaries if s.scheduled))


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
    counts = [entry.summary.isolation for entry in group.entries if entry.summary.isolation]
    looks = {
        "reads": (sum(c.possibly_dirty_reads for c in counts), sum(c.reads for c in counts)),
        "refusals": (sum(c.possibly_dirty_refusals for c in counts), sum(c.refusals for c in counts)),
    }
    return {
        f"Possibly dirty {what}": replace(cells.count(dirty), note=f"of {total:,}")
        for what, (dirty, total) in looks.items()
        if total
    }
