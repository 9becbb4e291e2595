"""One operation's timeline across processes."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from coordinators.marks import Mark
from harness.analysis.measures.times import MEASURES
from harness.analysis.reading.locating import locate
from harness.analysis.reading.saved import read_history, read_operations
from harness.analysis.summary import TrialSummary
from harness.analysis.trial import analyse_trial
from harness.analysis.wording import as_written, listed, printable
from harness.report.words.numbers import duration
from harness.report.words.violations import VIOLATION_MEANINGS
from harness.runfolder.history import History
from harness.runfolder.records import Trial

_MARKS = {
    Mark.APPLY_SENT: "commit sent",
    Mark.APPLIED: "committed",
    Mark.SEEN: "seen in the store",
    Mark.PREPARE_SENT: "prepare sent",
    Mark.COMMIT_SENT: "commit sent",
    Mark.ROLLBACK_SENT: "rollback sent",
    Mark.ROLLED_BACK: "rolled back",
    Mark.GONE: "no such branch",
    Mark.MIXED: "its marker is missing, so a mixed outcome was recorded for a person",
    Mark.DEFIED: "it has committed though it was aborted, so a mixed outcome was recorded for a person",
    Mark.RESTORED: "the log had lost its commit, which another store's marker showed",
    Mark.NOT_SERIALIZED: "the try was lost to a serialization failure",
    Mark.LISTED: "listed as prepared",
    Mark.UNLISTED: "no longer listed",
    Mark.SHOWN: "a change became visible",
    Mark.HELD: "has held locks until now",
    Mark.DUPLICATE: "duplicate absorbed",
    Mark.CALLED: "call received",
    Mark.SERVED: "took effect",
    Mark.REPEATED: "key known, so not applied again",
    Mark.WITHHELD: "answer lost",
    Mark.ERRED: "answered with an error",
    Mark.MISMATCHED: "key known with other values, so turned away",
}
_CALL_MARKS = {Mark.APPLY_SENT: "call sent", Mark.APPLIED: "call answered", Mark.FAILED: "no answer"}
_EFFECTS = {
    "whole": "wholly in effect",
    "none": "no effect",
    "partial": "partly in effect",
    "unread": "its effect is not known",
}


class Line(NamedTuple):
    ms: float  # since the operation's scheduled start
    process: str
    what: str


@dataclass(frozen=True)
class Story:
    op_id: str
    title: str
    lines: list[Line]
    facts: list[tuple[str, str]]


def explain(folder: Path, op_id: str) -> str:
    return printable(_as_text(stories(locate(folder, op_id), [op_id])[0]))


def stories(folder: Path, op_ids: Collection[str], summary: TrialSummary | None = None) -> list[Story]:
    """`summary` is the whole trial's, if it is at hand: its verdict limits what can be said of a part."""
    summary = summary or analyse_trial(read_history(folder)).summary
    history = read_operations(folder, op_ids)
    operations = analyse_trial(history).operations.set_index("op_id")
    found = []
    for op_id in op_ids:
        own = {name: getattr(history, name) for name in ("clients", "events", "witnesses")}
        own = {name: frame[frame["op_id"] == op_id] for name, frame in own.items()}
        found.append(_story(replace(history, **own), op_id, operations.loc[op_id], summary))
    return found


def _story(history: History, op_id: str, row: Any, summary: TrialSummary) -> Story:
    trial = history.trial
    scheduled = len(history.clients) > 0
    kind = int(history.clients["kind"].iloc[0]) if scheduled else -1
    timed = [
        (row.scheduled_s, "client", "scheduled"),
        (row.sent_s, "client", "sent"),
        *_event_lines(history, kind),
        (row.answered_s, "client", _told(row)),
    ]
    timed = [line for line in timed if pd.notna(line[0])]
    zero_s = row.scheduled_s if scheduled else min((line[0] for line in timed), default=0.0)
    last_s = trial.end_s if row.settle_open else max((line[0] for line in timed), default=zero_s)
    timed += _fault_lines(trial, op_id, zero_s, last_s)
    lines = [Line((t_s - zero_s) * 1000, who, what) for t_s, who, what in sorted(timed, key=lambda x: x[0])]
    what = row.transaction if scheduled else "scheduled by no client"
    title = f"{op_id}: {what}, under {trial.design} (trial {trial.number})"
    return Story(
        op_id, title, lines, [*_facts(history, op_id, row), ("Audit", _finding(history, op_id, row, summary))]
    )


