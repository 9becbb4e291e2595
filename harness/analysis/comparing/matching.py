"""Which trials of two runs ask the same question.

Only what tells a run's own settings apart must agree: the case, the swept keys, the searched key and
the crash point. Any other difference is the change under test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.group import Group
from harness.analysis.judging.limits import Limit
from harness.analysis.judging.repeats import identity
from harness.analysis.judging.study import Study, setting_name
from harness.runfolder.records import Run


@dataclass(frozen=True, eq=False)
class Subject:
    """One protocol at one setting, in one run."""

    labels: dict[str, Any]
    group: Group
    run: Run
    limit: Limit | None = None  # of a search, whose `group` is its trials at every value

    @property
    def searched(self) -> str | None:
        return self.limit.range.key if self.limit else None

    @property
    def name(self) -> str:
        return self.group.protocol + (f" at “{setting_name(self.labels)}”" if self.labels else "")

    @property
    def first(self) -> Entry:
        return self.group.entries[0]

    @property
    def timed(self) -> bool:
        """Whether it has figures. A trial of a crash matrix is too short for those to mean anything."""
        return self.run.command != "crash" and not self.limit


def subjects(study: Study) -> list[Subject]:
    groups = [(setting.labels, group) for setting, group in study.groups]
    crashes: dict[tuple[str, str], tuple[dict[str, Any], Group]] = {}
    for entry in study.crashes:
        labels, protocol = study.labels[entry], entry.trial.protocol
        crashes.setdefault((identity(labels), protocol), (labels, Group(protocol)))[1].entries.append(entry)
    groups += crashes.values()
    return [
        *(Subject(labels, group, study.runs[group.entries[0].run]) for labels, group in groups),
        *(Subject(s.labels, own.group, study.runs[own.entries[0].run], own) for s, own in study.limits),
    ]


def pairs(base: Sequence[Subject], new: Sequence[Subject]) -> list[tuple[Subject, Subject]]:
    joined = any(len({subject.run.scenario for subject in side}) > 1 for side in (base, new))

    def place(subject: Subject) -> tuple[str, str]:
        return identity(subject.labels), subject.group.protocol

    def match(before: Subject, after: Subject) -> bool:
        same = before.run.scenario == after.run.scenario or (not joined and _renamed(before, after))
        return same and before.group.protocol == after.group.protocol and _agree(before, after)

    by_place, found = {place(subject): subject for subject in new}, []
    for before in base:
        twin = by_place.get(place(before))
        matches = [twin] if twin and match(before, twin) else (each for each in new if match(before, each))
        found += [(before, after) for after in matches]
    return found


def _renamed(before: Subject, after: Subject) -> bool:
    """Whether two scenarios of different names may be a file and its edited copy."""
    trials = before.first.trial, after.first.trial
    faults = [{(f.get("kind"), f.get("target")) for f in t.scenario.get("fault", ())} for t in trials]
    steps = [{step.name for kind in trial.kinds for step in kind.steps} for trial in trials]
    return faults[0] == faults[1] and (trials[0].workload == trials[1].workload or bool(steps[0] & steps[1]))


def _agree(before: Subject, after: Subject) -> bool:
    """A key that one run swept may be fixed in the other, as `--set` fixes it."""
    ours, theirs = before.first.trial, after.first.trial
    keys = {*ours.settings, *theirs.settings}
    # Joined runs are also told apart by keys that neither of them swept.
    keys |= {*before.labels, *after.labels} & {*ours.scenario, *theirs.scenario} - {"fault"}
    values = [trial.settings | trial.scenario for trial in (ours, theirs)]
    alike = all(values[0].get(key) == values[1].get(key) for key in keys if key != before.searched)
    return alike and before.searched == after.searched
