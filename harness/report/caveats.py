"""Whatever weakens a result, for the headline and for each comparison that it touches."""

from collections.abc import Collection

from harness.analysis.judging import fairness
from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Group, Study
from harness.analysis.reading.joining import Joined
from harness.analysis.wording import listed
from harness.report import evidence


def caveats(study: Study, decision: Decision, joined: Joined) -> list[str]:
    """The decision's own, which are the gravest, then what only the report knows."""
    controls = [point.text for point in evidence.controls_caught(study) if point.tone == "unsure"]
    return [*decision.caveats, *joined.left_out, *controls]


def spared(group: Group, groups: Collection[Group]) -> str:
    """The faults that struck another of these groups, all at one setting, and not this one."""
    faults = (fault for other in groups if other is not group for fault in fairness.struck_only(other, group))
    return listed(dict.fromkeys(faults), 3) if group.ran else ""


def uneven(study: Study, groups: Collection[Group]) -> str:
    """Why these groups, all at one setting, were not tried alike. Empty if they were."""
    reasons = [f"{faults} did not strike {g.protocol}" for g in groups if (faults := spared(g, groups))]
    warned = [g for g in groups if any(c.unfair for e in g.ran for c in fairness.caveats_on(study, e))]
    reasons += [f"see the warning about {listed(group.protocol for group in warned)}"] * bool(warned)
    return "; ".join(reasons)


def across_settings(study: Study) -> str:
    """A sentence for figures that are summed over every setting."""
    reasons = dict.fromkeys(filter(None, (uneven(study, s.groups.values()) for s in study.settings)))
    where = " at some settings" * (len(study.settings) > 1)
    return f"Not like for like{where}: {listed(reasons, 3, '; ')}." if reasons else ""
