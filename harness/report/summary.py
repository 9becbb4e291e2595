"""summary.json. docs/run-folder.md and docs/deciding.md give its keys. None is ever renamed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.crash_matrix import coverage
from harness.analysis.decide import regions
from harness.analysis.decide.conclusion import Conclusion
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.fairness import saved_caveats
from harness.analysis.decide.unfinished import still_open
from harness.analysis.figures import JUDGEABLE
from harness.analysis.limits.limit import Limit, Search
from harness.analysis.repeats import Repeats
from harness.analysis.study import Comparison, Study
from harness.report.document import Answer
from harness.report.words.caveats import exit_text, open_text, warnings
from harness.report.words.conclusions import conclusion_sentences, flips
from harness.report.words.standings import because
from harness.runfolder.records import FORMAT


def summary(decision: Decision, answer: Answer, folders: Sequence[str]) -> dict[str, Any]:
    """Returns all of summary.json but `files`. `folders` say where each run is, from the report's folder."""
    study = decision.study
    reason = f"{answer.headline} {answer.support}".rstrip()
    return {
        "format": FORMAT,
        "versions": {name: version for run in reversed(study.runs) for name, version in run.versions.items()},
        "runs": [
            run.model_dump(exclude={"format"}) | {"folder": folder}
            for run, folder in zip(study.runs, folders, strict=True)
        ],
        "exit_status": decision.exit_status,
        "exit_reasons": [exit_text(study, each) for each in decision.exit_reasons],
        "warnings": warnings(decision),
        "recommendation": _recommendation(study, decision.conclusion, reason)
        | {"would_change": flips(decision)},
        "comparisons": [_comparison(decision, each) for each in study.comparisons],
        "limits": [_limit(study, search, limit) for search, limit in study.limits],
        "open": [
            _who(study, each.design)
            | {"settings": each.labels, "what": open_text(study, each), "more_s": each.more_s}
            for each in still_open(study)
        ],
        "ratios": [asdict(ratio) | _who(study, ratio.design) for ratio in study.ratios()],
        "coverage": {name: each._asdict() for name, each in coverage(study.trials, study.runs).items()},
        "trials": [_trial(decision, trial) for trial in study.trials],
    }


def _who(study: Study, design: str | None) -> dict[str, Any]:
    return {"protocol": study.protocol(design) if design else None, "design": design}


def _recommendation(study: Study, conclusion: Conclusion, reason: str) -> dict[str, Any]:
    undecided = conclusion.designs if conclusion.kind in ("either", "depends", "unclear") else ()
    found = {"conclusion": conclusion.kind, "reason": reason, "undecided": list(undecided)}
    return _who(study, conclusion.chosen) | found


def _comparison(decision: Decision, comparison: Comparison) -> dict[str, Any]:
    recommendation = None
    if conclusion := decision.at(comparison):
        reason = " ".join(conclusion_sentences(decision, conclusion, [regions.sweep([comparison])]))
        recommendation = _recommendation(decision.study, conclusion, reason)
    return {
        "settings": comparison.labels,
        "recommendation": recommendation,
        "protocols": {design: _repeats(own) for design, own in comparison.repeats.items()},
        "differences": [
            {
                "metric": each.measure,
                "protocols": list(each.designs),
                "better": each.better,
                "across_settings": each.across_settings,
            }
            for each in decision.significance.differences[comparison]
        ],
    }


def _repeats(repeats: Repeats) -> dict[str, Any]:
    return {
        "verdict": repeats.verdict,
        "control": repeats.control,
        "slo": repeats.status,
        "objectives": {each.objective: each.status for each in repeats.judgements},
        "estimates": {
            name: {"value": figure.value, "low": figure.low, "high": figure.high, "repeats": figure.repeats}
            for name in JUDGEABLE
            if (figure := repeats.figure(name))
        },
    }


def _limit(study: Study, search: Search, limit: Limit) -> dict[str, Any]:
    return _who(study, limit.design) | {
        "settings": search.labels,
        "key": search.range.key,
        "meets": limit.meets,
        "misses": limit.misses,
        "finding": limit.finding,
        "because": because(limit),
        "causes": _causes(limit),
        "tried": [
            {
                "value": value,
                "status": tried.status,
                "repeats": tried.point.repeats,
                "trials": [each.trial.number for each in tried.repeats.trials],
            }
            for value, tried in limit.tried.items()
        ],
    }


def _causes(limit: Limit) -> list[str]:
    if limit.finding in ("violated", "inconclusive"):
        return ["violation" if limit.finding == "violated" else "unjudged"]
    missed = limit.misses is not None and limit.tried[limit.misses].repeats.objectives("missed")
    causes = [cause.kind for cause in limit.causes]
    return ["objective", *causes] if missed else causes


def _trial(decision: Decision, trial: AnalysedTrial) -> dict[str, Any]:
    shared = (caveat.text for caveat in saved_caveats(decision.study, trial))
    return {
        "run": trial.run,
        **trial.summary.model_dump(),
        "expected": decision.expected(trial),
        "warnings": list(dict.fromkeys([*trial.summary.warnings, *shared])),
    }
