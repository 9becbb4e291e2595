"""Can money be lost? The crash matrix, the audit's totals, violations and invariants."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.analysis.audit.audit import VIOLATIONS
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.reading.saved import read_table
from harness.analysis.wording import VIOLATION_MEANINGS, counted
from harness.report import cells, matrix
from harness.report.answer import commands
from harness.report.cells import Row, Timelines, capital
from harness.report.document import Block, Cell, Code, Link, Section, Table, table
from harness.report.sections import leads

_MOST_COMMANDS = 12


def section(study: Study, timelines: Timelines, out: Path) -> Section:
    broken = commands.broken(study)
    lines = commands.for_violations(study, out)[:_MOST_COMMANDS]
    how = "Run these in this report's folder. explain prints a timeline, and run replays the trial."
    violations = _violations(study, broken, timelines)  # before the matrix, so that surprises get links first
    blocks: list[Block] = [
        *_totals(study),
        *matrix.totals(study),
        *matrix.tables(study, timelines),
        *violations,
        *([Code(how, lines)] if lines else []),
        *_invariants(study, broken, timelines),
    ]
    return Section("safety", "Safety", "Can money be lost?", blocks, leads.safety(study))


def _totals(study: Study) -> list[Table]:
    rows: list[Row] = []
    for name in study.protocols:
        for control in (False, True):
            entries = [
                e
                for e in study.entries
                if (e.trial.protocol, e.trial.control, e.trial.not_applicable) == (name, control, None)
            ]
            if not (found := [entry.summary for entry in entries]):
                continue
            row: Row = {"Protocol": cells.contender(entries)}
            unsure = sum(summary.verdict == "inconclusive" for summary in found)
            row["Trials"] = replace(cells.count(len(found)), note=f"{unsure:,} inconclusive" * bool(unsure))
            row["Scheduled"] = cells.count(sum(summary.scheduled for summary in found))
            row["Applied"] = cells.count(sum(summary.applied for summary in found))
            for kind in VIOLATIONS:
                total = sum(summary.violations[kind] for summary in found)
                row[capital(kind)] = Cell(f"{total:,}", tone="bad" if total else "quiet", numbers={"": total})
            if unread := sum(i.holds is None for summary in found for i in summary.invariants):
                broke = sum(summary.violations["invariant"] for summary in found)
                note = f"{unread:,} not judged"
                row["Invariant"] = Cell(f"{broke:,}", note, "bad" if broke else "unsure", numbers={"": broke})
            rows.append(row)
    caption = (
        "Each step leaves a witness row in its own transaction. The audit compares those rows, and the "
        "servers' lists of prepared transactions, with what each client was told. "
        "Applied means wholly in effect."
    )
    return table("audit", "What the audit found", rows, caption)


def _violations(study: Study, broken: Sequence[Entry], timelines: Timelines) -> list[Table]:
    found = [
        (e, kind, n) for e in broken for kind, n in e.summary.violations.items() if n and kind != "invariant"
    ]
    each = max(1, min(3, Timelines.ALLOWANCE // max(len(found), 1)))
    rows: list[Row] = [
        cells.trial_identity(study, entry)
        | {
            "Violation": Cell(kind, "" if entry.summary.expected else "unexpected", "bad"),
            "Count": cells.count(total),
            "Meaning": VIOLATION_MEANINGS[kind],
            "For example": Cell("", links=timelines.violations(entry, kind, each)),
        }
        for entry, kind, total in found
    ]
    return table("violations", "Violations", rows, "operations.parquet lists every one.")


def _suspects(entry: Entry, detail: str, timelines: Timelines) -> list[Link]:
    """The operations that the offending rows name, or else those that the audit faults."""
    if named := dict.fromkeys(re.findall(rf"\bt{entry.trial.number}-\w+", detail)):
        known = set(read_table(entry.folder, "clients", ["op_id"])["op_id"])
        if op_ids := [op_id for op_id in named if op_id in known]:
            return [
                timelines.link(entry, op_id, "named by a broken invariant", "invariant") for op_id in op_ids
            ]
    return [
        link for kind in entry.summary.violation_examples for link in timelines.violations(entry, kind, 1)
    ]


def _invariants(study: Study, broken: Sequence[Entry], timelines: Timelines) -> list[Table]:
    rows: list[Row] = [
        cells.trial_identity(study, entry)
        | {
            "Invariant": Cell(invariant.name, tone="bad"),
            "Amount": _amount(invariant.amount),
            "Found": invariant.detail,
            "Operations": Cell("", links=_suspects(entry, invariant.detail, timelines)),
        }
        for entry in broken
        for invariant in entry.trial.evidence.invariants
        if invariant.holds is False
    ]
    results: dict[str, Counter[bool | None]] = {}
    for entry in study.entries:
        for invariant in entry.trial.evidence.invariants:
            results.setdefault(invariant.name, Counter())[invariant.holds] += 1
    totals: list[Row] = [
        {
            "Invariant": name,
            "Held": counted(result[True], "trial"),
            "Broken": Cell(counted(result[False], "trial"), tone="bad" if result[False] else "quiet"),
            "Not judged": counted(result[None], "trial") if result[None] else "",
        }
        for name, result in results.items()
    ]
    checked = "Checked on the workload's own tables after settling. One that was not judged may be broken."
    amounts = "The amount is the change in a total that must stay constant, or the number of offending rows."
    return [
        *table("invariants", "Invariants", totals, checked),
        *table("broken-invariants", "Broken invariants", rows, amounts),
    ]


def _amount(value: float | None) -> Cell:
    return cells.BLANK if value is None else Cell(f"{value:,.15g}", numbers={"": value})
