"""The report of a crash matrix of the user's own service, whose reader wants the commit to fix."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.analysed import AnalysedTrial
from harness.report.document import Answer
from harness.runfolder.records import Run


def answer(trials: Sequence[AnalysedTrial], runs: Sequence[Run], start: Path | None) -> Answer | None:
    """Returns what stands in place of the decision record, or None if the record suits these trials.

    Its commands are for a shell in the folder `start`, or with None in this one.
    """
    return None


def coverage(trials: Sequence[AnalysedTrial], runs: Sequence[Run]) -> dict[str, dict[str, int]]:
    """Returns for each of the user's systems how many `points` were learned, and how many `crashed`."""
    own = [each for each in trials if each.trial.own and runs[each.run].command == "crash"]
    found = {}
    for design in dict.fromkeys(each.design for each in own):
        tried = [each for each in own if each.design == design]
        points = {point for each in tried for point in runs[each.run].crash_points.get(design, ())}
        struck = [each for each in tried if any(fault.fired for fault in each.trial.faults)]
        found[design] = {
            "points": len(points),
            "crashed": len({t.trial.settings.get("point") for t in struck}),
        }
    return found
