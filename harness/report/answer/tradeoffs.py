"""The answer of a run with no objectives: what each protocol costs, and whom that favours."""

from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.study import Group, Ratio, Setting, Study
from harness.analysis.wording import duration, listed, number
from harness.report.answer import calls, facts, losses, objectives, safety
from harness.report.answer.leanings import Leaning, figure, leanings
from harness.report.answer.model import Answer
from harness.report.answer.places import Places
from harness.report.answer.sweeps import drawn
from harness.report.cells import capital, most
from harness.report.document import Cell

_NO_OBJECTIVES = "Objectives of your own ([slo] in the scenario) would let the run name a winner."


def without_objectives(study: Study) -> Answer:
    settings, found = study.settings, _one_each(leanings(study, study.settings))
    timed = facts.by_protocol(e for s in settings for group in s.candidates for e in group.entries)
    several = len(timed) > 1
    changes = [_advice(study, own) for own in found[1:]]
    answer = Answer(
        headline=_headline(study, found),
        findings=[*(_finding(study, name) for name in timed), *safety.controls(study)],
        changes=[*changes, *_untested_lead(study), _NO_OBJECTIVES] if several else ["Other faults or loads."],
        chart="fault" if facts.struck(study.entries) else "latency",
        settings=settings[:1],
        metric=found[0][0].metric if found else "reply_p50",
    )
    telling = found[0][-1].setting if found else settings[-1]
    if len(settings) == 1:
        return answer
    if facts.struck(telling.entries):
        return replace(answer, chart="fault", settings=[telling])
    return drawn(answer, telling, settings, answer.metric or "")


def _one_each(found: Sequence[Leaning]) -> list[list[Leaning]]:
    """For each protocol that some concern favours, the weightiest such concern at each of its settings."""
    first = {leaning.best.protocol: leaning.metric for leaning in reversed(found)}
    names = dict.fromkeys(leaning.best.protocol for leaning in found)
    return [[one for one in found if (one.best.protocol, one.metric) == (n, first[n])] for n in names]


def _advice(study: Study, own: Sequence[Leaning]) -> str:
    """It reaches no further than the settings that showed it. The figures are those of the last."""
    last, where = own[-1], Places(study, study.settings).where
    advice = f"prefer {last.best.protocol} if {last.concern}"
    if len(own) < len(study.settings):
        return f"{capital(where([last.setting]))}, {advice}: {last.figures}."
    return f"{capital(advice)}: {f'{where([last.setting])}, ' * (len(own) > 1)}{last.figures}."


def _headline(study: Study, found: Sequence[Sequence[Leaning]]) -> str:
    names = list(facts.contenders(study))
    if not names:
        return safety.only_controls(study)
    if trouble := safety.broke(study) or safety.unknown(study):
        why = objectives.unfair(study, study.settings)
        cure = losses.with_sync([entry for own in facts.contenders(study).values() for entry in own])
        rest = f"That picks no winner, because {why}." if why else safety.held(study)
        return facts.sentences(trouble, cure, rest)
    if variants := safety.unsafe_variants(study):
        return f"{variants} Otherwise {safety.held(study)}"
    held = safety.held(study) if len(names) != 2 else f"Both stayed consistent{_shared(study)}."
    if found:
        return f"{_advice(study, found[0])} {held}"
    if why := objectives.unfair(study, study.settings):
        return f"{safety.held(study)} There is no winner, because the comparison is not fair: {why}."
    if names[1:]:
        held = "All stayed consistent." if names[2:] else held
        return f"No clear answer: this run shows no clear gap between {listed(names)}. {held}"
    entries = [entry for setting in study.settings for entry in setting.entries]
    return f"{held} {facts.clients(entries) if facts.struck(entries) else 'No fault struck.'}"


