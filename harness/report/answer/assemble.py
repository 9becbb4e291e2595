"""Which question a run asks, and the parts of the answer that every kind of run has."""

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Study
from harness.report.answer.model import Answer


def answer(study: Study, decision: Decision) -> Answer:
    struck = any(fault.fired for entry in study.entries for fault in entry.trial.faults)
    return Answer(
        headline=decision.choice.reason,
        changes=decision.reversals,
        weakens=decision.caveats,
        chart="crashes" if not study.settings else "fault" if struck else "latency",
        settings=study.settings[:1],
    )
