"""Figures as table cells, and the links from a cell to an operation's timeline."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import TypeVar

from harness.analysis.explain import stories
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import METRICS, Group, Setting, Study
from harness.analysis.summary import Meanwhile, Recovery
from harness.analysis.wording import duration, number, percent
from harness.report.document import NOTHING, Cell, Link, Timeline, Tone
from harness.report.labels import Labels, metric_words

_Number = TypeVar("_Number", bound=float)
Row = dict[str, Cell | str]
BLANK = Cell(NOTHING, tone="quiet")
FEW = "†"
WIDE = "‡"
NEVER_ENDED = "never ended"
TONES: dict[str | None, Tone] = {
    "consistent": "good",
    "met": "good",
    "violated": "bad",
    "missed": "bad",
    "inconclusive": "unsure",
    "unclear": "unsure",
    "not-applicable": "quiet",
    None: "quiet",
}
_UNITS = {"ms": "ms", "share": "fraction", "per_s": "per second"}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def protocol(name: str) -> Cell:
    return Cell(name, protocol=name)


def unsafe(entry: Entry) -> str:
    """What is unsafe on purpose in a trial: the protocol, whose own description says so, or the variant."""
    if not entry.trial.control:
        return ""
    return "control" if "A control" in entry.trial.about else "unsafe variant"


def contender(entries: Sequence[Entry]) -> Cell:
    """`entries` are of one protocol."""
    name = entries[0].trial.protocol
    return Cell(name, min(map(unsafe, entries)), protocol=name)


def kept_waiting(entries: Iterable[Entry], bystanders: bool = False) -> int:
    """How many clients, or bystanders, waited over a second."""
    column = "long_bystanders_begun" if bystanders else "long_replies_begun"
    return sum(int(entry.timeline[column].sum()) for entry in entries)


def count(value: int | None) -> Cell:
    return BLANK if value is None else Cell(f"{value:,}", tone="" if value else "quiet", numbers={"": value})


def amount(value: float | None) -> Cell:
    return BLANK if value is None else Cell(number(value), numbers={"": round(value, 6)})


def time(ms: float | None) -> Cell:
    return BLANK if ms is None else Cell(duration(ms), numbers={"ms": round(ms, 3)})


def seconds(value_s: float | None) -> Cell:
    return time(None if value_s is None else value_s * 1000)


def fraction(value: float | None) -> Cell:
    return BLANK if value is None else Cell(percent(value), numbers={"fraction": round(value, 6)})


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def most(values: Iterable[_Number | None]) -> _Number | None:
    return max((value for value in values if value is not None), default=None)


def span(low: str, high: str) -> str:
    """A range, with a shared unit written once. Nothing, if its ends read the same."""
    unit = low.lstrip("0123456789.,")
    if unit == high.lstrip("0123456789.,") and low != high:
        return f"{low.removesuffix(unit)} to {high}"
    return "" if low == high else f"{low} to {high}"


def _too_wide(group: Group, name: str) -> bool:
    found = group.estimate(name)
    return METRICS[name].unit == "ms" and found is not None and (found.high or 0) > 5 * found.value


def objective(group: Group, name: str) -> str:
    kind = METRICS[name]
    return f"{metric_words(name)} {'≥' if kind.more_is_better else '≤'} {kind.text(group.limits[name])}"


def failed(group: Group, name: str) -> str:
    return f"{percent(group.failed(name))} failed"


def metric(group: Group, name: str) -> Cell:
    found = group.estimate(name)
    if found is None or not group.exists(name):
        return BLANK
    kind = METRICS[name]
    numbers = {_UNITS[kind.unit]: found.value}
    note = ""
    if found.low is not None and found.high is not None:
        numbers |= {"low": found.low, "high": found.high}
        note = span(kind.text(found.low), kind.text(found.high))
    if _too_wide(group, name):
        note = f"{WIDE} {span(*(kind.text(end(group.values(name))) for end in (min, max)))}"
    if math.inf in group.judged(name):
        note = f"but {failed(group, name)}" + " after warm-up" * bool(group.ran[0].trial.warmup_s)
    if group.never_ended(name):
        return Cell(f"≥ {kind.text(found.value)}", NEVER_ENDED, numbers={_UNITS[kind.unit]: found.value})
    return Cell(kind.text(found.value) + FEW * group.too_few(name), note, numbers=numbers)


def metrics(group: Group, *names: str) -> Row:
    return {capital(METRICS[name].label): metric(group, name) for name in names}


def how_to_read(groups: Sequence[Group], names: Sequence[str]) -> str:
    repeated = any(len(group.entries) > 1 for group in groups)
    text = "One repeat, so there is no interval."
    if repeated:
        text = (
            "Over repeats, a time is a geometric mean and any other figure an ordinary one, "
            "with its 95% interval where the repeats differ."
        )
    if any(_too_wide(group, name) and not group.never_ended(name) for group in groups for name in names):
        text += (
            f" {WIDE}\N{NO-BREAK SPACE}The range of the repeats, which differ too much for a useful interval."
        )
    if any(group.too_few(name) for group in groups for name in names):
        text += f" {FEW}\N{NO-BREAK SPACE}Too few samples for this percentile to be sure."
    return text


def meanwhile(faults: Sequence[Recovery]) -> dict[str, list[Meanwhile]]:
    """What these faults held up, by the word for the state."""
    return {
        "in doubt": [fault.in_doubt for fault in faults if fault.in_doubt],
        "exposed": [fault.exposed for fault in faults if fault.exposed],
    }


def verdict(group: Group) -> Cell:
    alike = sum(entry.summary.verdict == group.verdict for entry in group.entries)
    note = f"{alike} of {len(group.entries)} repeats" if alike < len(group.entries) else ""
    return Cell(group.verdict, note, TONES[group.verdict])


def place(study: Study, setting: Setting) -> str:
    """Its name, unless it is the only one."""
    return Labels(study).setting(setting.labels) if len(study.settings) > 1 else ""


def titled(study: Study, title: str, setting: Setting) -> str:
    return f"{title} ({where})" if (where := place(study, setting)) else title


def identity(study: Study, setting: Setting, group: Group) -> Row:
    return {"Setting": place(study, setting), "Protocol": contender(group.entries)}


def trial_identity(study: Study, entry: Entry) -> Row:
    labels = study.labels[entry]
    run = f" of run {entry.run + 1}" if len(study.runs) > 1 else ""
    return {
        "Trial": f"{entry.trial.number}{run}",
        "Protocol": contender([entry]),
        "Setting": Labels(study).setting(labels) if labels else "",
    }


class Timelines:
    """The operations whose timelines the report carries. Each use has an allowance, to keep it small."""

    ALLOWANCE = 40

    def __init__(self) -> None:
        self._wanted: dict[Entry, dict[str, tuple[str, str]]] = {}
        self._used: dict[str, int] = {}

    def link(self, entry: Entry, op_id: str, why: str, use: str) -> Link:
        known = self._wanted.get(entry, {})
        if op_id not in known:
            if self._used.get(use, 0) >= self.ALLOWANCE:
                return Link(op_id, None)
            self._used[use] = self._used.get(use, 0) + 1
            known = self._wanted.setdefault(entry, {})
            known[op_id] = f"operation-{sum(self._used.values())}", why
        return Link(op_id, known[op_id][0])

    def violations(self, entry: Entry, kind: str, limit: int) -> list[Link]:
        op_ids = entry.summary.violation_examples.get(kind, [])[:limit]
        return [self.link(entry, op_id, kind, "violation") for op_id in op_ids]

    def blocks(self) -> list[Timeline]:
        return [
            Timeline(*wanted[story.op_id], story)
            for entry, wanted in self._wanted.items()
            for story in stories(entry.folder, list(wanted), entry.summary)
        ]
