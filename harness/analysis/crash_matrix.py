"""The crash trials of the user's services, by kind of operation and by point."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.crashes.ends import End, Norm, audit
from harness.analysis.crashes.points import CrashPoint, UsualCommit
from harness.runfolder.crashes import Crash
from harness.runfolder.records import Run, crash_label


class Coverage(NamedTuple):
    points: int  # that were learned
    crashed: int


@dataclass(frozen=True)
class Struck:
    """The trial of one point."""

    trial: AnalysedTrial
    crash: Crash
    end: End | None  # None if nothing was killed

    @property
    def took_s(self) -> float:
        """From the kill to the last change that is compared."""
        return max(self.end.since_s - (self.trial.trial.faults[0].struck_s or 0), 0) if self.end else 0


@dataclass(frozen=True)
class KindMatrix:
    """One kind of operation of one design, in one case of one run."""

    design: str
    norm: Norm
    struck: Sequence[Struck]

    def at(self, point: CrashPoint) -> Struck | None:
        return next((each for each in self.struck if each.crash.point == point.name), None)

    def point_of(self, struck: Struck) -> CrashPoint | None:
        return next((point for point in self.norm.points if point.name == struck.crash.point), None)

    def around(self, struck: Struck) -> tuple[UsualCommit | None, UsualCommit | None]:
        """The killed process's commits on the two sides of a point."""
        if not (point := self.point_of(struck)):
            return None, None
        own = [None, *(c for c in self.norm.commits if c.processes & point.commit.processes), None]
        at = own.index(point.commit) - (point.side == "before")
        return own[at], own[at + 1]


def matrices(trials: Sequence[AnalysedTrial]) -> list[KindMatrix]:
    groups = defaultdict[object, list[Struck]](list)
    for each in trials:
        if crash := each.trial.crash:
            case = [pair for pair in each.trial.settings.items() if pair[0] != "point"]
            struck = Struck(each, crash, audit(crash, Norm(crash.lesson)).end)
            groups[each.run, each.design, repr(case), crash.lesson.kind].append(struck)
    return [KindMatrix(own[0].trial.design, Norm(own[0].crash.lesson), own) for own in groups.values()]


def coverage(trials: Sequence[AnalysedTrial], runs: Sequence[Run]) -> dict[str, Coverage]:
    """By design. A point counts as crashed only if it was in every case in which it was tried."""
    own = [each for each in trials if each.trial.own and runs[each.run].command == "crash"]
    found = {}
    for design in dict.fromkeys(each.design for each in own):
        tried = [each for each in own if each.design == design]
        points = {point for each in tried for point in runs[each.run].crash_points.get(design, ())}
        labels = {True: set[str](), False: set[str]()}
        for trial in (each.trial for each in tried):
            point = trial.crash.point if trial.crash else str(trial.settings.get("point"))
            labels[any(fault.fired for fault in trial.faults)].add(crash_label(point, trial.transaction))
        crashed = labels[True] - labels[False]
        found[design] = Coverage(len(points | labels[True] | labels[False]), len(crashed))
    return found
