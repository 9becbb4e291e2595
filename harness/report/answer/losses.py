"""What one protocol's trials lost to a failover, in sentences."""

from collections.abc import Sequence

from coordinators.runtime.spec import LOG
from harness.analysis.judging.entry import Entry
from harness.analysis.summary import Losses
from harness.analysis.wording import counted, listed


def promoted(entries: Sequence[Entry]) -> dict[str, str]:
    """Each server whose standby took over, with its mode."""
    faults = (fault for entry in entries for fault in entry.trial.faults)
    return {fault.target: fault.standby for fault in faults if fault.fired and fault.standby}


def total(entries: Sequence[Entry]) -> Losses | None:
    found = [entry.summary.losses for entry in entries if entry.summary.losses]
    counts = {name: sum(getattr(each, name) for each in found) for name in Losses.model_fields}
    return Losses(**counts) if found else None


def cause(entries: Sequence[Entry]) -> list[str]:
    """A clause, for trials with a violation. It blames replication only where that can be the cause."""
    lagging = [entry for entry in entries if "async" in promoted([entry]).values()]
    if lost := sum(entry.summary.lost_writes for entry in lagging):
        servers = listed((name for name, mode in promoted(lagging).items() if mode == "async"), 2)
        writes = counted(lost, "acknowledged write")
        return [f"the failover lost {writes}, because {servers} replicated asynchronously"]
    # The log's rows are not counted, so only a violation shows that it lost any.
    if any(promoted([e]).get(LOG) == "async" and e.summary.verdict == "violated" for e in entries):
        return ["the log replicated asynchronously, so its failover could forget what had been decided"]
    return []


def with_sync(entries: Sequence[Entry]) -> str:
    """The cure, where the run has shown both it and the loss."""
    waiting = [entry for entry in entries if set(promoted([entry]).values()) == {"sync"}]
    safe = waiting and all(entry.summary.verdict == "consistent" for entry in waiting)
    return "With a synchronous standby, nothing was lost." if safe and cause(entries) else ""


def fate(entries: Sequence[Entry]) -> str:
    if not (found := total(entries)):
        return ""
    if not (count := found.repaired + found.noticed + found.silent):
        return "No store lost an acknowledged write."
    return (
        f"Of {counted(count, 'operation')} that lost a write, it repaired {found.repaired:,},"
        f" noticed and recorded {found.noticed:,} for a person, and left {found.silent:,} broken in silence."
    )
