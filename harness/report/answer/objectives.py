"""The answer at one setting that has objectives."""

import math
from collections.abc import Iterable, Sequence
from itertools import permutations

from harness.analysis.judging import fairness
from harness.analysis.judging.choice import Choice
from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import METRICS, Group, Setting, Study
from harness.analysis.wording import listed
from harness.report.answer import calls, facts, safety
from harness.report.answer.model import Answer
from harness.report.cells import capital
from harness.report.labels import metric_words


def against(group: Group, name: str) -> str:
    """An objective, with the figure on which it was judged."""
    basis = group.basis(name)
    limit = f", against {METRICS[name].text(group.limits[name])}" if basis[0].isdigit() else ""
    return f"{metric_words(name)} ({basis}{limit})"


def standing(study: Study, group: Group, most: int = 1) -> str:
    """The rest of a sentence that begins with the protocol."""
    if study.violated(group.protocol):
        broken = facts.with_verdict(facts.contenders(study)[group.protocol], "violated")
        return f"is ruled out by a violation ({facts.damage(broken, 1).partition(' (')[0]})"
    for status, verb in (("missed", "misses"), ("unclear", "is unclear on")):
        if names := group.objectives(status):
            more = f" and {len(names) - most} more" * (len(names) > most)
            return f"{verb} {listed(against(group, name) for name in names[:most])}{more}"
    return "has an inconclusive trial" if group.verdict == "inconclusive" else "meets every objective"


def standings(study: Study, groups: Sequence[Group]) -> str:
    more = f"; {len(groups) - 2} more fall short too" if groups[3:] else ""
    return "; ".join(f"{g.protocol} {standing(study, g)}" for g in groups[: 2 if more else 3]) + more


def unfair(study: Study, settings: Iterable[Setting]) -> str:
    """The first sentence of why these were not tried on equal terms."""
    pairs = permutations(facts.contenders(study), 2)
    excuses = (fairness.excuse(study, protocol, rival) for protocol, rival in pairs)
    found = fairness.unequal(study, settings) or next(filter(None, excuses), "")
    return found.partition(". ")[0]


def not_fair(study: Study, settings: Iterable[Setting]) -> str:
    verdict = f"No winner, because the comparison is not fair: {unfair(study, settings)}."
    return facts.sentences(verdict, safety.broke(study))


def ahead(setting: Setting, protocol: str, rivals: Sequence[str] = ()) -> str:
    """An objective on which it clearly leads one of the `rivals`, by default any, with both figures."""
    for lead in sorted(setting.leads, key=lambda lead: lead.rival_missed):
        if lead.protocol == protocol and lead.rival in (rivals or setting.groups):
            ours, theirs = (setting.groups[name].basis(lead.metric) for name in (protocol, lead.rival))
            return f"{metric_words(lead.metric)} ({ours}, against {theirs} for {lead.rival})"
    return ""


def both(names: Sequence[str]) -> str:
    return f"{listed(names)} {'both' if len(names) == 2 else 'all'}"


def deciding(setting: Setting) -> str:
    """The objective that parts the candidates, or else the one that is most in question."""
    groups = setting.candidates
    short = (
        name for status in ("missed", "unclear") for group in groups for name in group.objectives(status)
    )
    return next(iter([*(lead.metric for lead in setting.leads), *short, *groups[0].limits]))


def at_one_setting(study: Study, decision: Decision) -> Answer:
    ((setting, choice),) = decision.by_setting.items()
    return Answer(
        headline=_headline(study, setting, choice),
        findings=[
            facts.about(
                group.protocol, _judged(study, group), *_detail(study, group), calls.unanswered(group.ran)
            )
            for group in setting.candidates
        ],
        changes=[text for group in setting.candidates if (text := _change(study, group, choice))],
        chart="objectives",
        settings=[setting],
        metric=deciding(setting),
    )


def _judged(study: Study, group: Group) -> str:
    text = capital(standing(study, group, 3))
    if group.status != "met" or study.violated(group.protocol):
        return f"{text}."
    return f"{text}: {listed((against(group, name) for name in group.limits), 4)}."


