"""Whether anything broke: the sentences on violations, and the answer of a crash matrix."""

from collections.abc import Sequence

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study, worst_verdict
from harness.analysis.wording import counted, duration, listed
from harness.report.answer import facts
from harness.report.answer.model import Answer
from harness.report.cells import capital, most, unsafe
from harness.report.document import Cell
from harness.report.labels import Labels


def by_verdict(study: Study) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"violated": [], "inconclusive": [], "consistent": []}
    for name, entries in facts.contenders(study).items():
        found[worst_verdict(entries)].append(name)
    return found


def _where(study: Study, some: Sequence[Entry], every: Sequence[Entry]) -> str:
    """Where they were not everywhere."""
    labels = Labels(study)
    places = dict.fromkeys(labels.setting(study.labels[e]) for e in some if study.labels.get(e))
    if not places or len(places) == len({str(study.labels.get(entry)) for entry in every}):
        return ""
    first = study.labels[next(entry for entry in some if study.labels.get(entry))]
    keys = {key: value for key, value in first.items() if key not in ("scenario", "case")}
    place = f"with {labels.setting(keys)}" if keys else f"in the case “{next(iter(places))}”"
    return f" {place}" + f" and at {counted(len(places) - 1, 'more setting')}" * (len(places) > 1)


def broke(study: Study) -> str:
    """Of the protocols that were meant to be safe."""
    names, contenders = by_verdict(study)["violated"], facts.contenders(study)
    if not names:
        return ""
    every = [entry for name in names for entry in contenders[name]]
    broken = facts.with_verdict(every, "violated")
    meant = ", as the scenario intends" * all(entry.summary.expected for entry in broken)
    return (
        f"{listed(names)} broke consistency{_where(study, broken, every)}{meant}: {facts.damage(broken, 1)}."
    )


def unknown(study: Study) -> str:
    names = by_verdict(study)["inconclusive"]
    if not names:
        return ""
    why = facts.with_verdict(facts.contenders(study)[names[0]], "inconclusive")[0].summary.why
    return f"It is not known whether {listed(names)} stayed consistent: {why.rstrip('.')}."


def held(study: Study) -> str:
    names = by_verdict(study)["consistent"]
    return f"{listed(names)} stayed consistent." if names else ""


def unsafe_variants(study: Study) -> str:
    """Where a workload that is unsafe on purpose broke a protocol that is not."""
    tried = facts.by_protocol(entry for entry in study.entries if unsafe(entry) == "unsafe variant")
    broken = {name: own for name in tried if (own := facts.with_verdict(tried[name], "violated"))}
    if not broken:
        return ""
    entries = [entry for own in broken.values() for entry in own]
    safe = [name for name in tried if worst_verdict(tried[name]) == "consistent"]
    where = capital(_where(study, entries, study.entries).strip() or "with this variant")
    who = listed(broken) + f", but not under {listed(safe)}" * bool(safe)
    return f"{where}, which is unsafe on purpose, consistency broke under {who}: {facts.damage(entries, 1)}."


def controls(study: Study) -> list[Cell]:
    """One point for them all."""
    tried = facts.by_protocol(entry for entry in study.entries if unsafe(entry) == "control")
    caught = {name: own for name in tried if (own := facts.with_verdict(tried[name], "violated"))}
    if len(tried) > 1:
        return [
            Cell(
                f"Unsafe on purpose, to test the audit. It caught {len(caught)} of {len(tried)}.", "Controls"
            )
        ]
    results = [f"The audit caught it: {facts.damage(own, 1)}." for own in caught.values()] or [
        "The audit found no violation."
    ]
    return [facts.about(name, "A control, unsafe on purpose.", *results) for name in tried]


def crashed(entries: Sequence[Entry]) -> list[Entry]:
    return [e for e in entries if any(fault.fired and not fault.arranged for fault in e.trial.faults)]


def survived(entries: Sequence[Entry]) -> str:
    """Of one protocol's trials in a crash matrix."""
    if trouble := facts.violation(entries) or facts.doubt(entries):
        return trouble
    times = [fault.heal_s for entry in entries for fault in entry.summary.faults if not fault.arranged]
    slowest_s = None if None in times else most(times)
    healed = f", and healed itself within {duration(slowest_s * 1000)} of each restart" if slowest_s else ""
    return f"Consistent through {_crashes(len(crashed(entries)))}{healed}."


def _crashes(count: int) -> str:
    return f"{count:,} crash{'es' * (count != 1)}"


def of_crashes(study: Study) -> Answer:
    contenders, safe = facts.contenders(study), by_verdict(study)["consistent"]
    trouble = broke(study) or unknown(study)
    count = _crashes(sum(len(crashed(contenders[name])) for name in safe))
    if trouble:
        headline = trouble + f" {listed(safe)} stayed consistent through {count}." * bool(safe)
    elif safe:
        choose = " Safety does not choose between them." * bool(safe[1:])
        headline = (
            f"{listed(safe)} lost nothing in {count}: each operation took effect whole or not at all.{choose}"
        )
    else:
        headline = only_controls(study)
    findings = [facts.about(name, survived(own), facts.in_doubt(own)) for name, own in contenders.items()]
    return Answer(
        headline=headline,
        findings=[*findings, *controls(study)],
        changes=[
            "A fault that this run did not try, such as a power cut or a failover to a standby that lags.",
            *["Objectives for speed ([slo]) would choose among those that are safe."] * bool(safe[1:]),
        ],
        chart="crashes",
    )


def only_controls(study: Study) -> str:
    """For a run in which nothing that could be chosen ran."""
    ran = facts.by_protocol(study.entries)
    if not ran:
        first = study.entries[0]
        return f"{listed(study.protocols)} could not be tried: {first.summary.why.rstrip('.')}."
    if variants := unsafe_variants(study):
        return f"{variants} Such a run recommends nothing."
    broken = facts.with_verdict(study.entries, "violated")
    found = f"The audit found that {facts.damage(broken, 1)}." if broken else "It found no violation."
    return f"Nothing to choose: every trial was unsafe on purpose, to test the audit. {found}"
