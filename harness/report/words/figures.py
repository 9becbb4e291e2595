"""Measures, their figures, and how a figure stands against its objective."""

import math
from collections.abc import Mapping, Sequence

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.figures import JUDGEABLE, Figure, Measure, pool
from harness.analysis.repeats import Judgement
from harness.analysis.wording import counted, listed
from harness.report.document import BLANK, Cell, Tone
from harness.report.words.numbers import brief, duration, number, percent

TONES: dict[str, Tone] = {
    **dict.fromkeys(("consistent", "met", "meets"), "good"),
    **dict.fromkeys(("violated", "missed", "misses"), "bad"),
    **dict.fromkeys(("inconclusive", "unclear"), "unsure"),
    **dict.fromkeys(("not-applicable", "not-run"), "quiet"),
}
_CSV_UNITS = {"ms": "ms", "share": "fraction", "per_s": "per second", "count": "", "amount": ""}
_USELESS_INTERVAL = 5  # times the figure itself
_REPLIES = ("reply", "bystander")
_STATES = ("in_doubt", "exposed")  # that an operation may never enter


def heading(measure: Measure) -> str:
    """Returns a measure's label at the start of a line. A percentile keeps its small p."""
    label = measure.label
    return label if label[1:2].isdigit() else label[0].upper() + label[1:]


def amount(measure: Measure, value: float) -> str:
    if value == math.inf:
        return "never"
    match measure.unit:
        case "ms":
            return duration(value)
        case "share":
            return percent(value)
        case "per_s":
            return f"{number(value)}/s"
        case "count":
            return f"{value:,.0f}"
        case "amount":
            return number(value).removesuffix(".00")


def measure_cell(measure: Measure, trials: Sequence[AnalysedTrial]) -> Cell:
    """Returns the measure over these trials, or why they have none."""
    if found := pool(measure, trials):
        return figure_cell(found)
    ran = [trial for trial in trials if trial.ran]
    if any(measure.timing in trial.summary.unmeasured for trial in ran):
        return Cell("not measured", tone="unsure")
    return Cell("none", tone="quiet") if ran and measure.timing in _STATES else BLANK


def figure_cell(figure: Figure) -> Cell:
    measure = figure.measure
    text = amount(measure, figure.value)
    if figure.value == math.inf:
        return Cell(text, tone="bad")
    numbers = {_CSV_UNITS[measure.unit]: figure.value}
    if figure.open:
        return Cell(f"over {text}", "never ended", "bad", numbers=numbers)
    notes = []
    if figure.low is not None and figure.high is not None:
        numbers |= {"low": figure.low, "high": figure.high}
        notes.append(_span(measure, figure.low, figure.high))
        if figure.high > _USELESS_INTERVAL * figure.value or (figure.low, figure.high) == (0, 1):
            notes[-1] = "repeats: " + _span(measure, min(figure.values), max(figure.values))
    if figure.on_failure:
        notes = [f"but {failures_text(measure, figure.failed)}"]
    if figure.too_few:
        notes.append("few samples")
    return Cell(text, "\n".join(filter(None, notes)), "" if figure.value else "quiet", numbers=numbers)


def failures_text(measure: Measure, share: float) -> str:
    """Returns how many operations count as slower than any other."""
    return f"{percent(share)} failed" + ("" if measure.timing in _REPLIES else " or never ended")


def _span(measure: Measure, low: float, high: float) -> str:
    """Returns a range, or nothing if its ends read the same."""
    first, last = amount(measure, low), amount(measure, high)
    return "" if first == last else f"{first} to {last}"


def limit_text(name: str, limit: float) -> str:
    """Returns an objective's limit, with the digits that the user gave it."""
    measure = JUDGEABLE[name]
    if measure.unit == "share":
        return f"{limit * 100:.6g}%"
    return brief(limit) if measure.unit == "ms" else f"{limit:,.6g}/s"


def objective_text(name: str, limit: float) -> str:
    bound = "at least" if JUDGEABLE[name].more_is_better else "at most"
    return f"{JUDGEABLE[name].label} {bound} {limit_text(name, limit)}"


def objectives_text(limits: Mapping[str, float]) -> str:
    return listed((objective_text(name, limit) for name, limit in limits.items()), len(JUDGEABLE))


def judgement_text(judgement: Judgement) -> str:
    """Returns what an objective was judged on: "p99 reply 4.3 s, against 2 s"."""
    measure, figure = JUDGEABLE[judgement.objective], judgement.figure
    against = f", against {limit_text(judgement.objective, judgement.limit)}"
    if judgement.worst is None:
        return f"{measure.label} was not measured"
    if judgement.status == "unclear" and judgement.samples_needed:
        return (
            f"{measure.label} has {judgement.samples:,} of the {judgement.samples_needed:,} samples it needs"
        )
    if judgement.worst == math.inf:
        return f"{failures_text(measure, judgement.failed)} after warm-up, so there is no {measure.label}"
    if figure is None:
        return f"{measure.label} none"
    if figure.open:
        return f"{measure.label} never ended{against}"
    found = f"{measure.label} {amount(measure, figure.value)}"
    if judgement.status == "met":
        return found
    if judgement.status == "unclear" and figure.low is not None and figure.high is not None:
        found += f" ({_span(measure, figure.low, figure.high) or 'in each repeat'})"
    return found + against


def basis_text(repeats: int, seconds: float) -> str:
    return f"{counted(repeats, 'repeat')}, {round(seconds, 0 if seconds >= 10 else 1):,g} s of load"
