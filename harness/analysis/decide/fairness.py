"""When two designs were not tried on equal terms, so that neither result says which is better."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.repeats import Repeats
from harness.analysis.study import Study
from harness.runfolder.records import Caveat, FaultRecord


@dataclass(frozen=True)
class UnevenFault:
    """Faults that struck some designs, and not others beside them."""

    faults: tuple[str, ...]  # as in FaultRecord.name
    struck: tuple[str, ...]
    spared: tuple[str, ...]


@dataclass(frozen=True)
class Handicap:
    """Something that the run recorded as hurting or favouring one design alone."""

    design: str
    text: str


Unfairness = UnevenFault | Handicap


def struck_only(struck: Repeats, spared: Repeats) -> tuple[str, ...]:
    """The faults that struck one design and not the other."""

    def records(repeats: Repeats) -> list[FaultRecord]:
        return [fault for each in repeats.ran for fault in each.trial.faults]

    def inapplicable(repeats: Repeats, fault: FaultRecord) -> float:
        """How many like it found no target in each repeat: a scenario may have several that look alike."""
        # A fault with no target strikes whichever process reaches its point.
        targets = (fault.target, "", "any process")
        alike = (f for f in records(repeats) if (f.kind, f.point) == (fault.kind, fault.point))
        return sum(f.fired is None and f.target in targets for f in alike) / len(repeats.ran)

    untouched = not any(fault.fired for fault in records(spared))
    fired = {fault.name: fault for fault in records(struck) if fault.fired}
    return tuple(
        name for name, f in fired.items() if untouched or inapplicable(spared, f) > inapplicable(struck, f)
    )


def saved_caveats(study: Study, trial: AnalysedTrial) -> list[Caveat]:
    """Those of the run and of the trial that bear on this trial."""
    found = (*study.runs[trial.run].caveats, *trial.trial.caveats)
    return [each for each in found if each.concerns(trial.trial)]


def handicap(study: Study, trials: Iterable[AnalysedTrial]) -> Handicap | None:
    found = (Handicap(t.design, each.text) for t in trials for each in saved_caveats(study, t) if each.unfair)
    return next(found, None)


def obstacle(study: Study, ours: Repeats, theirs: Repeats) -> Unfairness | None:
    """Why these trials cannot put our design ahead of theirs, if so."""
    if faults := struck_only(theirs, ours):
        return UnevenFault(faults, (theirs.design,), (ours.design,))
    return handicap(study, [*theirs.ran, *ours.ran])


def excuse(study: Study, design: str, rival: str) -> Unfairness | None:
    """Why the rival's violations do not favour `design`, if every one arose on unequal terms."""

    def violated(trial: AnalysedTrial) -> bool:
        return trial.design == rival and not trial.trial.control and trial.summary.verdict == "violated"

    def of(side_by_side: dict[str, Repeats]) -> Unfairness | None:
        theirs = side_by_side[rival]
        if faults := struck_only(theirs, side_by_side.get(design, Repeats(design))):
            return UnevenFault(faults, (rival,), (design,))
        return handicap(study, theirs.ran)

    places = [comparison.repeats for comparison in study.comparisons]
    places += [{name: limit.every for name, limit in search.limits.items()} for search in study.searches]
    found = [of(place) for place in places if rival in place and any(map(violated, place[rival].trials))]
    # A crash matrix strikes each design at its own points, which is even.
    found += [handicap(study, [trial]) for trial in study.crashes if violated(trial)]
    return found[0] if found and all(found) else None
