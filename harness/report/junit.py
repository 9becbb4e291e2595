"""A run as JUnit XML, which CI systems show as tests. It has a failure exactly when the status is not 0."""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.crash_matrix import matrices
from harness.analysis.decide.decision import Decision, ExitReason
from harness.analysis.wording import printable
from harness.report.words import calls, ends, violations
from harness.report.words.caveats import exit_text
from harness.report.words.conditions import trial_setting

MOST_ROWS = 20  # of one table
WHOLE_RUN = "the whole run"

_TAGS = {1: "failure", 3: "error"}  # by exit status


def junit(decision: Decision) -> bytes:
    """Returns a test case for each trial, and one for each other cause of the exit status."""
    study = decision.study
    suite = Element("testsuite", name=printable(study.runs[0].scenario))
    surprises = {reason.trial: reason for reason in decision.exit_reasons if reason.trial}
    for trial in study.trials:
        case = _case(suite, trial.design, _name(decision, trial))
        case.set("time", f"{trial.trial.end_s:.3f}")
        if reason := surprises.get(trial):
            _fail(case, reason, exit_text(study, reason)).text = _text(_findings(trial))
        elif not trial.ran:
            SubElement(case, "skipped", message=printable(trial.summary.why))
        elif trial.summary.verdict == "violated":
            SubElement(case, "system-out").text = "Violated, as expected.\n" + _text(_findings(trial))
    for reason in decision.exit_reasons:
        if not reason.trial:
            _fail(_case(suite, reason.design or "indoubt", WHOLE_RUN), reason, exit_text(study, reason))
    return _document(suite)


def without_result(scenario: str, cause: str) -> bytes:
    """Returns the file of a run that has no report."""
    suite = Element("testsuite", name=printable(scenario))
    SubElement(_case(suite, "indoubt", WHOLE_RUN), "error", message=printable(cause))
    return _document(suite)


def _name(decision: Decision, trial: AnalysedTrial) -> str:
    """Returns a name that the same trial has in every run, so that CI can follow it."""
    record = trial.trial
    repeat = f"repeat {record.repeat + 1}" if record.repeat else ""
    parts = trial_setting(decision.study, trial), repeat
    return ", ".join(filter(None, parts)) or record.workload


def _findings(trial: AnalysedTrial) -> Iterator[str]:
    if trial.summary.verdict != "violated":
        yield trial.summary.why
    else:
        yield from (calls.story(matrix, matrix.struck[0]) for matrix in matrices([trial]))
        yield from violations.damage(trial)
        yield violations.suspects_text(trial)
    for difference in trial.summary.differences:
        for row in difference.rows[:MOST_ROWS]:
            yield f"{difference.table} in {difference.store}"
            yield f"  after the crash: {ends.row_text(row.before, row.found) or 'no change'}"
            yield f"  with no fault: {ends.row_text(row.whole_before, row.whole) or 'no change'}"
    for invariant in trial.summary.invariants:
        for offender in invariant.rows[:MOST_ROWS]:
            cells = ("NULL" if cell is None else cell for cell in offender.cells)
            yield f"{invariant.name}, in {offender.store}: {', '.join(cells)}"
    if trial.summary.verdict == "violated":
        yield from violations.commands([trial], None).lines


def _case(suite: Element, design: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=printable(design), name=printable(name))


def _fail(case: Element, reason: ExitReason, message: str) -> Element:
    return SubElement(case, _TAGS[reason.status], message=printable(message))


def _text(lines: Iterator[str]) -> str:
    return "\n".join(printable(line) for line in lines if line)


def _document(suite: Element) -> bytes:
    root = Element("testsuites")
    root.append(suite)
    for key, tag in {
        "tests": "testcase",
        "failures": "failure",
        "errors": "error",
        "skipped": "skipped",
    }.items():
        for owner in (root, suite):
            owner.set(key, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
