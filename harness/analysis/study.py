"""The trials of one or more runs, arranged by setting and protocol, and judged against the objectives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median
from typing import Any

from harness.analysis.entry import Entry, Summary
from harness.analysis.repeats import identity, label
from harness.analysis.statistics import Estimate, Unit, clear, estimate, p_value
from harness.analysis.wording import as_written, duration, number, percent
from harness.history import Run

VERDICTS = ("violated", "inconclusive", "consistent", "not-applicable")  # the worst first


@dataclass(frozen=True)
class Metric:
    label: str
    path: tuple[str, ...]  # in a trial's summary
    unit: Unit
    more_is_better: bool = False

    def of(self, summary: Summary) -> float | None:
        found = summary[self.path[0]]
        value: float | None = found[self.path[1]] if found and self.path[1:] else found
        return value

    def text(self, value: float) -> str:
        if self.unit == "per_s":
            return f"{number(value)}/s"
        return duration(value) if self.unit == "ms" else percent(value)


METRICS = {
    "goodput": Metric("goodput", ("goodput_per_s",), "per_s", more_is_better=True),
    "success": Metric("success", ("success",), "share", more_is_better=True),
    "reply_p50": Metric("reply p50", ("reply_ms", "p50"), "ms"),
    "reply_p99": Metric("reply p99", ("reply_ms", "p99"), "ms"),
    "settle_p99": Metric("settle p99", ("settle_ms", "p99"), "ms"),
    "in_doubt_max": Metric("longest in doubt", ("in_doubt_ms", "max"), "ms"),
    "exposed_max": Metric("longest exposed", ("exposed_ms", "max"), "ms"),
    "bystander_success": Metric("bystander success", ("bystander_success",), "share", more_is_better=True),
    "bystander_p99": Metric("bystander p99", ("bystander_ms", "p99"), "ms"),
    "torn_reads": Metric("torn reads", ("torn_reads",), "share"),
}
_ALWAYS_COMPARED = ("goodput", "reply_p50", "reply_p99")
_ZERO_IF_ABSENT = ("in_doubt_max", "exposed_max")


def worst_verdict(entries: Sequence[Entry]) -> str:
    return VERDICTS[min(VERDICTS.index(entry.summary["verdict"]) for entry in entries)]


@dataclass(eq=False)
class Group:
    """The repeats of one protocol at one setting."""

    protocol: str
    entries: list[Entry] = field(default_factory=list)

    @property
    def control(self) -> bool:
        return any(entry.trial.control for entry in self.entries)

    @property
    def verdict(self) -> str:
        return worst_verdict(self.entries)

    @property
    def candidate(self) -> bool:
        return not self.control and self.verdict != "not-applicable"

    @property
    def limits(self) -> dict[str, float]:
        """The objectives, in their metrics' units."""
        slo = self.entries[0].trial.slo
        return {
            name: round(slo[name] * (1000 if metric.unit == "ms" else 1), 9)
            for name, metric in METRICS.items()
            if name in slo
        }

    def exists(self, name: str) -> bool:
        return any(METRICS[name].of(entry.summary) is not None for entry in self.entries)

    def values(self, name: str) -> list[float]:
        found = [METRICS[name].of(entry.summary) for entry in self.entries if not entry.trial.not_applicable]
        return [value or 0.0 for value in found if value is not None or name in _ZERO_IF_ABSENT]

    def estimate(self, name: str) -> Estimate | None:
        values = self.values(name)
        return estimate(values, METRICS[name].unit) if values else None

    def too_few(self, name: str) -> bool:
        path = METRICS[name].path
        timings = [entry.summary[path[0]] for entry in self.entries] if path[1:] else []
        return any(timing and path[1] in timing["too_few_for"] for timing in timings)

    def never_ended(self, name: str) -> bool:
        """Whether a longest time is only an age, because the trial ended first."""
        path = METRICS[name].path
        return path[1:] == ("max",) and any((e.summary[path[0]] or {}).get("open") for e in self.entries)

    def objective(self, name: str) -> str:
        """Met or missed only if the interval and every repeat are on that side of the limit."""
        found, limit = self.estimate(name), self.limits[name]
        if found is None:
            return "unclear"
        points = [point for point in (found.low, found.high, *self.values(name)) if point is not None]
        within = [point >= limit if METRICS[name].more_is_better else point <= limit for point in points]
        if all(within) and not self.never_ended(name):
            return "met"
        return "unclear" if any(within) else "missed"

    def objectives(self, status: str) -> list[str]:
        return [name for name in self.limits if self.objective(name) == status]

    @property
    def status(self) -> str | None:
        """All the objectives together. Being fast does not make up for a violation."""
        if not self.limits or self.verdict == "not-applicable":
            return None
        if self.verdict == "violated" or self.objectives("missed"):
            return "missed"
        return "unclear" if self.verdict == "inconclusive" or self.objectives("unclear") else "met"


