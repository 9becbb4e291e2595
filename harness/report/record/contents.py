"""What the decision record says, at a given length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import METRICS, Group, Study
from harness.analysis.wording import counted, listed
from harness.report import evidence
from harness.report.answer import Answer, calls, facts, losses
from harness.report.document import Block, Cell, Chart, Code, Paragraph, Points, Section
from harness.report.labels import metric_words
from harness.report.record import on_call
from harness.report.record.model import modelled


@dataclass(frozen=True)
class Length:
    points: int  # in a list
    words: int  # in a paragraph or a point
    charts: int

    def clipped(self, text: str) -> str:
        """At the end of a sentence if one is near. A script without spaces is cut by its characters."""
        kept = " ".join(text.split()[: self.words])[: 7 * self.words]
        if kept == " ".join(text.split()):
            return kept
        whole = kept.rpartition(". ")[0]
        return f"{whole}." if 2 * len(whole) > len(kept) else f"{kept}…"

    def paragraph(self, *parts: str) -> list[Block]:
        text = facts.sentences(*map(self.clipped, parts))
        return [Paragraph(text)] if text else []

    def points_of(self, points: Sequence[Cell | str], extra: int = 0, unseen: int = 0) -> list[Points]:
        """What is left out is counted, with the `unseen` points that follow these."""
        cells = [Cell(point) if isinstance(point, str) else point for point in points]
        room, short = self.points + extra, replace(self, words=8)
        kept = [Cell(self.clipped(cell.text), short.clipped(cell.note)) for cell in cells[:room]]
        left = len(cells) - len(kept) + unseen
        kept += [Cell(f"The full report has {left} more.")] * bool(left)
        return [Points("", kept)] if kept else []


@dataclass(frozen=True)
class Contents:
    study: Study
    decision: Decision
    answer: Answer
    charts: Sequence[Chart]
    out: Path

    def sections(self, length: Length) -> list[Section]:
        answer, study = self.answer, self.study
        charts = [
            replace(chart, caption=length.clipped(chart.caption)) for chart in self.charts[: length.charts]
        ]
        model, judged = modelled(study), any(entry.trial.slo for entry in study.entries)
        figures = (
            length.points_of(answer.findings, unseen=len(answer.further))
            if judged or answer.chart in ("lock", "peers", "crashes")
            else []
        )
        chosen = self.decision.choice.protocol
        blocks: dict[str, Sequence[Block]] = {
            "Context": [
                *length.paragraph(answer.compared, self._objectives(), self._extent()),
                *self._options(length),
            ],
            "What was modelled": [
                *length.paragraph(model.about),
                *[Code("", model.diagram.split("\n"))] * bool(model.diagram),
            ],
            "Decision": [
                *charts[:1],
                *(() if judged else figures),
                *length.paragraph(answer.sure),
                *(replace(own, title="What weakens it") for own in length.points_of(answer.weakens)),
            ],
            "Where it flips, and why": [*self._flips(length, figures if judged else ()), *charts[1:]],
            f"What you accept with {chosen or 'each'}": [
                *length.points_of(list(map(self._accepted, self._open()))),
                *length.paragraph(self._processes()),
            ],
            "What was not tested": length.paragraph(*self._untested()),
            "What on-call will face": self._on_call(length),
        }
        leads = {"Decision": [Cell(replace(length, words=70).clipped(answer.headline))]}
        return [Section("", "", title, own, leads.get(title, ())) for title, own in blocks.items() if own]

    def _flips(self, length: Length, figures: Sequence[Block]) -> Sequence[Block]:
        """Of several searches, each one's limits say where it flips, so these are the last to be cut."""
        findings, unseen = self.answer.findings, len(self.answer.further)
        if (searches := len(self.decision.by_search)) > 1 and length.points < len(findings) + bool(unseen):
            room = min(searches, 2 * length.points)
            brief = replace(length, words=min(length.words, 40))  # the limits, without their causes
            return brief.points_of(findings, extra=max(0, room - length.points), unseen=unseen)
        return [*length.points_of(self.answer.changes), *figures]

    def _open(self) -> list[str]:
        """The protocols that the reader may still choose."""
        names, choice = list(facts.contenders(self.study)), self.decision.choice
        return [choice.protocol] if choice.protocol else [n for n in names if n in choice.undecided] or names

    def _objectives(self) -> str:
        judged = [Group("", [entry]).limits for entry in self.study.entries if entry.trial.slo]
        if not judged:
            return "The scenario set no objectives."
        usual = max(judged, key=judged.count)
        limits = (
            f"{metric_words(name)} {'≥' if METRICS[name].more_is_better else '≤'} {METRICS[name].text(limit)}"
            for name, limit in usual.items()
        )
        others = " Some cases have their own." * any(own != usual for own in judged)
        p99 = " A p99 is the time within which 99% finish." * any("p99" in name for name in usual)
        return f"Objectives: {listed(limits, 9)}.{others}{p99}"

    def _extent(self) -> str:
        study = self.study
        operations = counted(sum(entry.summary.scheduled for entry in study.entries), "operation")
        days = listed(dict.fromkeys(run.started[:10] for run in study.runs), 2)
        return f"{operations} were audited in {counted(len(study.entries), 'trial')}, on {days}."

    def _untested(self) -> list[str]:
        """In one paragraph, where a topic and its remark must be one sentence."""
        split = (point.text.partition(". ") for point in evidence.untested(self.study).points)
        return [
            f"{topic}: {remark[0].lower()}{remark[1:]}" if remark else topic for topic, _, remark in split
        ]

    def _options(self, length: Length) -> Sequence[Block]:
        about = {name: entries[0].summary.about for name, entries in facts.contenders(self.study).items()}
        told = [Cell(text, name) for name, text in about.items() if text]
        return length.points_of(told) if len(told) <= length.points else []

    def _accepted(self, name: str) -> Cell:
        entries = facts.contenders(self.study)[name]
        met = {e for _, group in self.study.groups if group.status != "missed" for e in group.entries}
        met |= {
            e
            for _, limit in self.study.limits
            for t in limit.tried.values()
            if t.status == "met"
            for e in t.group.entries
        }
        # What a protocol does under a load that it cannot hold is no part of choosing it.
        timed = self._timed(name)
        usual = [entry for entry in timed if entry in met] or timed
        return facts.about(
            name,
            facts.violation(entries) or facts.doubt(entries),
            "Settings at which it falls short are left out here." * (len(usual) < len(timed)),
            "These figures are from settings at which it falls short."
            * met.isdisjoint(timed)
            * bool(timed[0].trial.slo),
            losses.fate(entries),
            calls.unanswered(usual),
            calls.locks_held(usual) or facts.in_doubt(usual),
            facts.half_done(usual),
            facts.bystanders(usual),
        )

    def _timed(self, name: str) -> list[Entry]:
        entries = facts.contenders(self.study)[name]
        return [entry for entry in entries if self.study.runs[entry.run].command != "crash"] or entries

    def _processes(self) -> str:
        """In one sentence, so that shortening cannot keep one protocol's cost and drop its rival's."""
        most = {n: max(len(entry.summary.cost.processes) for entry in self._timed(n)) for n in self._open()}
        counts = [f"{count} for {name}" for name, count in most.items() if count]
        return f"Processes and servers to keep running: {listed(counts, 4)}." * bool(counts)

    def _on_call(self, length: Length) -> list[Block]:
        names = self._open()[: max(2, length.points - 1)]
        faced = on_call.faced(self.study, names)
        blocks = [] if faced else length.paragraph("No fault struck, so this run cannot say.")
        blocks += length.points_of(faced, extra=1)
        if queries := on_call.queries(self.study, names):
            blocks.append(Code("These list what is stuck:", queries[:4]))
        if examples := on_call.examples(self.study, names, self.out):
            blocks.append(Code("To see it step by step, run in this folder:", examples[: length.points + 1]))
        return blocks
