"""The verdict of a crash trial of a user's service: the comparison of rows, with what else was checked."""

import json
from collections.abc import Iterator, Sequence

import pandas as pd

from harness.analysis.audit.verdict import unread_invariants
from harness.analysis.crashes.calls import excuse
from harness.analysis.crashes.ends import Doubt, End, Norm, State, audit
from harness.analysis.crashes.rows import INSIDE
from harness.analysis.summary import TrialSummary
from harness.analysis.wording import listed
from harness.runfolder.crashes import END_FILE, Crash, Episode, Lesson
from harness.runfolder.records import Trial

_VIOLATIONS: dict[State, str] = {
    "half-done": "partial",
    "repeated": "duplicate",
    "lost": "lost",
    "denied": "phantom",
    "stuck": "stuck",
}
_UNMEASURED = ("goodput_per_s", "reply_ms", "settle_ms", "in_doubt_ms", "exposed_ms", "locked_ms")


def with_rows(summary: TrialSummary, trial: Trial, crash: Crash) -> TrialSummary:
    """`summary` has the findings of the workload's evidence and invariants, if there are any."""
    finding, violations = audit(crash, Norm(crash.lesson)), dict(summary.violations)
    end = finding.end
    if (
        end
        and end.state in _VIOLATIONS
        and not any(n for name, n in violations.items() if name != "invariant")
    ):
        violations[_VIOLATIONS[end.state]] = 1
    doubts = [*trial.unjudged, *trial.evidence.unread.values()]
    doubts += [doubt_text(doubt, trial.protocol, crash.lesson) for doubt in finding.doubts]
    doubts += _details(end, trial.protocol, crash.lesson) if end else ()
    doubts += _repeated_calls(end, crash.episode) if end and crash.episode else ()
    doubts = doubts or list(unread_invariants(trial))
    if any(violations.values()):
        found = ", ".join(f"{count} {name}" for name, count in violations.items() if count)
        verdict, expected, why = "violated", trial.control or trial.expect_violation, found
    elif doubts:
        verdict, expected, why = "inconclusive", False, "; ".join(dict.fromkeys(doubts))
    else:
        verdict, expected = "consistent", not trial.expect_violation
        why = "" if expected else "the expected violation did not appear"
    applied = int(end is not None and end.state == "whole")
    update = {
        **dict.fromkeys(_UNMEASURED),
        "verdict": verdict,
        "expected": expected,
        "why": why,
        "violations": violations,
        "differences": list(end.differences) if end else [],
        "applied": applied,
        "applied_unknown": applied if summary.outcomes["unknown"] else 0,
    }
    return summary.model_copy(update=update)


def with_verdict(operations: pd.DataFrame, summary: TrialSummary) -> pd.DataFrame:
    """The table of a trial's one operation, saying of it what the summary does."""
    violation = next(
        (name for name, count in summary.violations.items() if count and name != "invariant"), None
    )
    effect = "whole" if summary.applied else "none"
    if summary.differences and violation != "lost":
        effect = "partial"
    columns = {"effect": effect, "violation": violation, "applied": bool(summary.applied), "reply_ms": None}
    return operations.assign(**columns).astype(operations.dtypes[list(columns)].to_dict())


def _ignore_line(system: str, lesson: Lesson, names: Sequence[str]) -> str:
    names = list(dict.fromkeys([*lesson.ignore, *names]))
    return f"ignore = {json.dumps(names, ensure_ascii=False)} under [system.{system}]"


def _details(end: End, system: str, lesson: Lesson) -> Iterator[str]:
    if end.state == "still-queued":
        yield (
            f"it is whole, but a further message still waits in {listed(d.table for d in end.differences)}."
            " Set settle.timeout above the time after which it is delivered again, such as a visibility"
            " timeout. If it has no consumer here, and a repeat is harmless,"
            f" name this trial's {END_FILE} in accept"
        )
    if end.state == "like-whole":
        columns = dict.fromkeys(
            f"{difference.table}.{column.partition(INSIDE)[0]}"
            for difference in end.differences
            for row in difference.rows
            for column in row.columns
        )
        yield (
            f"it differs from a whole operation only in {listed(columns)}. If that is harmless, write"
            f" {_ignore_line(system, lesson, list(columns))}, or name this trial's {END_FILE} in accept"
        )


def _repeated_calls(end: End, episode: Episode) -> Iterator[str]:
    for difference in end.differences if end.state == "called-again" else ():
        if excuse(difference, episode) == "looked-up":
            cause = (
                "It had asked with a GET, to which the stand-in always gives one answer. If the real answer"
            )
            cause += " would have stopped the repeat"
        else:
            cause = "If the provider does no more for a repeat of that method"
        yield (
            f'it repeated {difference.table} at "{difference.store}". {cause},'
            f" name this trial's {END_FILE} in accept"
        )


def doubt_text(doubt: Doubt, system: str, lesson: Lesson) -> str:
    where, kind = f'{listed(doubt.tables)} in "{doubt.store}"', f'"{lesson.kind}"'
    match doubt.kind:
        case "unsteady":
            line = _ignore_line(system, lesson, doubt.tables)
            return (
                f"fault-free runs of {kind} do not agree on {where}. If its work can pause for longer than"
                f" quiet, raise that. If they need not agree, write {line}"
            )
        case "off-the-wire" if doubt.store in lesson.called:
            return f"a call to {where} could not be crashed: its sender hung up before the answer"
        case "off-the-wire":
            return (
                f"a commit to {where} could not be crashed: it came on a connection that did not pass the"
                " proxy, or with another commit in one request"
            )
        case "unlearned":
            return f"some operations like {kind} made a commit to {where} that was not crashed"
        case "stale-key":
            return (
                f"with no fault, {kind} has no effect at {where}, since an earlier operation used the same"
                " Idempotency-Key. Each operation needs a key of its own"
            )
        case "unreached":
            return f"no {kind} came to this point" + (f", its commit to {where}" if doubt.tables else "")
        case "unsettled":
            return "it had not been quiet for long enough when settle.timeout ended"
        case "nothing-compared":
            return f"{kind} leaves no row that is compared"
