"""What a reader must learn from the first screen. Every string is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness.analysis.judging.study import Setting

if TYPE_CHECKING:  # a document holds its answer
    from harness.report.document import Cell, Tone

ChartKind = Literal["fault", "limits", "sweep", "objectives", "crashes", "lock", "peers", "latency", "none"]


@dataclass(frozen=True, kw_only=True)
class Answer:
    compared: str = ""
    headline: str
    findings: "Sequence[Cell]" = ()  # the figures behind the headline; a note leads its point
    further: "Sequence[Cell]" = ()  # findings that the first screen has no room for
    sure: str = ""
    changes: Sequence[str] = ()  # what would change the answer
    weakens: Sequence[str] = ()  # the gravest first
    tone: "Tone" = ""
    chart: ChartKind = "none"  # the kind that shows the answer
    settings: Sequence[Setting] = ()  # that the chart draws, in order
    key: str | None = None  # the scenario key along its axis
    metric: str | None = None  # the figure that decides
