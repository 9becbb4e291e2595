"""The report of a crash matrix of the user's own service, whose reader wants the commit to fix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.analysis.analysed import AnalysedTrial, worst_verdict
from harness.analysis.crash_matrix import Coverage, KindMatrix, Struck, coverage, matrices
from harness.analysis.crashes.points import SIDES, CrashPoint, UsualCommit
from harness.analysis.wording import as_written, counted, listed
from harness.report.document import (
    Answer,
    Block,
    Cell,
    Code,
    Fold,
    Link,
    Paragraph,
    Row,
    Section,
    Tone,
    points,
    table,
)
from harness.report.words import calls, ends, messages, violations
from harness.report.words.numbers import brief
from harness.runfolder.records import Run
from harness.scenario.model import PROCESS

MOST_DIFFERENCES = 6  # in a sentence; the rest are in the fold
MOST_ROWS = 20  # of one difference

_TONES: dict[str, Tone] = {"violated": "bad", "inconclusive": "unsure", "consistent": "good"}
_NOT_TESTED = (
    "Not tested: two operations at once, a second crash during recovery, a crash of a server, any"
    " effect outside the stores, and work that begins after more than {} with no commit."
)
_NOT_PARTED = (
    "No kill was aimed at a send to {}: a send lies between two commits, whose points cover it."
    " So two sends between the same commits were not parted. A message was seen only by what its"
    " consumer committed or called, or by being left unacknowledged."
)


def suits(trials: Sequence[AnalysedTrial]) -> bool:
    """Returns whether these trials are all of the user's services, and some were crashed."""
    crashed = any(each.trial.crash for each in trials)
    return crashed and all(each.trial.own and "point" in each.trial.settings for each in trials)


def answer(trials: Sequence[AnalysedTrial], runs: Sequence[Run], start: Path | None) -> Answer | None:
    """Returns what stands in place of the decision record, or None if the record suits these trials.

    Its commands are for a shell in the folder `start`, or with None in this one.
    """
    if not suits(trials):
        return None
    found, covered = matrices(trials), coverage(trials, runs)
    by_design = {design: [each for each in trials if each.design == design] for design in covered}
    order = list(_TONES)
    sentences = [
        sentence
        for design in sorted(by_design, key=lambda design: order.index(worst_verdict(by_design[design])))
        for sentence in _sentences(design, by_design[design], found, covered[design])
    ]
    tone = _TONES[worst_verdict(trials)]
    if tone == "good" and any(each.crashed < each.points for each in covered.values()):
        tone = "unsure"
    title = f"Crashes: {listed(covered)}"
    return Answer(title, sentences[0], " ".join(sentences[1:]), tone, _blocks(found, start))


def section(trials: Sequence[AnalysedTrial], start: Path) -> Section:
    """Returns the same for a run that also crashed built-in protocols."""
    return Section("commits", "Commits", "Your service, commit by commit", _blocks(matrices(trials), start))


def _sentences(
    design: str, trials: Sequence[AnalysedTrial], found: Sequence[KindMatrix], covered: Coverage
) -> Iterator[str]:
    violated = [
        (matrix, struck) for matrix in found if matrix.design == design for struck in _violated(matrix)
    ]
    harms = [ends.harm_text(*each) for each in violated]
    unsure = [each for each in trials if each.summary.verdict != "consistent"]
    if harms:
        yield f"{design} is not safe: {harms[0]}."
        if story := calls.story(*violated[0]) or messages.story(*violated[0]):
            yield story
        if more := list(dict.fromkeys(harms))[1:]:
            yield f"Also, {listed(more, 4, '; ')}."
    elif unsure:
        yield f"{design} could not be shown to be safe: {counted(len(unsure), 'trial')} had no verdict."
    elif covered.crashed < covered.points:
        yield f"{design} was consistent where it was crashed, and that was not everywhere."
    else:
        has_calls = any(matrix.norm.lesson.called for matrix in found if matrix.design == design)
        steps = "commit and call" if has_calls else "commit"
        yield f"{design} was consistent after a crash on either side of every {steps}."
    verb = "was" if covered.crashed == 1 else "were"
    yield f"{covered.crashed:,} of {counted(covered.points, 'point')} {verb} crashed."


def _violated(matrix: KindMatrix) -> list[Struck]:
    return [each for each in matrix.struck if each.trial.summary.verdict == "violated"]


def _blocks(found: Sequence[KindMatrix], start: Path | None) -> list[Block]:
    blocks: list[Block] = []
    for place, matrix in enumerate(found, 1):
        rows = [_row(matrix, commit, place) for commit in matrix.norm.commits]
        blocks += table(f"commits-{place}", _title(matrix), rows, _caption(matrix))
        blocks += _findings(matrix, start)
    if not found:
        return blocks
    left_out = dict.fromkeys(text for matrix in found for text in ends.left_out_texts(matrix))
    quiet = brief(1000 * min(matrix.norm.lesson.quiet_s for matrix in found))
    blocks += [*points("Left out of the comparison", left_out), Paragraph(_NOT_TESTED.format(quiet))]
    trials = (matrix.struck[0].trial.trial for matrix in found)
    if brokers := dict.fromkeys(name for trial in trials for name in messages.brokers_of(trial)):
        blocks.append(Paragraph(_NOT_PARTED.format(listed(brokers))))
    for place, matrix in enumerate(found, 1):
        folds = [_rows_fold(each, place) for each in matrix.struck if each.end and each.end.differences]
        folds += [_source_fold(matrix, commit, place) for commit in matrix.norm.commits]
        whose = f", under {matrix.design}" if len({each.design for each in found}) > 1 else ""
        blocks += [replace(fold, summary=fold.summary + whose) for fold in folds]
    return blocks


