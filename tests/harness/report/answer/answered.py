"""The answer of planted trials, with nothing saved."""

from pathlib import Path

from harness.analysis.judging.decision import decide
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.reading.inputs import Inputs
from harness.report.answer import answer
from harness.runfolder.history import Run
from harness.runfolder.migration import migrate_trial


def entries_of(trials, run=0):
    found = []
    for planted in trials:
        migrate_trial(planted.trial)
        result, inputs = planted.analyse(), Inputs(tables={"source": "account"})
        folder = Path("trials") / f"{planted.trial.number:03d}-{planted.trial.protocol}"
        found.append(
            Entry(run, folder, planted.trial, result.summary, result.timeline, result.histograms, inputs)
        )
    return found


def run_of(trials, **fields):
    record = {"command": "run", "scenario": "planted", "started": "2026-01-01", "planned_trials": len(trials)}
    return Run(**record | fields)


def study_of(trials, **fields):
    return Study([run_of(trials, **fields)], entries_of(trials))


def answer_of(study):
    return answer(study, decide(study))


def answered(trials, **fields):
    return answer_of(study_of(trials, **fields))


def findings(found):
    return {point.note: point.text for point in found.findings}
