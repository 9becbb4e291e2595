"""Whether each design is safe, and how much that rests on."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.analysed import AnalysedTrial, worst_verdict
from harness.analysis.study import Study
from harness.analysis.summary import Verdict


@dataclass(frozen=True)
class Check:
    """One promise, over the trials that made it."""

    held: tuple[AnalysedTrial, ...]
    broken: tuple[AnalysedTrial, ...]
    unjudged: tuple[AnalysedTrial, ...]


@dataclass(frozen=True)
class Safety:
    design: str
    control: bool
    trials: tuple[AnalysedTrial, ...]  # those that ran, without variants that are unsafe on purpose
    verdict: Verdict
    operations: int
    atomic: Check  # every operation is whole or not at all, as its client was told
    invariants: dict[str, Check]
    unprotected: "Safety | None"  # the same of its variants that are unsafe on purpose
    crashed: int  # points of its crash matrix
    points: int | None  # all that the matrix has. None: no matrix ran, or the run did not save that
    uncrashed: tuple[str, ...]  # those of them that were not crashed
    obstacles: tuple[str, ...]  # why it could not run, where it could not

    @property
    def protected(self) -> list[AnalysedTrial]:
        """Its consistent trials with a sound variant of a workload whose unsafe variant broke it."""
        broken = self.unprotected.with_verdict("violated") if self.unprotected else []
        workloads = {each.trial.workload for each in broken}
        sound = (each for each in self.with_verdict("consistent") if each.trial.workload in workloads)
        return [each for each in sound if each.trial.scenario.get("variant")]

    def with_verdict(self, verdict: Verdict) -> list[AnalysedTrial]:
        return [trial for trial in self.trials if trial.summary.verdict == verdict]


def safety(study: Study, design: str) -> Safety:
    own = [trial for trial in study.trials if trial.design == design]
    if design in study.controls:
        return _safety(study, own, None)
    unsafe = [each for each in own if each.trial.control and each.ran]
    proper = [each for each in own if not each.trial.control]
    return _safety(study, proper, _safety(study, unsafe, None) if unsafe else None)


def _safety(study: Study, trials: Sequence[AnalysedTrial], unprotected: Safety | None) -> Safety:
    design, ran = trials[0].design, [trial for trial in trials if trial.ran]
    invariants: dict[str, dict[AnalysedTrial, bool | None]] = {}
    for trial in ran:
        for invariant in trial.summary.invariants:
            invariants.setdefault(invariant.name, {})[trial] = invariant.holds
    crashes = [trial for trial in ran if study.runs[trial.run].command == "crash"]
    matrices = [study.runs[trial.run].crash_points.get(design) for trial in crashes]
    points = dict.fromkeys(point for matrix in matrices for point in matrix or ())
    crashed = {each.trial.crash_point for each in crashes if _crashed(each)}
    return Safety(
        design=design,
        control=trials[0].trial.control,
        trials=tuple(ran),
        verdict=worst_verdict(trials),
        operations=sum(trial.summary.scheduled for trial in ran),
        atomic=_check({trial: _atomic(trial) for trial in ran}),
        invariants={name: _check(results) for name, results in invariants.items()},
        unprotected=unprotected,
        crashed=len(crashed),
        points=len(points) if matrices and all(matrices) else None,
        uncrashed=tuple(point for point in points if point not in crashed),
        obstacles=tuple(dict.fromkeys(filter(None, (each.trial.not_applicable for each in trials)))),
    )


def _atomic(trial: AnalysedTrial) -> bool | None:
    summary = trial.summary
    if any(count for kind, count in summary.violations.items() if kind != "invariant"):
        return False
    incomplete = trial.trial.unjudged or trial.trial.evidence.unread
    return None if incomplete or summary.verdict == "inconclusive" else True


def _check(results: dict[AnalysedTrial, bool | None]) -> Check:
    held, broken, unjudged = (tuple(t for t in results if results[t] is kind) for kind in (True, False, None))
    return Check(held, broken, unjudged)


def _crashed(trial: AnalysedTrial) -> bool:
    return any(fault.fired and not fault.arranged for fault in trial.trial.faults)
