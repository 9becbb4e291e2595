"""The trials of one or more runs, arranged by setting and protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from harness.analysis.judging.comparison import Difference, Lead, compare
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.group import Group, worst_verdict
from harness.analysis.judging.limits import searches
from harness.analysis.judging.metrics import METRICS
from harness.analysis.judging.repeats import identity, label
from harness.analysis.wording import as_written, listed
from harness.runfolder.history import Run

__all__ = ["METRICS", "Group", "Ratio", "Setting", "Study", "setting_name", "where", "worst_verdict"]


@dataclass(eq=False)
class Setting:
    labels: dict[str, Any]
    groups: dict[str, Group] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)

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

    @property
    def provisional(self) -> bool:
        return any(len(group.ran) == 1 for group in self.candidates)


def setting_name(labels: dict[str, Any]) -> str:
    names = [as_written(labels[key]) for key in ("scenario", "case") if key in labels]
    others = [f"{key} = {as_written(v)}" for key, v in labels.items() if key not in ("scenario", "case")]
    return ": ".join(filter(None, (" / ".join(names), ", ".join(others)))) or "as in the scenario"


def where(settings: Sequence[Setting]) -> str:
    """Case by case, so that a long sweep is a short phrase."""
    cases: dict[str, list[Setting]] = {}
    for setting in settings:
        cases.setdefault(setting.case, []).append(setting)

    def phrase(case: str, own: list[Setting]) -> str:
        labels = own[0].labels
        varied = [key for key in labels if any(setting.labels.get(key) != labels[key] for setting in own)]
        if len(varied) > 1 or len(own) > 4:
            return f"{len(own)} settings" + (f" of “{case}”" if case else "")
        values = {key: " or ".join(as_written(setting.labels.get(key)) for setting in own) for key in varied}
        return f"“{setting_name(labels | values)}”"

    return listed(map(phrase, cases, cases.values())) if len(cases) <= 3 else f"{len(settings)} settings"


@dataclass(frozen=True)
class Ratio:
    """A protocol's goodput over a baseline's, across repeats."""

    settings: dict[str, Any]
    protocol: str
    baseline: str
    median: float
    min: float
    max: float
    repeats: int


class Study:
    """A trial is in `crashes` if of a crash matrix, in `searches` if of a search, else in `settings`."""

    def __init__(self, runs: Sequence[Run], entries: Sequence[Entry]) -> None:
        self.runs, self.entries = list(runs), list(entries)
        self.protocols = list(dict.fromkeys(entry.trial.protocol for entry in entries))
        sound = {entry.trial.protocol for entry in entries if not entry.trial.control}
        self.controls = [name for name in self.protocols if name not in sound]
        self.protocols.sort(key=self.controls.__contains__)
        self.crashes = [entry for entry in entries if runs[entry.run].command == "crash"]
        compared = [
            entry for entry in entries if runs[entry.run].command != "crash" and not entry.trial.search
        ]
        self.searches = searches(runs, entries)
        self.limits = [(search, limit) for search in self.searches for limit in search.limits.values()]
        self.labels = label(runs, compared) | label(runs, self.crashes)
        self.labels |= {e: s.labels | e.trial.settings for s, limit in self.limits for e in limit.entries}
        settings: dict[str, Setting] = {}
        for entry in compared:
            labels, protocol = self.labels[entry], entry.trial.protocol
            setting = settings.setdefault(identity(labels), Setting(labels))
            setting.groups.setdefault(protocol, Group(protocol)).entries.append(entry)
        self.settings = list(settings.values())
        self.groups = [(setting, group) for setting in self.settings for group in setting.groups.values()]
        results = compare([setting.candidates for setting in self.settings])
        for setting, (differences, leads) in zip(self.settings, results, strict=True):
            setting.differences, setting.leads = differences, leads
        proper = [entry for entry in entries if not entry.trial.control]
        self._violated = {e.trial.protocol for e in proper if e.summary.verdict == "violated"}

    def violated(self, protocol: str) -> bool:
        """Anywhere, but for variants that are unsafe on purpose."""
        return protocol in self._violated

    def ratios(self) -> list[Ratio]:
        """Goodput against each baseline, repeat by repeat: those ran side by side."""
        baselines = dict.fromkeys(name for run in self.runs for name in run.baselines)
        found = []
        for setting, group in self.groups:
            for baseline in baselines:
                if baseline not in setting.groups or group.protocol in baselines:
                    continue
                base = {
                    (e.run, e.trial.repeat): e.summary.goodput_per_s for e in setting.groups[baseline].entries
                }
                pairs = [(e.summary.goodput_per_s, base.get((e.run, e.trial.repeat))) for e in group.entries]
                ratios = [round(ours / theirs, 4) for ours, theirs in pairs if ours is not None and theirs]
                if ratios:
                    spread = round(median(ratios), 4), min(ratios), max(ratios)
                    found.append(Ratio(setting.labels, group.protocol, baseline, *spread, len(ratios)))
        return found
