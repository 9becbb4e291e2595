"""What Redis guaranteed as a store, and what a lock on it cost."""

from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Group, Study
from harness.analysis.summary import LockFigures
from harness.analysis.wording import counted, duration, listed, number, percent
from harness.report import cells
from harness.report.cells import Row, mean, most
from harness.report.document import Cell, Section, table

_POWER_LOSS = (
    "kill -9 does not test power loss: the operating system keeps what Redis wrote, whether or not it was "
    "synced. To survive a power cut, as the SQL servers do, Redis needs appendfsync always."
)


def _store_servers(entry: Entry) -> list[str]:
    """The Redis servers that hold a store."""
    trial = entry.trial
    return [server for server in trial.store_servers.values() if trial.servers.get(server) == "redis"]


def _on_redis(entry: Entry) -> bool:
    return bool(_store_servers(entry)) and entry.trial.not_applicable is None


def _lost(entries: Sequence[Entry]) -> int:
    return sum(entry.summary.lost_writes for entry in entries)


def store(study: Study) -> Section:
    found = [(setting, group) for setting, group in study.groups if _on_redis(group.entries[0])]
    if all(_locks(group.entries) and not _lost(group.entries) for _, group in found):
        found = []  # the lock is the subject
    rows = [cells.identity(study, setting, group) | _store_row(study, group) for setting, group in found]
    caption = (
        "A retry follows a transient failure in any store, such as a watched key that changed. A lost write "
        "is one that its store acknowledged and no longer has. Counts are totals over repeats."
    )
    answer = [
        Cell(f"not applicable: {why}.", name, protocol=name)
        for name, why in dict.fromkeys((e.trial.protocol, e.trial.not_applicable) for e in study.entries)
        if why
    ]
    by_mode: dict[str, list[Entry]] = {}
    for entry in filter(_on_redis, study.entries):
        crashed = {fault.target for fault in entry.trial.faults if fault.fired and fault.crashes}
        if servers := [server for server in _store_servers(entry) if server in crashed]:
            by_mode.setdefault(_appendfsync(study, entry, servers), []).append(entry)
    for mode, entries in by_mode.items():
        how = "the append-only file off" if mode == "off" else f"appendfsync {mode}"
        lost = _lost(entries)
        answer.append(Cell(f"Killed with {how}, Redis lost {counted(lost, 'acknowledged write')}."))
    answer += [Cell(_POWER_LOSS)] * bool(by_mode)
    return Section(
        "redis",
        "Redis",
        "What did Redis guarantee?",
        table("redis", "Redis as a store", rows, caption),
        answer,
    )


def _appendfsync(study: Study, entry: Entry, servers: Sequence[str]) -> str:
    settings = [study.runs[entry.run].server_settings.get(server, {}) for server in servers]
    modes = (
        "off" if own.get("appendonly") == "no" else own.get("appendfsync", "unknown") for own in settings
    )
    return str(entry.trial.scenario.get("redis.appendfsync", listed(dict.fromkeys(modes))))


def _store_row(study: Study, group: Group) -> Row:
    retries, lost = sum(entry.summary.retries or 0 for entry in group.entries), _lost(group.entries)
    scheduled = sum(entry.summary.scheduled for entry in group.entries)
    each = f"{number(retries / scheduled)} an operation" if retries and scheduled else ""
    return {
        "Audit": cells.verdict(group),
        "appendfsync": _appendfsync(study, group.entries[0], _store_servers(group.entries[0])),
        "Lost writes": replace(cells.count(lost), tone="bad" if lost else "quiet"),
        "Retries": replace(cells.count(None if group.entries[0].trial.own else retries), note=each),
        "Aborted": cells.count(sum(entry.summary.outcomes["aborted"] for entry in group.entries)),
    }


def _locks(entries: Sequence[Entry]) -> list[LockFigures]:
    return [entry.summary.lock for entry in entries if entry.summary.lock]