def _title(matrix: KindMatrix) -> str:
    settings = matrix.struck[0].trial.trial.settings
    case = "".join(f", {key} = {as_written(value)}" for key, value in settings.items() if key != "point")
    return f"{matrix.design}: “{matrix.norm.lesson.kind}”{case}"


def _caption(matrix: KindMatrix) -> str:
    """Returns where a repeat changed nothing, since the verdict there rests on that."""
    polls = {each for run in matrix.norm.lesson.runs for each in run.in_vain}
    writes = {commit.example.signature for commit in matrix.norm.commits} - polls
    repeats = [
        each.crash.point
        for each in matrix.struck
        if each.crash.episode and writes.intersection(each.crash.episode.in_vain)
    ]
    if not repeats:
        return ""
    return f"After the kill at {listed(repeats)}, a commit was sent again, and changed nothing."


def _row(matrix: KindMatrix, commit: UsualCommit, place: int) -> Row:
    names = {None: "unknown", "coordinator": matrix.design}
    processes = sorted(names.get(name) or str(name).removeprefix(PROCESS) for name in commit.processes)
    is_one_store = len({each.example.store for each in matrix.norm.commits}) == 1
    is_call = commit.example.verb == "call"
    row: Row = {"Step": commit.label} if matrix.norm.lesson.called else {"Commit": str(commit.number)}
    row |= {
        "By": " or ".join(processes),
        "Store": "" if is_one_store else commit.example.store,
        "Changes": Cell(
            ends.changes_text(commit.example),
            links=[Link("values" if is_call else "SQL", _source_anchor(commit, place))],
        ),
    }
    for side in SIDES:
        row[f"Killed {side}"] = _end_cell(matrix.at(CrashPoint(side, commit)), place)
    return row


def _end_cell(struck: Struck | None, place: int) -> Cell:
    if not struck:
        return Cell("not crashed", tone="quiet")
    verdict = struck.trial.summary.verdict
    links = [Link("rows", _anchor(struck, place))] if struck.end and struck.end.differences else []
    note = "inconclusive" if verdict == "inconclusive" else ""
    return Cell(ends.end_text(struck), note, "" if verdict == "consistent" else _TONES[verdict], links=links)


def _findings(matrix: KindMatrix, start: Path | None) -> Iterator[Block]:
    """Yields what each wrong stretch between two commits left."""
    told = set()
    for struck in _violated(matrix):
        if (harm := ends.harm_text(matrix, struck)) not in told:
            told.add(harm)
            yield from points(_left_title(struck), _left_behind(struck, calls.story(matrix, struck)))
            yield Code("Run it again with:", [violations.crash_command(struck.trial, start)])


def _left_title(struck: Struck) -> str:
    episode = struck.crash.episode
    assert episode
    waited_s = episode.watched_s - episode.restarted_s
    return f"Left behind by the kill at {struck.crash.point}, and still so {waited_s:.0f} s after the restart"


def _left_behind(struck: Struck, story: str) -> list[str]:
    """`story` has told of any call that is missing or extra."""
    summary, episode = struck.trial.summary, struck.crash.episode
    kind, told = struck.crash.lesson.kind, struck.crash.lesson.called if story else ()
    texts = [story.removesuffix(".")] if story else []
    for difference in summary.differences:
        if difference.store not in told or difference.kind not in ("missing", "extra"):
            texts += ends.difference_texts(difference, kind)
    if len(texts) > MOST_DIFFERENCES:
        texts[MOST_DIFFERENCES - 1 :] = [f"and {len(texts) - MOST_DIFFERENCES + 1} more differences"]
    texts += [
        f"a transaction is still prepared in {store}" for store in (episode.prepared if episode else ())
    ]
    if not texts or any(each.holds is False for each in summary.invariants):
        texts += violations.damage(struck.trial)
    return [f"{text}." for text in texts]


def _anchor(struck: Struck, place: int) -> str:
    return f"rows-{place}-{struck.trial.trial.number}"


def _rows_fold(struck: Struck, place: int) -> Fold:
    rows: list[Row] = [
        {
            "Table": f"{difference.table} in {difference.store}",
            "Differs in": ", ".join(row.columns) or "the whole row",
            "After the crash": ends.row_text(row.before, row.found) or "no such change",
            "With no fault": ends.row_text(row.whole_before, row.whole) or "no such change",
        }
        for difference in struck.trial.summary.differences
        for row in difference.rows[:MOST_ROWS]
    ]
    number = struck.trial.trial.number
    caption = f"Only rows that differ are shown. summary.json has all of those, under trial {number}."
    summary = f"The rows of “{struck.crash.lesson.kind}” after the kill at {struck.crash.point}"
    return Fold(summary, table("", "", rows, caption), _anchor(struck, place))


def _source_anchor(commit: UsualCommit, place: int) -> str:
    return f"{'call' if commit.example.verb == 'call' else 'sql'}-{place}-{commit.number}"


def _source_fold(matrix: KindMatrix, commit: UsualCommit, place: int) -> Fold:
    """Returns a commit's SQL, or a call's values."""
    example = commit.example
    if example.verb == "call":
        what, lines = "values", [example.signature.names, *ends.cell_texts(example)]
    else:
        what, lines = "SQL", [f"{text};" for text in example.statements] or ["-- none was seen"]
    code = Code(f"Its points are before-{commit.name} and after-{commit.name}.", lines)
    summary = f"The {what} of {commit.label} of “{matrix.norm.lesson.kind}”"
    return Fold(summary, [code], _source_anchor(commit, place))