@dataclass(frozen=True)
class Difference:
    metric: str
    protocols: tuple[str, str]
    better: str | None  # None: no clear difference
    across_settings: bool  # still clear after allowing for the comparisons at every other setting


@dataclass(eq=False)
class Setting:
    labels: dict[str, Any]
    groups: dict[str, Group] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)

    @property
    def name(self) -> str:
        return setting_name(self.labels)

    @property
    def case(self) -> str:
        """Its name without the swept keys, which may be empty."""
        return " / ".join(as_written(self.labels[key]) for key in ("scenario", "case") if key in self.labels)

    @property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups.values() for entry in group.entries]

    @property
    def candidates(self) -> list[Group]:
        return [group for group in self.groups.values() if group.candidate]


def setting_name(labels: dict[str, Any]) -> str:
    names = [as_written(labels[key]) for key in ("scenario", "case") if key in labels]
    others = [f"{key} = {as_written(v)}" for key, v in labels.items() if key not in ("scenario", "case")]
    return ": ".join(filter(None, (" / ".join(names), ", ".join(others)))) or "as in the scenario"


class Study:
    """`settings` holds the trials that compare protocols; `crashes` holds those of a crash matrix."""

    def __init__(self, runs: Sequence[Run], entries: Sequence[Entry]) -> None:
        self.runs, self.entries = list(runs), list(entries)
        self.protocols = list(dict.fromkeys(entry.trial.protocol for entry in entries))
        sound = {entry.trial.protocol for entry in entries if not entry.trial.control}
        self.controls = [name for name in self.protocols if name not in sound]
        self.protocols.sort(key=self.controls.__contains__)
        self.crashes = [entry for entry in entries if runs[entry.run].command == "crash"]
        compared = [entry for entry in entries if runs[entry.run].command != "crash"]
        self.labels = label(runs, compared) | label(runs, self.crashes)
        settings: dict[str, Setting] = {}
        for entry in compared:
            labels, protocol = self.labels[entry], entry.trial.protocol
            setting = settings.setdefault(identity(labels), Setting(labels))
            setting.groups.setdefault(protocol, Group(protocol)).entries.append(entry)
        self.settings = list(settings.values())
        self.groups = [(setting, group) for setting in self.settings for group in setting.groups.values()]
        self._compare()

    def _compare(self) -> None:
        tests = [
            (setting, name, first, second)
            for setting in self.settings
            for first, second in combinations(setting.candidates, 2)
            for name in METRICS
            if name in _ALWAYS_COMPARED or name in first.limits
            if len(first.values(name)) > 1 and len(second.values(name)) > 1
        ]
        p_values = [p_value(a.values(name), b.values(name), METRICS[name].unit) for _, name, a, b in tests]
        by_setting = defaultdict(list)
        for (setting, *_), p in zip(tests, p_values, strict=True):
            by_setting[setting].append(p)
        here = [found for own in by_setting.values() for found in clear(own)]
        for (setting, name, *pair), differs, overall in zip(tests, here, clear(p_values), strict=True):
            means = {g.protocol: found.value for g in pair if (found := g.estimate(name))}
            best = (max if METRICS[name].more_is_better else min)(means, key=means.__getitem__)
            protocols = (pair[0].protocol, pair[1].protocol)
            setting.differences.append(Difference(name, protocols, best if differs else None, overall))

    def violated(self, protocol: str) -> bool:
        """Anywhere, but for variants that are unsafe on purpose."""
        return any(
            entry.summary["verdict"] == "violated" and not entry.trial.control
            for entry in self.entries
            if entry.trial.protocol == protocol
        )

    def ratios(self) -> list[dict[str, Any]]:
        """Goodput against each baseline, repeat by repeat: those ran side by side."""
        baselines = dict.fromkeys(name for run in self.runs for name in run.baselines)
        found = []
        for setting, group in self.groups:
            for baseline in baselines:
                if baseline not in setting.groups or group.protocol in baselines:
                    continue
                base = {(e.run, e.trial.repeat): e.summary for e in setting.groups[baseline].entries}
                pairs = [(e.summary, base.get((e.run, e.trial.repeat), {})) for e in group.entries]
                ratios = [
                    round(ours["goodput_per_s"] / theirs["goodput_per_s"], 4)
                    for ours, theirs in pairs
                    if ours["goodput_per_s"] is not None and theirs.get("goodput_per_s")
                ]
                if ratios:
                    names = {"settings": setting.labels, "protocol": group.protocol, "baseline": baseline}
                    spread = {"median": round(median(ratios), 4), "min": min(ratios), "max": max(ratios)}
                    found.append(names | spread | {"repeats": len(ratios)})
        return found
