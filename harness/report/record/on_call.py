"""What on-call will face after each fault that was tried, and how to see it."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.reading.locating import explain_command
from harness.analysis.summary import Recovery
from harness.analysis.wording import counted, duration, listed
from harness.report.answer import commands, facts
from harness.report.cells import capital, most
from harness.report.document import Cell

_Struck = list[tuple[Entry, Recovery]]
_PREPARED = {
    "postgres": "SELECT gid, prepared FROM pg_prepared_xacts;  -- PostgreSQL",
    "mysql": "XA RECOVER;  -- MySQL",
}


def _faults(study: Study, protocols: Sequence[str]) -> dict[str, dict[str, _Struck]]:
    """By what the fault did, then by protocol. Those that left damage come first."""
    found: dict[str, dict[str, _Struck]] = {}
    for name in protocols:
        for entry in facts.contenders(study)[name]:
            for fault in entry.summary.faults:
                if fault.fired and not fault.arranged:
                    words = fault.words or f"{fault.name} struck"
                    found.setdefault(words, {}).setdefault(name, []).append((entry, fault))

    def harmless(words: str) -> bool:
        return all(e.summary.verdict == "consistent" for own in found[words].values() for e, _ in own)

    return {words: found[words] for words in sorted(found, key=harmless)}


def faced(study: Study, protocols: Sequence[str]) -> list[Cell]:
    points = []
    for words, by_protocol in _faults(study, protocols).items():
        told = (f"Under {name}, {_stuck(own)}; {_healing(own)}." for name, own in by_protocol.items())
        points.append(Cell(" ".join(told), capital(words)))
    return points


def _stuck(struck: _Struck) -> str:
    """In doubt is the graver state, so half done is told only of a protocol that was never in it."""
    for words, states in (
        ("held locks in doubt", [fault.in_doubt for _, fault in struck]),
        ("stood half done", [fault.exposed for _, fault in struck]),
    ):
        if held := [state for state in states if state and state.most_at_once]:
            count = max(state.most_at_once for state in held)
            longest = f"for up to {duration(most(state.longest_ms for state in held) or 0)}"
            span = "until the trial ended" if any(state.open for state in held) else longest
            return f"{'up to ' * (len(struck) > 1 and count > 1)}{counted(count, 'operation')} {words} {span}"
    if any(fault.exposed is None for _, fault in struck):
        return "what stood half done was not measured"
    return "no operation was left half done"


def _healing(struck: _Struck) -> str:
    entries = list(dict.fromkeys(entry for entry, _ in struck))
    if broken := facts.with_verdict(entries, "violated"):
        return f"it needed a person, since {facts.damage(broken, 1)}"
    if facts.with_verdict(entries, "inconclusive"):
        return "whether it healed is not known"
    times = [fault.heal_s for _, fault in struck if fault.heal_s is not None]
    if len(times) == len(struck):
        return f"it healed itself within {duration(max(times) * 1000)} of the fault's end"
    lasting = all(fault.lifted_s is None for _, fault in struck)
    return "it healed itself" + ", though the fault was never lifted" * lasting


def queries(study: Study, protocols: Sequence[str]) -> list[str]:
    """Each lists what is stuck, on the server that its comment names."""
    users: dict[str, dict[str, None]] = {}
    for by_protocol in _faults(study, protocols).values():
        for name, struck in by_protocol.items():
            trial = struck[0][0].trial
            engines = {*trial.engines.values(), *map(trial.servers.get, trial.store_servers.values())}
            found = [query for engine, query in _PREPARED.items() if trial.prepares and engine in engines]
            if trial.unfinished_query:
                where = "the log server" if "log" in trial.servers else "each store"
                found.append(f"{trial.unfinished_query};  -- {where}")
            if trial.prepares and any(e.summary.losses and e.summary.losses.noticed for e, _ in struck):
                found.append("SELECT op_id, store FROM indoubt_mixed;  -- the log server")
            for query in found:
                users.setdefault(query, {})[name] = None
    return [f"{query}, under {listed(names, 3)}" for query, names in users.items()]


def examples(study: Study, protocols: Sequence[str], out: Path) -> list[str]:
    """For each protocol, commands that show its violation, or else the operation stuck longest."""
    found = []
    for name in protocols:
        entries = facts.contenders(study)[name]
        if broken := facts.with_verdict(entries, "violated"):
            found += [*commands.explain_commands(broken[0], out)[:1], commands.replay_command(broken[0], out)]
            continue
        stuck = [(e.summary.in_doubt_ms or e.summary.exposed_ms, e) for e in entries if facts.struck([e])]
        worst = [(timing.max or 0, timing.worst_op, e) for timing, e in stuck if timing and timing.worst_op]
        if worst:
            _, op_id, entry = max(worst, key=lambda one: one[0])
            found.append(explain_command(entry.folder, op_id, out))
    return list(filter(None, found))
