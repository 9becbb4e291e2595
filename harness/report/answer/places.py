"""A set of settings as a phrase: "up to a 10 ms round trip"."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

from harness.analysis.judging.study import Setting, Study
from harness.analysis.wording import as_written, counted, listed
from harness.report.labels import Labels, size

_NAMES = ("scenario", "case")
# What a case is most likely to be about, where it sweeps nothing.
_TELLING = ("network.rtt", ".skew", ".delay", "load.rate")


def cases(settings: Sequence[Setting]) -> dict[str, list[Setting]]:
    found: dict[str, list[Setting]] = {}
    for setting in settings:
        found.setdefault(setting.case, []).append(setting)
    return found


def swept(settings: Sequence[Setting]) -> dict[str, list[Any]]:
    """The keys in which these settings differ, each with its values, in order if they are sizes."""
    found = {}
    for key in dict.fromkeys(key for setting in settings for key in setting.labels if key not in _NAMES):
        values = list({as_written(s.labels.get(key)): s.labels.get(key) for s in settings}.values())
        if values[1:]:
            found[key] = sorted(values, key=lambda value: size(value) or 0) if ordered(values) else values
    return found


def ordered(values: Sequence[Any]) -> bool:
    return all(size(value) is not None for value in values)


def line_through(setting: Setting, settings: Sequence[Setting], key: str) -> list[Setting]:
    """The settings that differ from this one only in `key`, in order."""
    line = [other for other in settings if other.labels | {key: None} == setting.labels | {key: None}]
    return sorted(line, key=lambda other: size(other.labels.get(key)) or 0)


class Places:
    def __init__(self, study: Study, settings: Sequence[Setting]) -> None:
        self._labels, self._settings, self._cases = Labels(study), settings, cases(settings)
        self._whole = not study.searches or "" in self._cases

    def where(self, some: Sequence[Setting], most: int = 2) -> str:
        """Names the first `most` cases, and counts the rest."""
        if len(some) == len(self._settings) and self._whole:
            return "at every setting tried"
        own = list(cases(some).items())
        phrases = [self._within(self._cases[case], settings) for case, settings in own[:most]]
        if rest := sum(len(settings) for _, settings in own[most:]):
            phrases.append(f"at {counted(rest, 'more setting')}")
        return ", and ".join(phrases)

    def _within(self, case: Sequence[Setting], some: Sequence[Setting]) -> str:
        every, name = swept(case), case[0].case
        if len(some) == len(case):
            return f"in the case “{name}”{self._marks(case)}"
        own = {key: [v for v in every[key] if any(s.labels.get(key) == v for s in some)] for key in every}
        if prod(map(len, own.values())) > len(some) > 1:  # no one range of each key describes them
            return f"{self._within(case, some[-1:])}, and at {counted(len(some) - 1, 'more setting')}"
        parts = [self._range(key, own[key], every[key], case[0]) for key in own if own[key] != every[key]]
        shared = any(set(every) & set(swept(other)) for other in self._cases.values() if other is not case)
        return " and ".join(parts).replace(" and with ", " and ") + f" (in the case “{name}”)" * shared

    def _range(self, key: str, own: list[Any], every: list[Any], model: Setting) -> str:
        if ordered(every) and own[1:]:
            if own == every[: len(own)]:
                return self._labels.bound("up to", key, own[-1], model.labels)
            if own == every[-len(own) :]:
                return self._labels.bound("from", key, own[0], model.labels)
        return f"with {self._labels.either(key, own, model.labels)}"

    def _marks(self, case: Sequence[Setting]) -> str:
        """The figures in which a case differs from most of the others."""
        scenarios = [settings[0].entries[0].trial.scenario for settings in self._cases.values()]
        own, marks = case[0].entries[0].trial.scenario, []
        for key in (key for end in _TELLING for key in own if key.endswith(end) and key not in swept(case)):
            counts = Counter(as_written(scenario.get(key)) for scenario in scenarios)
            if counts[as_written(own[key])] == 1 and size(own[key]) and len(counts) > 1:
                marks.append(self._labels.phrase(key, own[key], case[0].labels))
        return f" ({listed(marks[:2])})" if marks else ""