def lock(study: Study) -> Section:
    title = "What did the lock cost?"
    if not _locks([entry for _, group in study.groups for entry in group.entries]):
        return Section("lock", "The lock", title, [])
    costs: list[Row] = []
    mishaps: list[Row] = []
    for setting, group in study.groups:
        who, found = cells.identity(study, setting, group), _locks(group.entries)
        costs.append(who | _lock_row(found) | cells.metrics(group, "success", "goodput"))
        counts = {
            "Expired": sum(figures.expired for figures in found),
            "Fenced": sum(figures.fenced for figures in found),
            "Taken again": sum(figures.taken_again for figures in found),
        }
        if any(counts.values()):
            shown = {label: cells.count(n) for label, n in counts.items()}
            mishaps.append(who | {"Audit": cells.verdict(group)} | shown)
    cost_caption = (
        "A wait runs until the lock is given or the operation gives up. Fairness is the share of holders who "
        "overtook no earlier waiter. Commands are those sent to Redis for each acquisition, with retries, "
        "renewals and the release; a script is one. Availability is the share of requests that got the lock. "
        "A row with no figures took no lock."
    )
    mishap_caption = (
        "Expired counts holders who found the lock gone when they released it. Fenced counts steps that a "
        "store refused for a stale token. Taken again counts undos, confirms and steps after the pivot that "
        "had to acquire it afresh."
    )
    blocks = [
        *table("lock", "The lock", costs, cost_caption),
        *table("lock-expiry", "When the lock expired", mishaps, mishap_caption),
    ]
    return Section("lock", "The lock", title, blocks, _lock_answer(study))


def _lock_row(found: Sequence[LockFigures]) -> Row:
    row: Row = {}
    for name in ("p50", "p99"):
        cell = cells.time(mean(figures.wait_ms.at(name) for figures in found))
        few = cell != cells.BLANK and any(name in figures.wait_ms.too_few_for for figures in found)
        row[f"Wait {name}"] = replace(cell, note="few samples") if few else cell
    return row | {
        "Longest wait": cells.time(most(figures.wait_ms.max for figures in found)),
        "Fairness": cells.fraction(mean(figures.fairness for figures in found)),
        "Commands": cells.amount(mean(figures.commands_per_acquisition for figures in found)),
        "Availability": cells.fraction(mean(figures.availability for figures in found)),
    }


def _lock_answer(study: Study) -> list[Cell]:
    by_kind: dict[str, list[Entry]] = {}
    for entry in (entry for _, group in study.groups for entry in group.entries if entry.summary.lock):
        keys = entry.trial.scenario
        name = f"{keys['lock.kind']} lock, {'with' if keys['lock.fencing'] else 'no'} fencing"
        by_kind.setdefault(name, []).append(entry)
    return [*_trade(study), *(Cell(_in_words(entries), name) for name, entries in by_kind.items())]


def _trade(study: Study) -> list[Cell]:
    """Only where Redis is no store is an unlocked saga spared its outage."""
    success: dict[bool, list[float]] = {}
    for entry in (entry for _, group in study.groups for entry in group.entries if not _on_redis(entry)):
        if any(
            fault.fired and entry.trial.servers.get(fault.target) == "redis" for fault in entry.trial.faults
        ):
            success.setdefault(bool(entry.summary.lock), []).append(entry.summary.success or 0)
    if len(success) < 2:
        return []
    locked, unlocked = (percent(mean(success[key]) or 0) for key in (True, False))
    return [
        Cell(
            f"With a fault on the lock server, {locked} of locked sagas succeeded and {unlocked} of unlocked "
            "ones. A locked saga stops rather than risk overlapping another; an unlocked one takes that risk."
        )
    ]


def _in_words(entries: Sequence[Entry]) -> str:
    found = _locks(entries)
    requests = sum(figures.requests for figures in found)
    granted = sum(figures.requests * (figures.availability or 0) for figures in found)
    parts = [f"{percent(granted / requests)} of {counted(requests, 'request')} got it"] if requests else []
    if longest := most(figures.wait_ms.max for figures in found):
        parts.append(f"the longest wait was {duration(longest)}")
    text = f"{listed(parts)}."
    if expired := sum(figures.expired for figures in found):
        fenced = sum(figures.fenced for figures in found)
        broken = sum(entry.summary.verdict == "violated" for entry in entries)
        text += f" It expired under {counted(expired, 'holder')}"
        text += f", and the stores refused {counted(fenced, 'stale step')}." if fenced else "."
        unsure = sum(entry.summary.verdict == "inconclusive" for entry in entries)
        share = f"in {broken or unsure} of {counted(len(entries), 'trial')}"
        result = f"was inconclusive {share}" if unsure else "found no violation"
        text += f" The audit {f'found violations {share}' if broken else result}."
    return text