def _untested_lead(study: Study) -> list[str]:
    """One repeat cannot show a difference in speed, though there may well be one."""
    setting = study.settings[0]
    groups = [group for group in setting.candidates if group.values("reply_p50")]
    if study.settings[1:] or not setting.provisional or not groups[1:] or objectives.unfair(study, [setting]):
        return []
    first, second, *_ = sorted(groups, key=lambda group: group.values("reply_p50"))
    ours, theirs = (figure(group, "reply_p50") for group in (first, second))
    gap = f"the median reply took {ours} under {first.protocol} and {theirs} under {second.protocol}"
    return [f"If speed matters more, run more repeats: {gap}, which one repeat cannot confirm."]


def _shared(study: Study) -> str:
    """A long half-done state is often thought to be the saga's alone."""
    entries = [own for own in facts.contenders(study).values() if facts.struck(own)]
    longest = [most(e.summary.exposed_ms.max for e in own if e.summary.exposed_ms) or 0 for own in entries]
    if len(study.settings) > 1 or len(longest) != 2 or min(longest) < 1000:
        return ""
    return f", and both left an operation half done for at least {duration(min(longest))}"


def _finding(study: Study, name: str) -> Cell:
    groups = {s: group for s in study.settings for group in s.candidates if group.protocol == name}
    entries = [entry for group in groups.values() for entry in group.ran]
    trouble = facts.violation(entries) or facts.doubt(entries)
    opening = facts.clients(entries) if facts.struck(entries) else _speed(study, groups)
    more = facts.sentences(losses.fate(entries), calls.unanswered(entries), calls.locks_held(entries))
    return facts.about(name, trouble, opening, facts.bystanders(entries), more or facts.half_done(entries))


def _speed(study: Study, groups: dict[Setting, Group]) -> str:
    medians = {s: found.value for s, group in groups.items() if (found := group.estimate("reply_p50"))}
    if not medians:
        return ""
    fastest, slowest = (end(medians, key=medians.__getitem__) for end in (min, max))
    low, high = (figure(groups[setting], "reply_p50") for setting in (fastest, slowest))
    if low == high:
        return f"The median reply took {low}, and the slowest 1% took {figure(groups[slowest], 'reply_p99')}."
    where = Places(study, study.settings).where
    return f"The median reply took from {low} {where([fastest])} to {high} {where([slowest])}."


def beside_peers(study: Study) -> Answer:
    """Each protocol against the baseline that is most like it."""
    answer, setting = without_objectives(study), study.settings[0]
    ratios: dict[str, list[Ratio]] = {}
    for ratio in study.ratios():
        if setting.groups[ratio.protocol].candidate:
            ratios.setdefault(ratio.protocol, []).append(ratio)
    if not ratios or safety.broke(study) or safety.unknown(study) or objectives.unfair(study, [setting]):
        return answer

    def unlike(ratio: Ratio) -> tuple[bool, bool]:
        ours, theirs = (setting.groups[name].entries[0].trial for name in (ratio.protocol, ratio.baseline))
        return theirs.control, ours.prepares != theirs.prepares

    nearest = [min(own, key=unlike) for own in ratios.values()][:3]
    first, *rest = (f"{number(r.median)} times {r.baseline}'s{_unclear(setting, r)}" for r in nearest)
    parts = [f"{nearest[0].protocol}'s throughput was {first}"]
    parts += [f"{ratio.protocol}'s was {text}" for ratio, text in zip(nearest[1:], rest, strict=True)]
    findings = [
        facts.about(
            name,
            f"{figure(setting.groups[name], 'goodput').removesuffix('/s')} commits a second:",
            f"{listed(map(_times, own))}.",
        )
        for name, own in ratios.items()
    ]
    headline = f"{'; '.join(parts)}."
    return replace(answer, headline=headline, findings=findings, chart="peers", metric="goodput")


def _unclear(setting: Setting, ratio: Ratio) -> str:
    """A control is never tested against, and one repeat allows no test."""
    pair = {ratio.protocol, ratio.baseline}
    tests = [d for d in setting.differences if d.metric == "goodput" and set(d.protocols) == pair]
    return " (no clear difference)" if tests and not tests[0].better else ""


def _times(ratio: Ratio) -> str:
    spread = f" ({number(ratio.min)} to {number(ratio.max)} over repeats)" * (ratio.min < ratio.max)
    return f"{number(ratio.median)} times {ratio.baseline}{spread}"
