"""When two protocols were not tried on equal terms, so that neither result says which is better."""

from collections.abc import Iterable, Sequence
from itertools import permutations

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.group import Group
from harness.analysis.judging.study import Setting, Study
from harness.analysis.wording import listed
from harness.runfolder.history import Caveat, FaultRecord


def struck_only(struck: Group, spared: Group) -> list[str]:
    """The faults that struck one protocol and not the other."""

    def records(group: Group) -> list[FaultRecord]:
        return [fault for entry in group.ran for fault in entry.trial.faults]

    def inapplicable(group: Group, fault: FaultRecord) -> float:
        """For each repeat, since a scenario may have several faults that are recorded alike."""
        # A fault with no target strikes whichever process reaches its point.
        targets = (fault.target, "", "any process")
        alike = (f for f in records(group) if (f.kind, f.point) == (fault.kind, fault.point))
        return sum(f.fired is None and f.target in targets for f in alike) / len(group.ran)

    untouched = not any(fault.fired for fault in records(spared))
    fired = {fault.name: fault for fault in records(struck) if fault.fired}
    return [
        name for name, f in fired.items() if untouched or inapplicable(spared, f) > inapplicable(struck, f)
    ]


def uneven(faults: Iterable[str], struck: Iterable[str], spared: Iterable[str]) -> str:
    return f"{listed(faults, 3)} struck {listed(struck)} but not {listed(spared)}"


def caveats_on(study: Study, entry: Entry) -> list[Caveat]:
    """Those of the run and of the trial that bear on this trial."""
    found = (*study.runs[entry.run].caveats, *entry.trial.caveats)
    return [caveat for caveat in found if caveat.concerns(entry.trial)]


def _unfair(study: Study, entries: Sequence[Entry]) -> str | None:
    for entry in entries:
        for caveat in caveats_on(study, entry):
            if caveat.unfair:
                return f"{entry.trial.protocol} was not tried on equal terms. {caveat.text.rstrip('.')}"
    return None


def obstacle(study: Study, setting: Setting, protocol: str, rival: str) -> str | None:
    """Why nothing at this setting can put `protocol` ahead of `rival`, if so."""
    ours, theirs = setting.groups[protocol], setting.groups[rival]
    if faults := struck_only(theirs, ours):
        return uneven(faults, [rival], [protocol])
    return _unfair(study, [*theirs.ran, *ours.ran])


def unequal(study: Study, settings: Iterable[Setting]) -> str | None:
    """The first obstacle between any two candidates."""
    found = (
        obstacle(study, setting, first.protocol, second.protocol)
        for setting in settings
        for first, second in permutations(setting.candidates, 2)
    )
    return next(filter(None, found), None)


def excuse(study: Study, protocol: str, rival: str) -> str | None:
    """Why the rival's violations do not favour `protocol`, if every one arose on unequal terms."""

    def of(setting: Setting, theirs: Group) -> str | None:
        ours = setting.groups.get(protocol, Group(protocol))
        if faults := struck_only(theirs, ours):
            return uneven(faults, [rival], [protocol])
        return _unfair(study, theirs.ran)

    def violated(entries: Sequence[Entry]) -> list[Entry]:
        own = (entry for entry in entries if entry.trial.protocol == rival and not entry.trial.control)
        return [entry for entry in own if entry.summary.verdict == "violated"]

    found = [of(setting, group) for setting, group in study.groups if violated(group.entries)]
    # A crash matrix strikes each protocol at its own points, which is even.
    found += [_unfair(study, [entry]) for entry in violated(study.crashes)]
    return found[0] if found and all(found) else None
