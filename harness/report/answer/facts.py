"""What happened to one protocol, in sentences that rank nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.summary import PARTS
from harness.analysis.wording import VIOLATION_MEANINGS, counted, duration, listed, number, percent
from harness.report.answer import calls, losses
from harness.report.cells import kept_waiting, most, unsafe
from harness.report.document import Cell


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def about(protocol: str, *parts: str | None) -> Cell:
    return Cell(sentences(*parts), protocol, protocol=protocol)


def by_protocol(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """The trials that ran."""
    found: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.trial.not_applicable is None:
            found.setdefault(entry.trial.protocol, []).append(entry)
    return found


def contenders(study: Study) -> dict[str, list[Entry]]:
    """The protocols that could be chosen, each with its trials that were not unsafe on purpose."""
    return by_protocol(entry for entry in study.entries if not entry.trial.control)


def controls(study: Study) -> list[str]:
    """The protocols that are unsafe themselves, whatever the workload."""
    return list(dict.fromkeys(e.trial.protocol for e in study.entries if unsafe(e) == "control"))


def with_verdict(entries: Iterable[Entry], verdict: str) -> list[Entry]:
    return [entry for entry in entries if entry.summary.verdict == verdict]


def struck(entries: Iterable[Entry]) -> bool:
    return any(fault.fired for entry in entries for fault in entry.trial.faults)


def damage(entries: Sequence[Entry], kinds: int = 2) -> str:
    """What the audit found in these trials, as a clause."""
    totals = sum((Counter(entry.summary.violations) for entry in entries), Counter[str]())
    del totals["invariant"]
    invariants = (found for entry in entries for found in entry.trial.evidence.invariants)
    broken = listed(dict.fromkeys(f"“{found.name}”" for found in invariants if found.holds is False), 2)
    parts = losses.cause(entries) + calls.damage(entries) + [f"{broken} no longer held"] * bool(broken)
    for kind, count in totals.most_common():
        were = "was" if count == 1 else "were"
        parts.append(f"{counted(count, 'operation')} {were} {kind} ({VIOLATION_MEANINGS[kind]})")
    return ", and ".join(parts[:kinds])


def clients(entries: Sequence[Entry]) -> str:
    """Who was kept waiting, and who was never told."""
    told = sum((Counter(entry.summary.outcomes) for entry in entries), Counter[str]())
    slow = kept_waiting(entries)
    applied = sum(entry.summary.applied_unknown for entry in entries)
    parts = [f"{slow:,} waited over a second"] * bool(slow)
    parts += [f"{told['aborted']:,} aborted"] * bool(told["aborted"])
    if told["unknown"]:
        anyway = f" ({applied:,} of them took effect anyway)" if told["unknown"] > 1 else " (it took effect)"
        parts.append(f"{told['unknown']:,} got no answer" + anyway * bool(applied))
    if not told:
        return ""
    return f"Of {counted(told.total(), 'operation')}, {listed(parts) or 'none failed or took over a second'}."


def bystanders(entries: Sequence[Entry]) -> str:
    found = [entry.summary for entry in entries if entry.summary.bystanders]
    failed = sum(round(summary.bystanders * (1 - (summary.bystander_success or 0))) for summary in found)
    slow = kept_waiting(entries, bystanders=True)
    parts = [f"{slow:,} waited over a second"] * bool(slow) + [f"{failed:,} failed"] * bool(failed)
    if parts:
        return (
            f"Of {sum(s.bystanders for s in found):,} other transactions on the same rows, {listed(parts)}."
        )
    slowest = most(summary.bystander_ms.max for summary in found if summary.bystander_ms)
    return f"Other work on the same rows took at most {duration(slowest)}." if slowest else ""


def longest(entries: Sequence[Entry], measure: str) -> str:
    """As it follows a verb: "for up to 3 s". Empty if it never happened."""
    timings = [timing for entry in entries if (timing := entry.summary.timing(measure))]
    if any(timing.open for timing in timings):
        return "until the trial ended"
    longest_ms = most(timing.max for timing in timings)
    return f"for up to {duration(longest_ms)}" if longest_ms else ""


def half_done(entries: Sequence[Entry]) -> str:
    if not (span := longest(entries, "exposed")):
        return ""
    reads = sum(entry.summary.reads for entry in entries)
    torn = sum(entry.summary.reads * (entry.summary.torn_reads or 0) for entry in entries)
    seen = f", and {percent(torn / reads)} of reads saw one" if reads else ""
    return f"Operations stood half done {span}{seen}."


def in_doubt(entries: Sequence[Entry]) -> str:
    span = longest(entries, "in_doubt")
    return span and f"Rows stayed locked in doubt (prepared, awaiting the outcome) {span}."


def why_slow(entries: Sequence[Entry]) -> str:
    """The part that takes most of the slowest replies' time, if one does."""
    splits = [entry.summary.time_split.slow for entry in entries if entry.summary.time_split]
    total_ms = sum(split.reply_ms for split in splits)
    if not total_ms or any(2 * split.failed > split.operations for split in splits):
        return ""
    shares = {part: sum(split.parts_ms.get(part, 0) for split in splits) / total_ms for part in PARTS}
    part = max(shares, key=shares.__getitem__)
    if part == "rest" or shares[part] < 0.5:
        return ""
    unkeyed = any(e.summary.time_split and e.summary.time_split.unkeyed_steps for e in entries)
    words = "steps, with any lock waits in them" if part == "steps" and unkeyed else PARTS[part]
    return f"In its slowest replies, {shares[part]:.0%} of the time went on {words}."


def ceiling(entries: Sequence[Entry]) -> str:
    """Only where the load came within half of it."""
    keys = [entry.summary.hottest_key for entry in entries if entry.summary.hottest_key]
    rate = most(entry.trial.rate_per_s for entry in entries)
    if not keys or not rate or 2 * rate < (per_s := median(key.ceiling_per_s for key in keys)):
        return ""
    held = duration(fmean(key.locked_ms for key in keys))
    return f"It locks the hottest row for {held} each time, which caps it near {number(per_s)} a second."


def violation(entries: Sequence[Entry]) -> str:
    broken = with_verdict(entries, "violated")
    share = f" in {len(broken)} of {len(entries)} trials" * (len(entries) > 1)
    return f"Violated{share}: {damage(broken)}." if broken else ""


def doubt(entries: Sequence[Entry]) -> str:
    unsure = with_verdict(entries, "inconclusive")
    return f"Inconclusive: {unsure[0].summary.why.rstrip('.')}." if unsure else ""
