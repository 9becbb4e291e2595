"""Whatever weakens a result, for the headline and for each comparison that it touches."""

from collections.abc import Sequence

from harness.analysis.decision import Decision
from harness.analysis.entry import Entry
from harness.analysis.joining import Joined
from harness.analysis.study import Study
from harness.analysis.wording import listed
from harness.report import evidence


def caveats(study: Study, decision: Decision, joined: Joined) -> list[str]:
    """The decision's own, which are the gravest, and then each other doubt that they leave unsaid."""
    others = [caveat.text for run in study.runs for caveat in run.caveats]
    others += [caveat.text for entry in study.entries for caveat in entry.trial.caveats]
    others += [point.text for point in evidence.checks(study).points if point.tone == "unsure"]
    unsaid = [text for text in others if not any(text.rstrip(".") in said for said in decision.caveats)]
    return list(dict.fromkeys([*decision.caveats, *joined.left_out, *unsaid]))


def spared(own: Sequence[Entry], everyone: Sequence[Entry]) -> str:
    """The faults that struck others at a setting, and not these trials of it."""

    def struck(entries: Sequence[Entry]) -> dict[str, None]:
        return {f"{f.kind} {f.target}": None for e in entries for f in e.trial.faults if f.fired}

    missed = {f"{f.kind} {f.target}" for e in own for f in e.trial.faults if not f.fired}
    # A fault that names no target strikes each protocol's own, so names alone do not tell who was spared.
    names = [name for name in struck(everyone) if name not in struck(own) and (missed or not struck(own))]
    ran = any(entry.trial.not_applicable is None for entry in own)
    return listed((f"“{name}”" for name in names), 3) if ran else ""


def uneven(study: Study, entries: Sequence[Entry]) -> str:
    """Why the protocols of these trials, all at one setting, were not tried alike. Empty if they were."""
    protocols = list(dict.fromkeys(entry.trial.protocol for entry in entries))
    reasons = [
        f"{faults} did not strike {name}"
        for name in protocols
        if (faults := spared([entry for entry in entries if entry.trial.protocol == name], entries))
    ]
    hurt = [
        e.trial.protocol
        for e in entries
        for c in (*study.runs[e.run].caveats, *e.trial.caveats)
        if c.unfair and (not c.protocols or e.trial.protocol in c.protocols)
    ]
    reasons += [f"a warning concerns {listed(dict.fromkeys(hurt))}"] * bool(hurt)
    return "; ".join(reasons)


def across_settings(study: Study) -> str:
    """A sentence for figures that are summed over every setting."""
    reasons = dict.fromkeys(filter(None, (uneven(study, setting.entries) for setting in study.settings)))
    where = " at some settings" * (len(study.settings) > 1)
    return f"Not like for like{where}: {listed(reasons, 3, '; ')}." if reasons else ""
