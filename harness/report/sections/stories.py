"""The timelines of single operations, and the links that lead to them."""

from collections import Counter

from harness.analysis.analysed import AnalysedTrial
from harness.report.document import Cell, Fold, Link, Points, Section, Table
from harness.report.explain import Line, Story, stories

_ALLOWANCE = 40  # timelines for each use, which keeps the report small
_MOST_LINES = 80


class Stories:
    """The operations whose timelines the report carries."""

    def __init__(self) -> None:
        self._anchors: dict[AnalysedTrial, dict[str, str]] = {}
        self._used = Counter[str]()

    def link(self, trial: AnalysedTrial, op_id: str, use: str) -> Link:
        """Returns a link to an operation's timeline, or just its id once this use has had its allowance."""
        if op_id not in self._anchors.get(trial, {}):
            if self._used[use] >= _ALLOWANCE:
                return Link(op_id, None)
            self._used[use] += 1
            self._anchors.setdefault(trial, {})[op_id] = f"operation-{self._used.total()}"
        return Link(op_id, self._anchors[trial][op_id])

    def section(self) -> Section:
        folds = [
            _fold(story, anchors[story.op_id])
            for trial, anchors in self._anchors.items()
            for story in stories(trial.folder, list(anchors), trial.summary)
        ]
        return Section("operations", "Operations", "What happened to one operation?", folds)


def _fold(story: Story, anchor: str) -> Fold:
    lines, half = story.lines, _MOST_LINES // 2
    if len(lines) > _MOST_LINES:
        gap = f"… {len(lines) - _MOST_LINES} more, which indoubt explain prints"
        lines = [*lines[:half], Line(lines[half].ms, "", gap), *lines[-half:]]
    rows = [
        [
            Cell(f"{line.ms:,.1f}", numbers={"ms": line.ms}),
            Cell(line.process),
            Cell(line.what, tone="unsure" if line.process == "fault" else ""),
        ]
        for line in lines
    ]
    events = Table("", "", [Cell("ms"), Cell("Process"), Cell("Event")], rows)
    return Fold(story.title, [events, Points("", [Cell(text, label) for label, text in story.facts])], anchor)
