"""The answer over several settings that have objectives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.analysis.judging.choice import Choice
from harness.analysis.judging.study import Group, Setting, Study
from harness.analysis.wording import listed
from harness.report.answer import facts, objectives
from harness.report.answer.model import Answer
from harness.report.answer.places import Places, cases, line_through, ordered, swept
from harness.report.cells import capital
from harness.report.document import Cell
from harness.report.labels import Labels

_MOST_SIDE_BY_SIDE = 8


def drawn(answer: Answer, telling: Setting, settings: Sequence[Setting], metric: str) -> Answer:
    """With the chart of a sweep that passes through the `telling` setting."""
    case = cases(settings)[telling.case]
    keys = [key for key, values in swept(case).items() if ordered(values)]
    if not keys:
        shown = [telling, *(setting for setting in settings if setting is not telling)][:_MOST_SIDE_BY_SIDE]
        return replace(answer, chart="sweep", settings=[s for s in settings if s in shown], metric=metric)
    line = line_through(telling, case, keys[-1])
    return replace(answer, chart="sweep", settings=line, key=keys[-1], metric=metric)


class Sweep:
    def __init__(self, study: Study, by_setting: Mapping[Setting, Choice], choice: Choice) -> None:
        self._study, self._by_setting, self._choice = study, by_setting, choice
        self._settings = list(by_setting)
        self._places = Places(study, self._settings)
        self._names = list(dict.fromkeys(g.protocol for s in by_setting for g in s.candidates))

    def answer(self) -> Answer:
        answer = Answer(
            headline=self._headline(), findings=list(map(self._finding, self._names)), changes=self.changes()
        )
        favoured = [self._choice.protocol] if self._choice.protocol else self._names
        decisive = [setting for name in favoured for setting in self._wins(name, alone=True)]
        short = [s for s in self._settings if any(group.status != "met" for group in s.candidates)]
        own = max(cases(decisive or short or self._settings).values(), key=len)
        return drawn(answer, own[-1], self._settings, objectives.deciding(own[-1]))

    def as_finding(self) -> str:
        """The headline, for a report whose choice also rests on other evidence."""
        if self._names[1:] and (winner := self._choice.protocol):
            return f"{winner} {self._advantage(winner)}"
        return self._headline()

    def _advantage(self, winner: str) -> str:
        return f"meets the objectives at {self._share(winner)}. {self._rivals(winner)}"

    def _meets(self, name: str) -> list[Setting]:
        return [setting for setting, choice in self._by_setting.items() if name in choice.qualified]

    def _wins(self, name: str, *, alone: bool) -> list[Setting]:
        """Where it is the choice: as the only one that meets the objectives, or as the best that does."""
        won = [setting for setting, choice in self._by_setting.items() if choice.protocol == name]
        return [setting for setting in won if (len(self._by_setting[setting].qualified) == 1) == alone]

    def _groups(self, name: str, status: str) -> dict[Setting, Group]:
        found = {s: group for s in self._settings for group in s.candidates if group.protocol == name}
        return {setting: group for setting, group in found.items() if group.status == status}

    def _share(self, name: str) -> str:
        met, total = len(self._meets(name)), len(self._settings)
        return f"all {total} settings" if met == total else f"{met or 'none'} of the {total} settings"

    def _falls_short(self, name: str, among: Sequence[Setting], *, clearly: bool = False) -> str:
        """The rest of a sentence that begins with the protocol."""
        if self._study.violated(name):
            group = next(g for s in self._settings for g in s.candidates if g.protocol == name)
            return objectives.standing(self._study, group)
        for status, verb in (("missed", "misses them"), ("unclear", "is unclear"))[: 1 if clearly else 2]:
            if settings := [setting for setting in self._groups(name, status) if setting in among]:
                return f"{verb} {self._places.where(settings, 1)}"
        return ""

    def _headline(self) -> str:
        choice, names = self._choice, self._names
        if len(names) == 1:
            return self._alone(names[0])
        if winner := choice.protocol:
            return f"Choose {winner}: it {self._advantage(winner)}"
        if choice.unfair:
            return objectives.not_fair(self._study, self._settings)
        if not any(map(self._meets, names)):
            first, nobody = self._settings[0], f"No protocol {'clearly ' * bool(choice.undecided)}meets"
            where = capital(self._places.where([first]))
            why = f"{where}, {objectives.standings(self._study, first.candidates)}"
            return f"{nobody} the objectives at any of the {len(self._settings)} settings. {why}."
        wins = self._winners()
        if len(wins) > 1:
            parts = "; ".join(f"{name} {self._places.where(own, 1)}" for name, own in list(wins.items())[:3])
            return f"It depends on {self._axis([s for own in wins.values() for s in own])}. Choose {parts}."
        if choice.qualified[1:]:
            share = self._share(choice.qualified[0])
            lead = f"No winner: {objectives.both(choice.qualified)} meet the objectives at {share}."
        else:
            shares = listed(
                [self._share(names[0]), *(f"{name} at {self._share(name)}" for name in names[1:3])]
            )
            lead = f"No clear answer: {names[0]} meets the objectives at {shares}."
        local = [f"{name} is the choice {self._places.where(own, 1)}." for name, own in wins.items()]
        return facts.sentences(lead, *local or ["None is clearly the best at any."])

    def _alone(self, name: str) -> str:
        short = self._falls_short(name, self._settings)
        if self._study.violated(name):
            return f"{name} {short}."
        return f"{name} meets the objectives at {self._share(name)}{f', and {short}' * bool(short)}."

    def _winners(self) -> dict[str, list[Setting]]:
        wins = {name: self._wins(name, alone=True) or self._wins(name, alone=False) for name in self._names}
        return {name: own for name, own in wins.items() if own}

    def _rivals(self, winner: str) -> str:
        """Where the winner meets the objectives, since a miss elsewhere is no point against a rival."""
        met = self._meets(winner)
        short = {name: self._falls_short(name, met, clearly=True) for name in self._names}
        if parts := [f"{name} {text}" for name, text in short.items() if text]:
            return "; ".join(parts[:2]) + "."
        setting, text = next((s, text) for s in met if (text := objectives.ahead(s, winner)))
        return f"{capital(self._places.where([setting]))}, it is clearly better on {text}."

    def _axis(self, settings: Sequence[Setting]) -> str:
        own, labels = cases(settings), Labels(self._study)
        if len(own) > 1:
            return "the case"
        return (
            listed(f"the {labels.key(key, settings[0].labels)}" for key in swept(settings)) or "the setting"
        )

    def _finding(self, name: str) -> Cell:
        if self._study.violated(name):
            return facts.about(name, facts.violation(facts.contenders(self._study)[name]))
        unclear, missed = self._groups(name, "unclear"), self._groups(name, "missed")
        parts = [
            f"Meets the objectives at {self._share(name)}"
            + f", and is unclear at {len(unclear)}" * bool(unclear)
            + "."
        ]
        for setting, group in list(missed.items())[:1]:
            parts.append(
                f"{capital(self._places.where([setting]))}, it {objectives.standing(self._study, group)}."
            )
            parts += [facts.why_slow(group.ran), facts.ceiling(group.ran)] * (not facts.struck(group.ran))
        return facts.about(name, *parts)

    def changes(self) -> list[str]:
        def at(settings: Sequence[Setting], what: str) -> list[str]:
            some = 0 < len(settings) < len(self._settings)
            return [f"{capital(self._places.where(settings))}, {what}."] if some else []

        found, choices = self._gap(), self._by_setting.items()
        for name in self._names if self._names[1:] and not found else ():
            if name == self._choice.protocol:
                continue
            if own := self._wins(name, alone=True):
                found += at(own, f"only {name} clearly meets the objectives")
            elif own := self._wins(name, alone=False):
                found += at(own, f"{name} is the better of those that meet the objectives")
        nowhere = [setting for setting, choice in choices if not choice.qualified and self._names[1:]]
        tied = [s for s, choice in choices if choice.qualified[1:] and not (choice.protocol or choice.unfair)]
        unsure = [s for s in self._settings if any(group.status == "unclear" for group in s.candidates)]
        found += at(nowhere, "no protocol clearly meets the objectives")
        found += at(tied, "more than one meets the objectives, and none is clearly the best")
        found += at(unsure, "a result is unclear, and more repeats could change it")
        return found or [f"Other objectives, or a setting beyond the {len(self._settings)} that were tried."]

    def _gap(self) -> list[str]:
        """Where the headline has the whole of one sweep, what remains is how well the flip is known."""
        keys, wins = swept(self._settings), list(self._winners().values())
        if self._choice.protocol or len(wins) != 2 or len(keys) != 1 or len(cases(self._settings)) > 1:
            return []
        ((key, values),) = keys.items()
        first, second = sorted(sorted(values.index(s.labels.get(key)) for s in own) for own in wins)
        if not ordered(values) or first[-1] > second[0]:
            return []
        labels = Labels(self._study)
        low, high = (labels.value(key, values[index]) for index in (first[-1], second[0]))
        return [f"Your {labels.key(key)}: the choice flips somewhere between {low} and {high}."]