def _told(row: Any) -> str:
    told = "outcome unknown" if row.outcome == "unknown" else f"told {row.outcome}"
    return f"{told}: {row.reason}" if pd.notna(row.reason) and row.reason else told


def _action(trial: Trial, kind: int, step: int, verb: str, store: str) -> str:
    steps = trial.kinds[kind].steps if 0 <= kind < len(trial.kinds) else []
    name = steps[step].name if 0 <= step < len(steps) else f"step {step}" if step >= 0 else ""
    action = " ".join(word for word in (verb, name) if word)
    return f"{action} in {store}" if action and store else action or store


def _event_lines(history: History, kind: int) -> list[tuple[float, str, str]]:
    events = history.events.sort_values("t_s", kind="stable")
    attempts = [attempt for attempt in events["attempt"].unique() if attempt]
    if history.trial.own:  # each branch has an xid of its own, and the wire knows no attempts
        attempts = []
    lines: list[tuple[float, str, str]] = []
    for event in events.to_dict("records"):
        subject = _action(history.trial, kind, event["step"], event["verb"], event["store"])
        words = _MARKS | _CALL_MARKS if event["store"] in history.trial.apis else _MARKS
        happened = words.get(event["mark"], event["mark"])
        notes = [
            f"attempt {attempts.index(event['attempt']) + 1}"
            if event["attempt"] and len(attempts) > 1
            else "",
            event["detail"],
            event["point"].partition("publish-")[2],  # the type of a message
        ]
        what = ": ".join(part for part in (subject, happened or event["point"]) if part)
        note = "; ".join(filter(None, notes))
        lines.append((event["t_s"], event["process"], f"{what} ({note})" if note else what))
    return _without_repeats(lines)


def _without_repeats(lines: list[tuple[float, str, str]]) -> list[tuple[float, str, str]]:
    """Of a line that polling or resending repeats, the first and the last say all that there is."""
    rows: dict[tuple[str, str], list[int]] = {}
    for index, (_, who, what) in enumerate(lines):
        rows.setdefault((who, what), []).append(index)
    kept: dict[int, tuple[float, str, str]] = {}
    for (who, what), indexes in rows.items():
        if len(indexes) <= 3:
            kept |= {index: lines[index] for index in indexes}
        else:
            kept[indexes[0]] = lines[indexes[0]]
            kept[indexes[-1]] = (lines[indexes[-1]][0], who, f"{what}, the last of {len(indexes)} times")
    return [kept[index] for index in sorted(kept)]


def _fault_lines(trial: Trial, op_id: str, from_s: float, to_s: float) -> list[tuple[float, str, str]]:
    lines = []
    for fault in trial.faults:
        if fault.struck_s is None:
            continue
        over_s = fault.ready_s or fault.lifted_s or trial.end_s
        held = fault.op_id == op_id
        if not held and (fault.struck_s > to_s or over_s < from_s):
            continue
        holding = ", holding this operation" if held else ""
        lines.append((fault.struck_s, "fault", fault.label + fault.at_point + holding))
        if fault.lifted_s is not None:
            lines.append((fault.lifted_s, "fault", f"{fault.label} lifted"))
        if fault.ready_s is not None and fault.ready_s != fault.lifted_s:
            lines.append((fault.ready_s, "fault", f"{fault.target} ready again"))
    return lines


