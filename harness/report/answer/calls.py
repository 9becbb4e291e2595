"""What one protocol's trials did in another company's books, in sentences."""

from collections.abc import Sequence
from statistics import median

from harness.analysis.judging.entry import Entry
from harness.analysis.summary import ApiFigures
from harness.analysis.wording import counted, duration
from harness.report.cells import most


def figures(entries: Sequence[Entry]) -> list[ApiFigures]:
    return [api for entry in entries for api in entry.summary.apis.values()]


def total(apis: Sequence[ApiFigures], name: str) -> int | None:
    """None if any trial could not count it."""
    counts = [getattr(api, name) for api in apis]
    return None if None in counts else sum(counts)


def _by_steps(entries: Sequence[Entry]) -> dict[str, list[ApiFigures]]:
    """An operation may call two providers, so their counts are never added up."""
    by_store: dict[str, list[ApiFigures]] = {}
    for entry in entries:
        for store, api in entry.summary.apis.items():
            by_store.setdefault(store, []).append(api)
    named = {}
    for store, own in by_store.items():
        steps = min((api.steps for api in own), key=len)  # a crash matrix adds steps of its own
        named[" or ".join(f"“{step}”" for step in steps[:2]) + f" at {store}"] = own
    return named


def damage(entries: Sequence[Entry]) -> list[str]:
    """Clauses."""
    found = []
    for steps, apis in _by_steps(entries).items():
        if twice := sum(api.applied_twice or 0 for api in apis):
            keyless = not any(api.idempotent for api in apis if api.applied_twice)
            why = ", since the provider ignores idempotency keys and was asked again" * keyless
            found.append(f"{steps} took effect twice or more for {counted(twice, 'customer')}{why}")
        if alone := sum(api.applied_partial or 0 for api in apis):
            found.append(f"{steps} stood without the rest of the operation for {counted(alone, 'customer')}")
    return found


def unanswered(entries: Sequence[Entry]) -> str:
    """Of a card provider: how many were charged without getting an answer."""
    told = []
    for steps, apis in _by_steps(entries).items():
        count, applied = total(apis, "applied_unknown"), total(apis, "applied")
        if count is None or applied is None:
            told.append(f"The record of {steps} could not be read.")
        elif applied:
            of = f"{steps} took effect for {counted(applied, 'customer')}"
            told.append(f"{of}, {f'{count:,} of whom got no answer' if count else 'and each got an answer'}.")
    return " ".join(told[:2])


def locks_held(entries: Sequence[Entry]) -> str:
    """The price of a last resource."""
    calling = [entry for entry in entries if entry.trial.prepares and _calls_before_commit(entry)]
    locked = [timing for entry in calling if (timing := entry.summary.locked_ms) and timing.p50]
    if not locked:
        return ""
    usual, longest = median(timing.p50 or 0 for timing in locked), most(timing.max for timing in locked)
    times = f"{duration(usual)} as a rule, and up to {duration(longest or 0)}"
    return f"It holds every lock while the provider works: {times}."


def _calls_before_commit(entry: Entry) -> bool:
    steps = (step for kind in entry.trial.kinds for step in kind.steps)
    return any(step.store in entry.summary.apis and not step.after_commit for step in steps)
