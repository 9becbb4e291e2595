"""Can money be lost? The crash matrix, the audit's totals, violations and invariants."""

from collections import Counter
from collections.abc import Sequence

from harness.analysis.audit import VIOLATIONS
from harness.analysis.study import Entry, Study, setting_name, worst_verdict
from harness.analysis.wording import VIOLATION_MEANINGS, counted, duration
from harness.report import answers, cells
from harness.report.cells import TONES, Row, Timelines, capital, most
from harness.report.document import Block, Cell, Link, Section, Table, table


def section(study: Study, timelines: Timelines) -> Section:
    broken = [entry for entry in study.entries if entry.summary["verdict"] == "violated"]
    broken.sort(key=lambda entry: entry.summary["expected"])
    violations = _violations(study, broken, timelines)  # before the matrix, so that surprises get links first
    blocks: list[Block] = [
        *_totals(study),
        *matrices(study, timelines),
        *violations,
        *_invariants(study, broken),
    ]
    return Section("safety", "Can money be lost?", blocks, answers.safety(study))


def _totals(study: Study) -> list[Table]:
    rows: list[Row] = []
    for name in study.protocols:
        for control in (False, True):
            found = [
                e.summary
                for e in study.entries
                if (e.trial.protocol, e.trial.control, e.trial.not_applicable) == (name, control, None)
            ]
            if not found:
                continue
            row: Row = {"Protocol": cells.protocol(name, control), "Trials": cells.count(len(found))}
            row |= {capital(key): cells.count(sum(s[key] for s in found)) for key in ("scheduled", "applied")}
            for kind in VIOLATIONS:
                total = sum(summary["violations"][kind] for summary in found)
                row[capital(kind)] = Cell(f"{total:,}", tone="bad" if total else "quiet", numbers={"": total})
            rows.append(row)
    caption = (
        "Each step leaves a witness row in its own transaction. The audit compares those rows, and the "
        "servers' lists of prepared transactions, with what each client was told. "
        "Applied means wholly in effect."
    )
    return table("audit", "What the audit found", rows, caption)


def crash_grids(study: Study) -> dict[str, dict[str, dict[str, list[Entry]]]]:
    """The crash trials by setting, point and protocol."""
    grids: dict[str, dict[str, dict[str, list[Entry]]]] = {}
    for entry in study.crashes:
        labels = dict(study.labels[entry])
        point = str(labels.pop("point", "no crash"))
        grid = grids.setdefault(setting_name(labels) if labels else "", {})
        grid.setdefault(point, {}).setdefault(entry.trial.protocol, []).append(entry)
    return grids


def heal_s(entries: Sequence[Entry]) -> float | None:
    times = [fault["heal_s"] for e in entries for fault in e.summary["faults"] if not fault["arranged"]]
    return None if None in times else max(times, default=None)


def matrices(study: Study, timelines: Timelines) -> list[Table]:
    caption = (
        "Each cell is a trial in which a process was killed at that point and started again. Time to heal "
        "runs from the restart until the work that the crash held up is settled. In doubt and exposed give "
        "the most operations in that state at once meanwhile, and the longest."
    )
    found = []
    for index, (setting, grid) in enumerate(crash_grids(study).items(), 1):
        names = [name for name in study.protocols if any(name in row for row in grid.values())]
        controls = {entry.trial.protocol for entry in study.crashes if entry.trial.control}
        head = [Cell("Point"), *(cells.protocol(name, name in controls) for name in names)]
        rows = [
            [Cell(point), *(_crash(row[name], timelines) if name in row else Cell("") for name in names)]
            for point, row in grid.items()
        ]
        title = f"Crash matrix: {setting}" if setting else "Crash matrix"
        found.append(Table(f"crash-matrix-{index}", title, head, rows, caption))
    return found


def _crash(entries: Sequence[Entry], timelines: Timelines) -> Cell:
    verdict = worst_verdict(entries)
    worst = next(entry for entry in entries if entry.summary["verdict"] == verdict)
    notes = [worst.summary["why"]] if worst.summary["why"] else []
    if (healed_s := heal_s(entries)) is not None:
        notes.append(f"healed in {duration(healed_s * 1000)}")
    for key in ("in_doubt", "exposed"):
        states = [fault[key] for entry in entries for fault in entry.summary["faults"] if fault[key]]
        if at_once := most(state["most_at_once"] for state in states):
            longest = duration(most(state["longest_ms"] for state in states))
            longest = cells.NEVER_ENDED if any(state["open"] for state in states) else longest
            notes.append(f"{at_once} {key.replace('_', ' ')}, {longest}")
    links = [
        link for kind in worst.summary["violation_examples"] for link in _examples(worst, kind, 1, timelines)
    ]
    return Cell(verdict, "\n".join(notes), TONES[verdict], links=links[:1])


def _examples(entry: Entry, kind: str, limit: int, timelines: Timelines) -> list[Link]:
    op_ids = entry.summary["violation_examples"].get(kind, [])[:limit]
    return [timelines.link(entry, op_id, kind, "violation") for op_id in op_ids]


def _violations(study: Study, broken: Sequence[Entry], timelines: Timelines) -> list[Table]:
    found = [
        (e, kind, n)
        for e in broken
        for kind, n in e.summary["violations"].items()
        if n and kind != "invariant"
    ]
    each = max(1, min(3, Timelines.ALLOWANCE // max(len(found), 1)))
    rows: list[Row] = [
        cells.trial_identity(study, entry)
        | {
            "Violation": Cell(kind, "" if entry.summary["expected"] else "unexpected", "bad"),
            "Count": cells.count(total),
            "Meaning": VIOLATION_MEANINGS[kind],
            "For example": Cell("", links=_examples(entry, kind, each, timelines)),
        }
        for entry, kind, total in found
    ]
    caption = "operations.parquet lists every one, and indoubt explain DIR OPERATION prints any timeline."
    return table("violations", "Violations", rows, caption)


def _invariants(study: Study, broken: Sequence[Entry]) -> list[Table]:
    rows: list[Row] = [
        cells.trial_identity(study, entry)
        | {
            "Invariant": Cell(invariant.name, tone="bad"),
            "Amount": _amount(invariant.amount),
            "Found": invariant.detail,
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
    checked = "Checked on the workload's own tables after settling; not judged while work is unfinished."
    amounts = "The amount is the change in a total that must stay constant, or the number of offending rows."
    return [
        *table("invariants", "Invariants", totals, checked),
        *table("broken-invariants", "Broken invariants", rows, amounts),
    ]


def _amount(value: float | None) -> Cell:
    return cells.BLANK if value is None else Cell(f"{value:,.15g}", numbers={"": value})
