"""The whole of summary.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from harness.analysis.judging.causes import because, causes
from harness.analysis.judging.decision import Choice, Decision
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.fairness import caveats_on
from harness.analysis.judging.limits import Limit, Search
from harness.analysis.judging.study import METRICS, Group, Setting, Study
from harness.analysis.judging.unfinished import still_open
from harness.runfolder.history import FORMAT


def warnings(study: Study, entry: Entry) -> list[str]:
    """A trial's own, and those of its run that concern it."""
    shared = (caveat.text for caveat in caveats_on(study, entry))
    return list(dict.fromkeys([*entry.summary.warnings, *shared]))


def _chosen(choice: Choice) -> dict[str, Any]:
    return {"protocol": choice.protocol, "reason": choice.reason, "undecided": list(choice.undecided)}


def _limit(search: Search, limit: Limit) -> dict[str, Any]:
    return {
        "protocol": limit.protocol,
        "settings": search.labels,
        "key": search.range.key,
        "meets": limit.meets,
        "misses": limit.misses,
        "finding": limit.finding,
        "because": because(limit),
        "causes": [cause.kind for cause in causes(limit)],
        "tried": [
            {
                "value": value,
                "status": tried.status,
                "repeats": tried.point.repeats,
                "trials": [entry.trial.number for entry in tried.group.entries],
            }
            for value, tried in limit.tried.items()
        ],
    }


def summarise(study: Study, decision: Decision, folders: Sequence[str] = ()) -> dict[str, Any]:
    """`folders` say where each run is, from the report's folder."""

    def trial(entry: Entry) -> dict[str, Any]:
        missed = entry.trial.protocol in decision.uncaught and study.runs[entry.run].command == "crash"
        expected = entry.summary.expected and not missed
        return {
            "run": entry.run,
            **entry.summary.model_dump(),
            "expected": expected,
            "warnings": warnings(study, entry),
        }

    def judged(group: Group) -> dict[str, Any]:
        return {
            "verdict": group.verdict,
            "control": group.control,
            "slo": group.status,
            "objectives": {name: group.objective(name) for name in group.limits if group.status},
            "estimates": {
                name: asdict(found)
                for name in METRICS
                if group.exists(name) and (found := group.estimate(name))
            },
        }

    def compared(setting: Setting) -> dict[str, Any]:
        choice = decision.by_setting.get(setting)
        return {
            "settings": setting.labels,
            "recommendation": choice and _chosen(choice),
            "protocols": {name: judged(group) for name, group in setting.groups.items()},
            "differences": [asdict(d) | {"protocols": list(d.protocols)} for d in setting.differences],
        }

    return {
        "format": FORMAT,
        "versions": {name: version for run in reversed(study.runs) for name, version in run.versions.items()},
        "runs": [
            run.model_dump(exclude={"format"}) | {"folder": folder}
            for run, folder in zip(study.runs, folders or ["."] * len(study.runs), strict=True)
        ],
        "exit_status": decision.exit_status,
        "exit_reasons": decision.exit_reasons,
        "warnings": decision.caveats,
        "recommendation": _chosen(decision.choice) | {"would_change": decision.reversals},
        "comparisons": [compared(setting) for setting in study.settings],
        "limits": [_limit(search, limit) for search, limit in study.limits],
        "open": [asdict(each) for each in still_open(study)],
        "ratios": [asdict(ratio) for ratio in study.ratios()],
        "trials": [trial(entry) for entry in study.entries],
    }
