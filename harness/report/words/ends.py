"""What a crash of the user's service left: its commits, its end, and the rows that differ."""

from collections import defaultdict
from collections.abc import Iterator

from harness.analysis.crash_matrix import KindMatrix, Struck
from harness.analysis.crashes.differences import Difference, DifferentRow
from harness.analysis.crashes.ends import State
from harness.analysis.crashes.queues import is_of_messages
from harness.analysis.crashes.values import number, step
from harness.analysis.wording import counted, listed
from harness.runfolder.crashes import Commit
from harness.runfolder.rows import Values

SLOW_S = 2.0  # an end that took longer is given with its time
LONGEST_VALUE = 80

# For each: in a table, and after "a crash ...".
_STATES: dict[State, tuple[str, str]] = {
    "whole": ("whole", ""),
    "none": ("nothing", ""),
    "accepted": ("accepted", ""),
    "like-whole": ("nearly whole", ""),
    "called-again": ("called again", ""),
    "still-queued": ("whole, with a message left", ""),
    "half-done": ("half done", "leaves it half done"),
    "repeated": ("done twice", "has part of it done twice"),
    "lost": ("lost", "loses it, though the client was told yes or sent it again"),
    "denied": ("whole, but refused", "leaves it whole, though the client was told no"),
    "stuck": ("left prepared", "leaves a transaction prepared"),
}
_FAILS_A_CHECK = ("fails a check", "makes it fail the workload's own checks")
_ACTIONS = {"insert": "inserts", "update": "updates", "delete": "deletes", "truncate": "empties"}


def end_text(struck: Struck) -> str:
    """Returns "whole, after 8 s"."""
    if not struck.end:
        return "not crashed"
    text = _words(struck)[0]
    return f"{text}, after {struck.took_s:.0f} s" if struck.end.right and struck.took_s >= SLOW_S else text


def harm_text(matrix: KindMatrix, struck: Struck) -> str:
    """Returns "a crash between commits 1 and 2 of “checkout” leaves it half done"."""
    before, after = matrix.around(struck)
    if before and after and before.example.noun == after.example.noun:
        where = f"between {before.example.noun}s {before.number} and {after.number}"
    elif before and after:
        where = f"between {before.label} and {after.label}"
    elif commit := before or after:
        where = f"{'after' if before else 'before'} {commit.label}"
    else:
        where = f"at {struck.crash.point}"
    return f"a crash {where} of “{struck.crash.lesson.kind}” {_words(struck)[1]}"


def _words(struck: Struck) -> tuple[str, str]:
    words = _STATES[struck.end.state] if struck.end else _FAILS_A_CHECK
    return _FAILS_A_CHECK if struck.trial.summary.verdict == "violated" and not words[1] else words


def changes_text(commit: Commit) -> str:
    """Returns "inserts orders, job; updates book"."""
    if commit.verb == "call":
        return commit.signature.names + ("" if commit.changes else ", with a known key")
    tables = defaultdict[str, dict[str, None]](dict)
    for change in commit.changes:
        tables[_ACTIONS[change.action]][change.table] = None
    text = "; ".join(f"{action} {', '.join(names)}" for action, names in tables.items())
    if commit.verb == "commit":
        return text or "changes no row"
    return {"prepare": "prepares", "rollback": "rolls back"}[commit.verb] + (f": {text}" if text else "")


def difference_texts(difference: Difference, operation: str) -> Iterator[str]:
    """Yields "basket.open was not changed, where a whole “checkout” changes it from true to false"."""
    table, whole = difference.table, f"a whole “{operation}”"
    rows = counted(len(difference.rows), "message" if is_of_messages(difference) else "row")
    if difference.kind in ("missing", "extra"):
        yield f"{table} has {rows} {'fewer' if difference.kind == 'missing' else 'more'} than {whole} leaves"
        return
    row = difference.rows[0]
    for column in row.columns:
        name = f"{table}.{column}"
        if difference.kind == "parent":
            yield f"{name} is {_shown(row.found, column)}, which is not the row that it should refer to"
        elif row.before is None and row.whole_before is None:
            yield f"{name} is {_shown(row.found, column)}, where {whole} left {_shown(row.whole, column)}"
        else:
            found, usual = _moves(row, column)
            found = f"changed {found}" if found else "was not changed"
            yield f"{name} {found}, where {whole} {f'changed it {usual}' if usual else 'leaves it alone'}"
    if not row.columns:
        yield f"{table} was changed in another way than by {whole}"


def _moves(row: DifferentRow, column: str) -> tuple[str, str]:
    """Returns how a value changed after the crash, and how in a fault-free run. Empty if it did not."""
    found = []
    for old, new in ((row.before or {}, row.found or {}), (row.whole_before or {}, row.whole or {})):
        before, after = old.get(column), new.get(column)
        if before == after:
            found.append("")
        elif number(before) is not None and (by := step(before, after)):
            found.append(f"by {by:+f}")
        else:
            found.append(f"from {_shown(old, column)} to {_shown(new, column)}")
    return found[0], found[1]


def row_text(before: Values | None, after: Values | None) -> str:
    """Returns "id = 3, open = true → false"."""
    if before is None or after is None:
        values = before or after or {}
        text = ", ".join(f"{column} = {_shown(values, column)}" for column in values)
        return text and f"{'inserted' if before is None else 'deleted'}: {text}"
    cells = (
        f"{column} = {' → '.join(dict.fromkeys([_shown(before, column), _shown(after, column)]))}"
        for column in before | after
    )
    return f"updated: {', '.join(cells)}"


def cell_texts(call: Commit) -> list[str]:
    """Returns "body->amount = 1250" for each value of a call."""
    return [f"{column} = {_shown(row.new, column)}" for row in call.changes for column in row.new or {}]


def left_out_texts(matrix: KindMatrix) -> Iterator[str]:
    """Yields what the comparison could not see, or was told to pass over."""
    lesson, pattern = matrix.norm.lesson, matrix.norm.pattern
    background = [
        name
        for (_, table), idle in pattern.masks.background.items()
        for name in ([table] if idle.columns is None else (f"{table}.{c}" for c in sorted(idle.columns)))
    ]
    varying = sorted({f"{table}.{column}" for _, table, column in pattern.masked})
    if gets := sorted({f"{get.names} at {get.store}" for run in lesson.runs for get in run.gets}):
        yield f"Taken to have no effect, and not crashed: {listed(gets, len(gets))}."
    if lesson.ignore:
        yield f"Named in ignore: {listed(lesson.ignore, len(lesson.ignore))}."
    if lesson.accepted:
        yield f"{counted(len(lesson.accepted), 'end')} of “{lesson.operation}” in accept counted as right."
    if background:
        yield f"Changed while {matrix.design} was idle: {listed(background, len(background))}."
    if varying:
        yield f"Different in each fault-free “{lesson.kind}”: {listed(varying, len(varying))}."


def _shown(values: Values | None, column: str) -> str:
    text = (values or {}).get(column)
    if text is None:
        return "NULL"
    return " ".join(text[:LONGEST_VALUE].split()) + ("…" if len(text) > LONGEST_VALUE else "") or "''"
