"""The crash matrix: a trial for each point of each protocol."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study, worst_verdict
from harness.analysis.summary import Meanwhile
from harness.analysis.wording import duration
from harness.report import cells
from harness.report.cells import NEVER_ENDED, TONES, Row, Timelines, capital, most
from harness.report.document import Cell, Table, table
from harness.report.labels import Labels

_HEAL = "Time to heal runs from the start of the restart until the work that had begun is finished."


class Grid(NamedTuple):
    title: str
    protocols: list[str]
    points: dict[str, dict[str, list[Entry]]]  # by point, then protocol


def grids(study: Study) -> list[Grid]:
    """One for each setting, with the controls apart: they are crashed at few points."""
    found: dict[str, Grid] = {}
    for entry in sorted(study.crashes, key=lambda entry: entry.trial.control):
        labels, protocol = dict(study.labels[entry]), entry.trial.protocol
        point = str(labels.pop("point", "no crash"))
        title = "Crash matrix" + " of the controls" * entry.trial.control
        title += f" ({Labels(study).setting(labels)})" if labels else ""
        grid = found.setdefault(title, Grid(title, [], {}))
        grid.points.setdefault(point, {}).setdefault(protocol, []).append(entry)
        if protocol not in grid.protocols:
            grid.protocols.append(protocol)
    return list(found.values())


def heal_s(entries: Sequence[Entry]) -> float | None:
    times = [fault.heal_s for e in entries for fault in e.summary.faults if not fault.arranged]
    return None if None in times else most(times)


def _meanwhile(entries: Sequence[Entry]) -> dict[str, list[Meanwhile]]:
    found = cells.meanwhile([fault for entry in entries for fault in entry.summary.faults])
    return {word: [state for state in states if state.most_at_once] for word, states in found.items()}


def _longest(states: Sequence[Meanwhile]) -> Cell:
    if any(state.open for state in states):
        return Cell(NEVER_ENDED, tone="bad")
    return cells.time(most(state.longest_ms for state in states))


def _crashed(entry: Entry) -> bool:
    return any(fault.fired and not fault.arranged for fault in entry.trial.faults)


def totals(study: Study) -> list[Table]:
    rows = []
    for name in study.protocols:
        entries = [e for e in study.crashes if e.trial.protocol == name and e.trial.not_applicable is None]
        if not entries:
            continue
        verdicts = Counter(entry.summary.verdict for entry in entries)
        healed_s = [found for entry in entries if (found := heal_s([entry])) is not None]
        row: Row = {"Protocol": cells.contender(entries)}
        row["Crashes"] = cells.count(sum(_crashed(entry) for entry in entries))
        for verdict in ("consistent", "violated", "inconclusive"):
            count = verdicts[verdict]
            row[capital(verdict)] = Cell(
                f"{count:,}", tone=TONES[verdict if count else None], numbers={"": count}
            )
        row["Median heal"] = cells.seconds(median(healed_s) if healed_s else None)
        row["Slowest heal"] = cells.seconds(most(healed_s))
        row |= {f"Longest {word}": _longest(states) for word, states in _meanwhile(entries).items()}
        rows.append(row)
    return table(
        "crashes", "A crash at each point tried", rows, f"{_HEAL} Trials that never healed have none."
    )


def tables(study: Study, timelines: Timelines) -> list[Table]:
    caption = (
        "A trial kills a process when it reaches that point, and starts it again; a blank is no trial. "
        "Beside the verdict is the time to heal. "
        "In doubt and exposed give the most operations in that state at once during the crash, and the "
        "longest that one stayed in it."
    )
    return [
        Table(
            f"crash-matrix-{index}",
            title,
            [Cell("Point"), *map(cells.protocol, names)],
            [
                [Cell(point), *(_trial(row[name], timelines) if name in row else Cell("") for name in names)]
                for point, row in points.items()
            ],
            caption if index == 1 else "",
        )
        for index, (title, names, points) in enumerate(grids(study), 1)
    ]


def _trial(entries: Sequence[Entry], timelines: Timelines) -> Cell:
    text = verdict = worst_verdict(entries)
    worst = next(entry for entry in entries if entry.summary.verdict == verdict)
    if verdict == "consistent" and (healed_s := heal_s(entries)) is not None:
        text += f" · {duration(healed_s * 1000)}"
    held = [
        f"{most(state.most_at_once for state in states)} {word} ({_longest(states).text})"
        for word, states in _meanwhile(entries).items()
        if states
    ]
    kinds = list(worst.summary.violation_examples)
    links = timelines.violations(worst, kinds[0], 1) if kinds else []
    note = "\n".join(filter(None, (worst.summary.why, ", ".join(held))))
    return Cell(text, note, TONES[verdict], links=links)