def _facts(history: History, op_id: str, row: Any) -> list[tuple[str, str]]:
    trial, evidence = history.trial, history.trial.evidence
    witnesses = history.witnesses.to_dict("records")
    stores = list(dict.fromkeys(w["store"] for w in sorted(witnesses, key=lambda w: w["step"])))
    witnesses.sort(key=lambda w: stores.index(w["store"]))  # each store's stay in the order of their writing
    rows = [_action(trial, w["kind"], w["step"], w["verb"], w["store"]) for w in witnesses]
    left = [f"prepared in {branch.store}" for branch in evidence.prepared if branch.op_id == op_id]
    left += [f"a transaction open in {each.store}" for each in evidence.left_open if each.op_id == op_id]
    if op_id in evidence.unfinished:
        left.append("open saga state or an undelivered message")
    if op_id in evidence.parked:
        left.append(f"parked: {evidence.parked[op_id]}")
    facts = [
        ("Parameters", "".join(as_written(json.loads(text)) for text in history.clients["params"].dropna())),
        ("Client", _told(row) if pd.notna(row.outcome) else ""),
        ("Evidence" if trial.own else "Witnesses", "; ".join(rows) or "none"),
        ("Left over", "; ".join(left)),
        ("Times", "; ".join(_time(row, name) for name in MEASURES if pd.notna(row[f"{name}_ms"]))),
    ]
    return [(label, text) for label, text in facts if text]


def _finding(history: History, op_id: str, row: Any, summary: TrialSummary) -> str:
    effect = _EFFECTS[row.effect]
    if pd.notna(row.violation):
        meaning = (row.violation == "partial" and _misplaced(history)) or VIOLATION_MEANINGS[row.violation]
        return f"{effect}; violation {row.violation} ({meaning}){_at_apis(history, row.violation)}"
    invariants = history.trial.evidence.invariants
    if named := listed(f"“{found.name}”" for found in invariants if op_id in found.op_ids):
        return f"{effect}; violation invariant (it has a row that breaks {named})"
    if broken := listed(f"“{found.name}”" for found in invariants if found.holds is False):
        return f"{effect}; but the trial broke {broken}, and it may have had a part in that"
    if summary.verdict == "inconclusive":
        return f"{effect}; but the trial is inconclusive: {summary.why}"
    if row.effect == "unread" or any(found.holds is None for found in invariants):
        return f"{effect}; but not all of the trial's evidence was read"
    return f"{effect}; no violation"


def _at_apis(history: History, violation: str) -> str:
    """What a broken operation did in another company's books."""
    trial, witnesses = history.trial, history.witnesses.to_dict("records")
    times = Counter(
        (w["kind"], w["step"], w["verb"], w["store"]) for w in witnesses if w["store"] in trial.apis
    )
    said = ""
    for (kind, step, verb, store), count in times.items():
        action = _action(trial, kind, step, verb, store)
        if count > 1:
            cause = (
                "" if trial.apis[store].idempotent else ", since that API ignores keys and was asked again"
            )
            said += f"; {action} took effect {count} times{cause}"
        elif violation == "partial" and verb == "do" and (kind, step, "undo", store) not in times:
            said += f"; {action} stands, and no database can roll it back"
    return said


def _misplaced(history: History) -> str:
    """What is wrong with witnesses that may look, by their number, as if they cancelled out."""
    kinds, undone = history.trial.kinds, set()
    for witness in history.witnesses.to_dict("records"):
        kind, step, verb = witness["kind"], witness["step"], witness["verb"]
        if not (0 <= kind < len(kinds) and 0 <= step < len(kinds[kind].steps)):
            continue
        record = kinds[kind].steps[step]
        if verb == "undo" and not record.undo:
            return f"{record.name} was undone, though it has no undo"
        if verb == "do" and step in undone:
            return f"{record.name} took effect after its own undo"
        if verb == "undo":
            undone.add(step)
    return ""


def _time(row: Any, name: str) -> str:
    text = f"{name.replace('_', ' ')} {duration(row[f'{name}_ms'])}"
    if name == "reply" and row.outcome in ("unknown", "aborted"):
        return f"{text} (a failure counts as the timeout or more)"
    if row.get(f"{name}_open"):
        return f"{text} (still open at the end)"
    return f"{text} (an upper bound)" if row.get(f"{name}_bounded") else text


def _as_text(story: Story) -> str:
    width = max((len(line.process) for line in story.lines), default=0)
    lines = [f"{line.ms:>10,.1f}  {line.process:<{width}}  {line.what}" for line in story.lines]
    head = f"{'ms':>10}  {'process':<{width}}  event"
    return "\n".join([story.title, "", head, *lines, "", *(f"{k + ':':<12}{v}" for k, v in story.facts)])