def _detail(study: Study, group: Group) -> list[str]:
    if facts.struck(group.ran):
        return [facts.clients(group.ran), facts.bystanders(group.ran)]
    slow = any(METRICS[name].percentile for name in group.objectives("missed"))
    return [facts.why_slow(group.ran), facts.ceiling(group.ran)] * (
        slow and not study.violated(group.protocol)
    )


def _headline(study: Study, setting: Setting, choice: Choice) -> str:
    groups, winner, qualified = setting.candidates, choice.protocol, choice.qualified
    short = [group for group in groups if group.protocol not in qualified]
    others = standings(study, short)
    if len(groups) == 1:
        safe = ", with no violation" * bool(qualified)
        return f"{groups[0].protocol} {standing(study, groups[0], 2)}{safe}."
    if winner:
        better = f"is clearly better on {ahead(setting, winner)}"
        if qualified[1:]:
            return f"Choose {winner}. {both(qualified)} meet every objective, and {winner} {better}."
        if any(group.status == "unclear" and not study.violated(group.protocol) for group in short):
            return f"Choose {winner}: it alone clearly meets every objective, and it {better}."
        return f"Choose {winner}: it meets every objective. {others}."
    if (choice.unfair or not qualified) and unfair(study, [setting]):
        return not_fair(study, [setting])
    if not qualified:
        nobody = "Neither" if len(groups) == 2 else "None"
        return f"{'No clear answer' if choice.undecided else f'{nobody} meets the objectives'}: {others}."
    if not qualified[1:]:
        return f"No winner yet: {qualified[0]} meets every objective and {others}. The gap may be chance."
    return _tie(setting, choice)


def _tie(setting: Setting, choice: Choice) -> str:
    meet = f"{both(choice.qualified)} meet every objective"
    best = [name for name in choice.qualified if name in choice.undecided]
    leads = [(name, text) for name in best if (text := ahead(setting, name, best))]
    if leads[1:]:
        (first, ours), (second, theirs), *_ = leads
        better = f"{first} is clearly better on {ours}; {second} on {theirs}"
        return f"{meet}, so it depends on which matters more. {better}."
    if setting.provisional:
        return f"No winner: {meet}, and one repeat cannot tell them apart."
    if len(setting.candidates) == 2:
        return f"Either will do: {meet}, and neither is clearly better on them."
    return f"No winner: {meet}, and none is clearly the best on them."


def _worst(group: Group, name: str) -> float:
    return (min if METRICS[name].more_is_better else max)(group.judged(name))


def _used(group: Group, name: str) -> float:
    """How much of an objective's allowance its worst repeat used."""
    worst, limit = _worst(group, name), group.limits[name]
    if METRICS[name].more_is_better:
        worst, limit = 1 - worst, 1 - limit
    return worst / limit if limit else math.inf if worst else 0.0


def _change(study: Study, group: Group, choice: Choice) -> str:
    def figure(name: str) -> str:
        return f"a {metric_words(name)} of {METRICS[name].text(_worst(group, name))}"

    name = group.protocol
    if study.violated(name):
        return f"No objective would let {name} in while it has a violation."
    if group.verdict == "inconclusive" or not all(map(group.judged, group.limits)):
        return f"A run in which {name} can be fully judged."
    if name in choice.qualified:
        closest = max(group.limits, key=lambda objective: _used(group, objective))
        limit = METRICS[closest].text(group.limits[closest])
        text = f"Stricter objectives: {name}'s worst repeat had {figure(closest)}, against {limit}."
        return text if 0 < _used(group, closest) < math.inf else ""
    over = [objective for objective in group.limits if _used(group, objective) > 1]
    if any(_worst(group, objective) == math.inf or group.never_ended(objective) for objective in over):
        return (
            f"No looser time limit would let {name} in, since some of its operations failed or never ended."
        )
    if not group.objectives("missed") or not over:
        return f"More repeats or a longer load may show whether {name} meets the objectives."
    return f"Looser objectives: {name} might qualify if they allowed {listed(map(figure, over))}."
