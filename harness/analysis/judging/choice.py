"""Which protocol to choose, at one setting and over all of them, or why none can be named."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from harness.analysis.judging import fairness
from harness.analysis.judging.comparison import Lead, flattered
from harness.analysis.judging.group import Group
from harness.analysis.judging.metrics import METRICS
from harness.analysis.judging.study import Setting, Study, where
from harness.analysis.wording import listed


@dataclass(frozen=True)
class Choice:
    protocol: str | None
    reason: str
    qualified: tuple[str, ...] = ()  # those that meet the objectives and were never violated
    undecided: tuple[str, ...] = ()  # with no winner, those that may yet be the best
    unfair: bool = False  # no winner, because they were not tried on equal terms


@dataclass(frozen=True)
class _Contest:
    """A protocol and a rival, over settings at which the protocol qualifies."""

    study: Study
    settings: Sequence[Setting]
    protocol: str
    rival: str

    def _obstacles(self) -> dict[Setting, str | None]:
        shared = [s for s in self.settings if self.rival in s.groups and s.groups[self.rival].candidate]
        return {s: fairness.obstacle(self.study, s, self.protocol, self.rival) for s in shared}

    def unfair(self) -> str | None:
        excuse = fairness.excuse(self.study, self.protocol, self.rival)
        return excuse or next(filter(None, self._obstacles().values()), None)

    def leads(self) -> list[Lead]:
        fair = [setting for setting, obstacle in self._obstacles().items() if not obstacle]
        pair = (self.protocol, self.rival)
        return [lead for setting in fair for lead in setting.leads if (lead.protocol, lead.rival) == pair]

    def behind(self) -> list[str]:
        return [
            difference.metric
            for setting in self.settings
            for difference in setting.differences
            if difference.better == self.rival and self.protocol in difference.protocols
            if difference.metric in setting.groups[self.rival].limits
            if len(self.settings) == 1 or difference.across_settings
        ]

    def won(self) -> bool:
        if self.study.violated(self.rival) and not fairness.excuse(self.study, self.protocol, self.rival):
            return True
        leads = self.leads()
        return any(lead.rival_missed for lead in leads) or (bool(leads) and not self.behind())

    def why_not_won(self) -> str:
        if unfair := self.unfair():
            return f"The comparison is not fair: {unfair}."
        if leads := self.leads():
            ahead, behind = _labels(lead.metric for lead in leads), _labels(self.behind())
            return f"{self.protocol} is clearly better on {ahead}, and {self.rival} on {behind}."
        if not (shared := self._obstacles()):
            return f"{self.rival} was not tried where {self.protocol} meets the objectives."
        if all(len(s.groups[self.protocol].ran) == 1 or len(s.groups[self.rival].ran) == 1 for s in shared):
            return "With one repeat, a difference between them may be chance."
        if any(_fails_more(s.groups[self.protocol], s.groups[self.rival]) for s in shared):
            return f"{self.protocol} left more operations unanswered or aborted, which flatters its figures."
        if self.behind() or replace(self, protocol=self.rival, rival=self.protocol).behind():
            return "There is no clear difference that picks a winner, given how many comparisons were made."
        return "There is no clear difference between them on any objective."


def _fails_more(ours: Group, theirs: Group) -> bool:
    return any(flattered(name, ours, theirs) for name in theirs.objectives("missed"))


def _labels(names: Iterable[str]) -> str:
    return listed(METRICS[name].label for name in dict.fromkeys(names))


def _against_limit(group: Group, name: str) -> str:
    metric, basis = METRICS[name], group.basis(name)
    limit = f" against {metric.text(group.limits[name])}" if basis[0].isdigit() else ""
    return f"{metric.label} ({basis}{',' * basis.endswith('aborted')}{limit})"


def _standing(study: Study, group: Group) -> str:
    if study.violated(group.protocol):
        scope = "" if group.verdict == "violated" else " in another trial"
        return f"{group.protocol} is ruled out by a violation{scope}"
    for status, words in (("missed", "misses"), ("unclear", "is unclear on")):
        if names := group.objectives(status):
            return f"{group.protocol} {words} {listed((_against_limit(group, name) for name in names), 3)}"
    if group.verdict == "inconclusive":
        return f"{group.protocol} has an inconclusive trial"
    return f"{group.protocol} meets every objective"


def _open(study: Study, groups: Iterable[Group]) -> tuple[str, ...]:
    """The protocols that are neither shown to miss the objectives nor violated."""
    return tuple(
        dict.fromkeys(g.protocol for g in groups if g.status != "missed" and not study.violated(g.protocol))
    )


def _pick(
    study: Study, settings: Sequence[Setting], best: Sequence[str], scope: str, standings: dict[str, str]
) -> Choice:
    """Among the `best`, which qualify at all these settings. `standings` has a phrase for each candidate."""
    contests = [_Contest(study, settings, a, b) for a in best for b in standings if a != b]
    won = [contest for contest in contests if contest.won()]
    others = "; ".join(text for name, text in standings.items() if name not in best)
    meet = f"{listed(best)} {'both' if len(best) == 2 else 'all'} meet every objective{scope}"
    for name in best:
        own = [contest for contest in won if contest.protocol == name]
        if len(own) < len(standings) - 1:
            continue
        close = [c for c in own if c.rival in best or c.rival in _open(study, _groups(settings, c.rival))]
        ahead = _labels(lead.metric for c in close for lead in c.leads() if not c.behind())
        better = f"{name} is clearly better on {ahead} and worse on none."
        if best[1:]:
            parts = [f"Choose {name}. {meet}, and {better}", others and f"{others}."]
        else:
            head = f"Choose {name}: it meets every objective{scope}, with no violation."
            parts = [head, f"{others or 'No other candidate ran'}.", ahead and better]
        return Choice(name, " ".join(filter(None, parts)), tuple(best))
    beaten = {contest.rival for contest in won}
    left = [contest for contest in contests if contest not in won]
    left = [c for c in left if not {c.protocol, c.rival} & beaten] or left
    undecided = tuple(name for name in standings if any(name in (c.protocol, c.rival) for c in left))
    unfair = [contest for contest in left if contest.unfair()]
    why = (unfair or [contest for contest in left if contest.leads()] or left)[0].why_not_won()
    facts = "; ".join(filter(None, (meet if best[1:] else f"{best[0]} meets every objective{scope}", others)))
    reason = f"No winner: {listed(undecided)} are undecided. {facts}. {why}"
    return Choice(None, reason, tuple(best), undecided, bool(unfair))


def _groups(settings: Iterable[Setting], protocol: str) -> list[Group]:
    return [group for setting in settings for group in setting.candidates if group.protocol == protocol]


def _noted(choice: Choice, settings: Iterable[Setting]) -> Choice:
    if not any(setting.provisional for setting in settings):
        return choice
    return replace(choice, reason=f"{choice.reason} This is provisional: it rests on one repeat.")


def _unequal(study: Study, settings: Iterable[Setting]) -> str:
    found = fairness.unequal(study, settings)
    return f" The comparison is not fair: {found}." if found else ""


def choose(study: Study, setting: Setting) -> Choice:
    groups = setting.candidates
    standings = {group.protocol: _standing(study, group) for group in groups}
    if qualified := [g.protocol for g in groups if g.status == "met" and not study.violated(g.protocol)]:
        return _noted(_pick(study, [setting], qualified, "", standings), [setting])
    undecided = _open(study, groups)
    nobody = "No protocol clearly" if undecided else "Neither protocol" if len(groups) == 2 else "No protocol"
    reason = f"{nobody} meets the objectives. {'; '.join(standings.values())}.{_unequal(study, [setting])}"
    return _noted(Choice(None, reason, (), undecided), [setting])


def choose_overall(study: Study, by_setting: dict[Setting, Choice]) -> Choice:
    """A protocol is recommended only if it meets the objectives wherever any protocol does."""
    total = len(by_setting)
    feasible = [setting for setting, choice in by_setting.items() if choice.qualified]
    groups = [group for setting in by_setting for group in setting.candidates]
    holds = {g.protocol: [s for s in feasible if g.protocol in by_setting[s].qualified] for g in groups}

    def record(name: str) -> str:
        if study.violated(name):
            return f"{name} is ruled out by a violation"
        unclear = sum(group.status == "unclear" for group in _groups(by_setting, name))
        more = f" and is unclear at {unclear}" if unclear else ""
        return f"{name} meets them at {len(holds[name]) or 'none'}{more}"

    if not feasible:
        first, undecided = next(iter(by_setting)), _open(study, groups)
        why = "; ".join(_standing(study, group) for group in first.candidates)
        lead = (
            f"No protocol {'clearly ' * bool(undecided)}meets the objectives at any of the {total} settings"
        )
        reason = f"{lead}. At {where([first])}, {why}.{_unequal(study, by_setting)}"
        return _noted(Choice(None, reason, (), undecided), by_setting)
    records = {name: record(name) for name in holds}
    if best := [name for name in holds if holds[name] == feasible]:
        scope = f" at {'all' if len(feasible) == total else f'{len(feasible)} of'} {total} settings"
        return _noted(_pick(study, feasible, best, scope, records), by_setting)
    undecided = tuple(name for name in holds if name in _open(study, groups))
    lead = f"No winner: {listed(undecided)} are undecided, since none clearly meets"
    if len({choice.protocol for choice in by_setting.values()} - {None}) > 1:
        lead = "It depends on the setting: no protocol meets"
    counts = f"Of {total} settings, {'; '.join(records.values())}"
    reason = f"{lead} the objectives everywhere that another does. {counts}.{_unequal(study, feasible)}"
    return _noted(Choice(None, reason, (), undecided), by_setting)
