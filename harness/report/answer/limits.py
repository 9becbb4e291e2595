"""The answer of a run that searched for each protocol's limit."""

from collections.abc import Sequence

from harness.analysis.judging.causes import causes
from harness.analysis.judging.choice import Choice, choose_overall
from harness.analysis.judging.decision import Decision
from harness.analysis.judging.limits import Limit, Search
from harness.analysis.judging.study import Setting, Study
from harness.analysis.wording import listed
from harness.report.answer import facts, objectives
from harness.report.answer.model import Answer
from harness.report.answer.places import Places
from harness.report.answer.sweeps import Sweep
from harness.report.cells import capital
from harness.report.document import Cell
from harness.report.labels import Labels


class Limits:
    def __init__(self, study: Study, decision: Decision) -> None:
        self._study, self._decision, self._labels = study, decision, Labels(study)

    def answer(self) -> Answer:
        decision = self._decision
        searches = sorted(decision.by_search, key=lambda search: not decision.by_search[search].protocol)
        first = searches[0]
        if searches[1:] or decision.by_setting:
            headline, findings = self._overall(searches), [*map(self._summary, searches), *self._fixed()]
        else:
            headline = self._headline(first, decision.choice)
            findings = [
                facts.about(one.protocol, self._bracket(first, one), self._why(first, one))
                for one in first.candidates
            ]
        changes = [text for search in searches for text in self._changes(search)[: 1 if searches[1:] else 3]]
        if any(limit.finding == "open" for search in searches for limit in search.candidates):
            changes.insert(1, "A longer budget would narrow the limits that are still open.")
        if decision.by_setting:
            changes = [*changes[:2], *self._sweep().changes(), *changes[2:]]
        return Answer(
            headline=headline,
            findings=findings,
            changes=changes or ["Other objectives, or a wider range to search."],
            chart="limits",
            key=first.range.key,
        )

    def _at(self, search: Search, value: float) -> str:
        return self._labels.phrase(search.range.key, value, search.labels)

    def _bound(self, search: Search, value: float) -> str:
        word = "up to" if search.range.easy < search.range.hard else "down to"
        return self._labels.bound(word, search.range.key, value, search.labels)

    def _value(self, search: Search, value: float) -> str:
        return self._labels.value(search.range.key, value, search.labels)

    def _reach(self, search: Search, limit: Limit, *, again: bool = False) -> str:
        """The rest of a sentence that begins with the protocol. `again` is for one that follows another."""
        them = "them" if again else "the objectives"
        if self._study.violated(limit.protocol):
            return objectives.standing(self._study, limit.group)
        if limit.meets is not None and limit.bracket.monotonic:
            way = "up to" if search.range.easy < search.range.hard else "down to"
            reach = f"{way} {self._value(search, limit.meets)}" if again else self._bound(search, limit.meets)
            return (
                "meets the objectives " * (not again)
                + reach
                + ", as far as was tried" * (limit.finding == "beyond-hard")
            )
        if limit.misses is None:
            return "has no clear result"
        if limit.meets is None:
            even = "even " * (limit.finding == "before-easy")
            return f"misses {them} {even}with {self._at(search, limit.misses)}"
        misses, meets = self._at(search, limit.misses), self._value(search, limit.meets)
        return f"has no one limit: it misses {them} with {misses}, yet meets them at {meets}"

    def _reaches(self, search: Search, first: str | None = None, *, misses: bool = False) -> str:
        def other_end(limit: Limit) -> str:
            if not misses or limit.meets is None or limit.misses is None or not limit.bracket.monotonic:
                return ""
            violated = self._study.violated(limit.protocol)
            return "" if violated else f", and not at {self._value(search, limit.misses)}"

        def order(limit: Limit) -> tuple[bool, bool]:
            return limit.protocol != first, limit.meets is None or self._study.violated(limit.protocol)

        limits = sorted(search.candidates, key=order)[:3]
        return "; ".join(
            f"{one.protocol} {self._reach(search, one, again=bool(index))}{other_end(one)}"
            for index, one in enumerate(limits)
        )

    def _headline(self, search: Search, choice: Choice) -> str:
        reaches = self._reaches(search, choice.protocol)
        if len(search.candidates) == 1:
            return f"{reaches}."
        if choice.protocol:
            return f"Choose {choice.protocol}: it{reaches.removeprefix(choice.protocol)}."
        if choice.unfair:
            setting = Setting(search.labels, {name: limit.group for name, limit in search.limits.items()})
            return objectives.not_fair(self._study, [setting])
        if choice.qualified:
            return f"No winner, since none clearly goes further: {reaches}."
        return f"{'No clear answer' if choice.undecided else 'None meets the objectives'}: {reaches}."

    def _overall(self, searches: Sequence[Search]) -> str:
        decision, winner = self._decision, self._decision.choice.protocol
        wins: dict[str, str] = {}
        for search in searches:
            if (name := decision.by_search[search].protocol) and name not in wins:
                wins[name] = self._advantage(search, name)
        places = Places(self._study, list(decision.by_setting))
        for name in facts.contenders(self._study):
            if own := [setting for setting, choice in decision.by_setting.items() if choice.protocol == name]:
                wins.setdefault(name, places.where(own, 1))
        if winner:
            ahead = f"It is clearly ahead {wins.get(winner, 'over the fixed settings')}."
            if unclear := self._unclear():
                known = "it meets the objectives wherever any protocol clearly does"
                return f"Choose {winner}: {known}. {ahead} Still unclear: {listed(unclear, 2, '; ')}."
            return f"Choose {winner}: it meets the objectives wherever any protocol does. {ahead}"
        if len(wins) > 1:
            parts = "; ".join(f"{name} {where}" for name, where in list(wins.items())[:3])
            return f"It depends on the case. Choose {parts}."
        if wins:
            ((name, where),) = wins.items()
            return (
                f"No winner overall. {name} is clearly ahead {where}, but is not shown to keep up elsewhere."
            )
        return (
            self._headline(searches[0], decision.by_search[searches[0]])[:-1]
            + f"{self._case(searches[0])}. No other case names a winner."
        )

    def _unclear(self) -> list[str]:
        """Where no protocol clearly meets the objectives, though one yet may."""
        named = [(self._name(search), choice) for search, choice in self._decision.by_search.items()]
        named += [(self._labels.setting(s.labels), choice) for s, choice in self._decision.by_setting.items()]
        return [name for name, choice in named if choice.undecided and not choice.qualified]

    def _name(self, search: Search) -> str:
        return self._labels.setting(search.labels) if search.labels else self._labels.key(search.range.key)

    def _advantage(self, search: Search, name: str) -> str:
        """The range in which it alone meets the objectives."""
        meets = search.limits[name].meets or 0
        misses = {
            one.protocol: one.misses
            for one in search.candidates
            if one.protocol != name and one.misses is not None
        }
        if not misses:
            return self._bound(search, meets) + self._case(search)
        start = max(misses.values(), key=lambda value: abs(value - search.range.easy))
        way = "up to" if search.range.easy < search.range.hard else "down to"
        rivals = f"{listed(misses, 2)} {'miss' if len(misses) > 1 else 'misses'}"
        further = f", and {way} {self._value(search, meets)}" * (meets != start)
        return f"with {self._at(search, start)}{self._case(search)}, where {rivals}{further}"

    def _case(self, search: Search) -> str:
        """Among several searches, a limit holds only in its own case."""
        several = len(self._decision.by_search) > 1
        return f" ({self._labels.setting(search.labels)})" if search.labels and several else ""

    def _bracket(self, search: Search, limit: Limit) -> str:
        if (
            limit.finding not in ("bracketed", "open")
            or limit.meets is None
            or self._study.violated(limit.protocol)
        ):
            return f"{capital(self._reach(search, limit))}."
        meets = f"Meets the objectives with {self._at(search, limit.meets)}"
        if limit.misses is None:
            return f"{meets}, and has no clear miss."
        return f"{meets}, and misses them at {self._value(search, limit.misses)}."

    def _why(self, search: Search, limit: Limit) -> str:
        """Of its easiest clear miss."""
        if limit.misses is None or limit.finding == "violated":
            return ""
        group, found = limit.tried[limit.misses].group, causes(limit)
        missed = [objectives.against(group, name) for name in group.objectives("missed")]
        seen = f"There it misses {missed[0]}." if missed else "There its queue kept growing."
        locks = [cause.text for cause in found if cause.kind == "lock"]  # the machine is among the warnings
        return facts.sentences(seen, *locks or [facts.why_slow(group.ran)])

    def _summary(self, search: Search) -> Cell:
        winner = self._decision.by_search[search].protocol
        behind = [limit for limit in search.candidates if winner and limit.protocol != winner]
        why = [
            f"For {one.protocol}: {cause.text}"
            for one in behind
            for cause in causes(one)
            if cause.kind == "lock"
        ]
        return Cell(
            facts.sentences(f"{self._reaches(search, winner, misses=True)}.", *why[:1]),
            capital(self._name(search)),
        )

    def _sweep(self) -> Sweep:
        by_setting = self._decision.by_setting
        return Sweep(self._study, by_setting, choose_overall(self._study, by_setting))

    def _fixed(self) -> list[Cell]:
        by_setting = self._decision.by_setting
        if len(by_setting) > 1:
            return [Cell(self._sweep().as_finding(), "The other settings")]
        return [
            Cell(
                f"{objectives.standings(self._study, setting.candidates)}.",
                capital(self._labels.setting(setting.labels)),
            )
            for setting in by_setting
        ]

    def _changes(self, search: Search) -> list[str]:
        choice, found = self._decision.by_search[search], []
        limits = [search.limits[name] for name in choice.qualified]
        meets = [limit.meets for limit in limits if limit.meets is not None and limit.bracket.monotonic]
        misses = [
            limit.misses
            for limit in search.candidates
            if limit.misses is not None and limit.bracket.monotonic
        ]

        def hardness(value: float) -> float:
            return abs(value - search.range.easy)

        if meets[1:] and len(meets) == len(limits):
            shared = capital(self._bound(search, min(meets, key=hardness))) + self._case(search)
            any_one = "any of them" if meets[2:] else "either"
            found.append(
                f"{shared}, {objectives.both(choice.qualified)} meet the objectives, so {any_one} will do."
            )
        if meets and len(misses) == len(search.candidates):
            who = "no protocol meets" if misses[1:] else "it misses"
            hardest = self._at(search, max(misses, key=hardness))
            found.append(f"With {hardest}{self._case(search)}, {who} the objectives.")
        return found
