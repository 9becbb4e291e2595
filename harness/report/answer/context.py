"""What was compared, and how sure the answer is."""

from collections.abc import Sequence

from harness.analysis.judging.caveats import stopped_early
from harness.analysis.judging.decision import Decision
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.wording import brief, counted, listed, number
from harness.report.answer import facts
from harness.report.answer.places import cases, swept
from harness.report.labels import Labels

_MOMENTS = {
    "half-done": " with an operation half done",
    "after-call": " just after the provider had answered",
}


def compared(study: Study) -> str:
    entries = study.entries
    if not entries:
        return ""
    unsafe = facts.controls(study)
    names = [name for name in study.protocols if name not in unsafe]
    controls = f"the control {unsafe[0]}" if len(unsafe) == 1 else f"{len(unsafe)} controls"
    who = listed(names, 7) + f"{', beside ' * bool(names)}{controls}{',' * bool(names)}" * bool(unsafe)
    workloads = list(dict.fromkeys(entry.trial.workload for entry in entries))
    named = "your" if workloads == ["workload"] else f"the {listed(workloads, 3)}"  # as init names its file
    what = f"{who} on {named} workload{'s' * (len(workloads) > 1)}{_load(study)}"
    what += ", taking a lock in Redis" * any(entry.summary.lock for entry in entries)
    return facts.sentences(f"{what}{_varied(study)}.", _faults(study))


def _load(study: Study) -> str:
    labels = Labels(study)
    loads = {(entry.trial.rate_per_s, entry.trial.scenario.get("load.clients")) for entry in study.entries}
    if len(loads) > 1 or any(search.range.key.startswith("load.") for search in study.searches):
        return ""
    ((rate, clients),) = loads
    replayed = {entry.trial.scenario.get("load.replay.file") for entry in study.entries}
    if rate and len(replayed) == 1 and all("load.replay.speed" in e.trial.scenario for e in study.entries):
        return f", replaying {replayed.pop()} at {number(rate)} operations a second on average"
    if rate:
        return f", at {labels.phrase('load.rate', rate)}"
    return f", with {labels.phrase('load.clients', clients)}" if clients else ""


def _varied(study: Study) -> str:
    labels, own = Labels(study), cases(study.settings)
    keys = {key: case[0].labels for case in own.values() for key in swept(case)}
    names = [f"the {labels.key(key, among)}" for key, among in keys.items()]
    if study.searches:
        searched = dict.fromkeys(f"the {labels.key(s.range.key, s.labels)}" for s in study.searches)
        others = f", and at {counted(len(study.settings), 'fixed setting')}" * bool(study.settings)
        if controls := sum(all(group.control for group in s.groups.values()) for s in study.settings):
            others += f" ({controls} unsafe on purpose)"
        return f", varying {listed(searched, 4)} to find where each stops meeting the objectives{others}"
    if len(own) > 1:
        return f", in {len(own)} cases" + f" with {len(study.settings)} settings in all" * (
            len(study.settings) > len(own)
        )
    return f", varying {listed(names, 3)}" if names else ""


def _faults(study: Study) -> str:
    timed = [entry for entry in study.entries if study.runs[entry.run].command != "crash"]
    points = {entry.trial.settings.get("point") for entry in study.crashes}
    who = "Each" if len({entry.trial.protocol for entry in study.crashes}) > 1 else "It"
    crashes = f"{who} was killed at its own points in the protocol, {len(points)} in all." * bool(points)
    if not facts.struck(timed):
        return crashes or "No fault struck."
    return facts.sentences(_struck(timed), crashes)


def _struck(entries: Sequence[Entry]) -> str:
    faults = [fault for entry in entries for fault in entry.summary.faults if fault.fired]
    kinds = list(dict.fromkeys(fault.words or f"{fault.name} struck" for fault in faults))
    ran = [entry for entry in entries if entry.trial.not_applicable is None]
    opening = "During the load" if all(facts.struck([entry]) for entry in ran) else "In some trials"
    if kinds[2:]:
        return f"{opening}, {len(kinds)} kinds of fault struck."
    lengths = {round(fault.down_s or 0, 1) for fault in faults}
    length_s = min(lengths) if max(lengths) - min(lengths) < 0.25 else 0
    points = {fault.point for fault in faults}
    moment = _MOMENTS.get(points.pop() or "", "") if len(points) == 1 else ""
    lasted = f"{',' * bool(moment)} for {brief(length_s * 1000)}" if length_s else ""
    both = all({fault.words for fault in entry.summary.faults if fault.fired} >= set(kinds) for entry in ran)
    return f"{opening}, {(', and ' if both else ', or ').join(kinds)}{moment}{lasted}."


def sure(study: Study, decision: Decision) -> str:
    if not facts.by_protocol(study.entries):
        return "Nothing was measured."
    early = "Incomplete: the run stopped early." * bool(stopped_early(study))
    return facts.sentences(early, _basis(study, decision))


def _of_limits(decision: Decision) -> str:
    limits = [limit for search in decision.by_search for limit in search.candidates]
    ends = [limit.tried[end] for limit in limits for end in (limit.meets, limit.misses) if end is not None]
    repeats = sorted({len(tried.group.ran) for tried in ends})
    if not repeats:
        return "Not settled: no value that was tried gave a clear result."
    each = f"{repeats[0]} to {repeats[-1]} repeats" if repeats[1:] else counted(repeats[0], "repeat")
    rough = sum(limit.finding in ("open", "inconclusive", "not-monotonic") for limit in limits)
    clear = f"Each value given was clearly met or clearly missed, over {each}."
    return (
        f"Not settled: the search left {rough} of {counted(len(limits), 'limit')} open. " * bool(rough)
        + clear
    )


def _basis(study: Study, decision: Decision) -> str:
    if decision.by_search:
        return _of_limits(decision)
    repeats = sorted({len(group.ran) for _, group in study.groups if group.ran})
    if not repeats:
        caught = len(
            {e.trial.protocol for e in facts.with_verdict(study.crashes, "violated") if e.trial.control}
        )
        shown = (
            f"it caught {counted(caught, 'unsafe control')}"
            if caught
            else "no protocol that is unsafe on purpose was caught here to prove it"
        )
        return f"Sure of the crashes tried, and of no others. The audit checked every operation, and {shown}."
    each = f"{repeats[0]} to {repeats[-1]}" if repeats[1:] else str(repeats[0])
    judged = bool(decision.by_setting)
    unjudged = " With no objectives, the run names no overall winner." * (
        not judged and len(facts.contenders(study)) > 1
    )
    if repeats == [1]:
        return f"Provisional: it rests on one repeat, and another may differ.{unjudged}"
    if any(setting.provisional for setting in study.settings):
        return f"Provisional in part: it rests on {each} repeats of each trial.{unjudged}"
    groups = [group for setting in decision.by_setting for group in setting.candidates]
    if decision.choice.protocol and len({group.protocol for group in groups}) > 1:
        return f"Clear over {each} repeats: noise alone names a winner in under 5% of runs."
    if unclear := sum(group.status == "unclear" for group in groups):
        return f"Not settled: after {each} repeats, {unclear} of {len(groups)} results could go either way."
    if judged:
        return f"Over {each} repeats, each objective was clearly met or clearly missed."
    return f"It rests on {each} repeats.{unjudged}"
