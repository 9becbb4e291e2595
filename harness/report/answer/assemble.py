"""Which question a run asks, and the parts of the answer that every kind of run has."""

from dataclasses import replace

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Study
from harness.analysis.wording import listed
from harness.report.answer import context, facts, locks, objectives, safety, tradeoffs
from harness.report.answer.limits import Limits
from harness.report.answer.model import Answer
from harness.report.answer.sweeps import Sweep
from harness.report.document import Cell, Tone
from harness.report.labels import Labels

_MOST_FINDINGS = 5
_MOST_CHANGES = 3
_SAID_UNDER_SURE = "The figures are provisional"


def answer(study: Study, decision: Decision) -> Answer:
    found, labels = _of_its_kind(study, decision), Labels(study)
    weakens = [labels.reworded(text) for text in decision.caveats if not text.startswith(_SAID_UNDER_SURE)]
    findings = _findings(study, found)
    room = _MOST_FINDINGS - (len(findings) > _MOST_FINDINGS)  # one line says that there are more
    return replace(
        found,
        compared=context.compared(study),
        findings=findings[:room],
        further=findings[room:],
        sure=context.sure(study, decision),
        changes=found.changes[:_MOST_CHANGES],
        weakens=weakens,
        tone=_tone(decision),
    )


def _of_its_kind(study: Study, decision: Decision) -> Answer:
    timed = [entry for setting in study.settings for entry in setting.entries]
    if not study.entries:
        return Answer(headline="No trial finished, so there is nothing to judge.")
    if not facts.by_protocol(study.entries):
        return Answer(headline=safety.only_controls(study))
    if decision.by_search:
        return Limits(study, decision).answer()
    if len(decision.by_setting) > 1:
        return Sweep(study, decision.by_setting, decision.choice).answer()
    if decision.by_setting:
        return objectives.at_one_setting(study, decision)
    if not timed:
        return safety.of_crashes(study) if study.crashes else Answer(headline=safety.only_controls(study))
    if locks.locks(timed):
        return locks.of_lock(study)
    if len(study.settings) == 1 and study.ratios() and not facts.struck(timed):
        return tradeoffs.beside_peers(study)
    return tradeoffs.without_objectives(study)


def _findings(study: Study, found: Answer) -> list[Cell]:
    """With what a joined crash matrix adds, and the protocols that could not run."""
    points = list(found.findings)
    if found.chart != "crashes":
        crashes = facts.by_protocol(entry for entry in study.crashes if not entry.trial.control)
        safe = [name for name, own in crashes.items() if not facts.violation(own) and not facts.doubt(own)]
        count = sum(len(safety.crashed(crashes[name])) for name in safe)
        results = [f"{listed(safe)} stayed consistent through all {count:,}."] * bool(safe)
        results += [f"{name}: {safety.survived(own)}" for name, own in crashes.items() if name not in safe]
        points += [Cell(" ".join(results[:3]), "Crashes")] * bool(results)
    if (
        (variants := safety.unsafe_variants(study))
        and variants not in found.headline
        and found.chart != "lock"
    ):
        points.append(Cell(variants))
    ran = facts.by_protocol(study.entries)
    unable = {
        e.trial.protocol: e.summary.why.rstrip(".") for e in study.entries if e.trial.protocol not in ran
    }
    points += [facts.about(name, f"Could not be tried: {why}.") for name, why in unable.items() if ran]
    return points


def _tone(decision: Decision) -> Tone:
    if decision.exit_status == 1:
        return "bad"
    if decision.exit_status or decision.caveats:
        return "unsure"
    return "good" if decision.choice.protocol else ""
