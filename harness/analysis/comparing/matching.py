"""Which trials of two runs ask the same question.

Only what tells a run's own settings apart must agree: the case, the swept keys, the searched key and
the crash point. Any other difference is the change under test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.labels import Labels, identity
from harness.analysis.limits.limit import Limit
from harness.analysis.repeats import Repeats
from harness.analysis.study import Study
from harness.runfolder.records import Run


@dataclass(frozen=True, eq=False)
class Subject:
    """One design at one setting, in one run."""

    labels: Labels
    repeats: Repeats
    run: Run
    limit: Limit | None = None  # of a search, whose `repeats` are its trials at every value

    @property
    def searched(self) -> str | None:
        return self.limit.range.key if self.limit else None

    @property
    def first(self) -> AnalysedTrial:
        return self.repeats.trials[0]

    @property
    def timed(self) -> bool:
        """Whether it has figures. A trial of a crash matrix is too short for those to mean anything."""
        return self.run.command != "crash" and not self.limit


Pair = tuple[Subject, Subject]


def subjects(study: Study) -> list[Subject]:
    comparisons = [*study.comparisons, *study.grouped(study.crashes)]
    return [
        *(
            Subject(c.labels, own, study.runs[own.trials[0].run])
            for c in comparisons
            for own in c.repeats.values()
        ),
        *(Subject(s.labels, own.every, study.runs[own.trials[0].run], own) for s, own in study.limits),
    ]


def pairs(base: Sequence[Subject], new: Sequence[Subject]) -> list[Pair]:
    joined = any(len({subject.run.scenario for subject in side}) > 1 for side in (base, new))

    def place(subject: Subject) -> tuple[str, str]:
        return identity(subject.labels), subject.repeats.design

    def match(before: Subject, after: Subject) -> bool:
        same = before.run.scenario == after.run.scenario or (not joined and _renamed(before, after))
        return same and before.repeats.design == after.repeats.design and _agree(before, after)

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
