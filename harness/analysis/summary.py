"""The whole of summary.json."""

from dataclasses import asdict
from typing import Any

from harness.analysis.decision import Decision
from harness.analysis.entry import Entry
from harness.analysis.study import METRICS, Group, Setting, Study
from harness.history import FORMAT


def summarise(study: Study, decision: Decision) -> dict[str, Any]:
    def trial(entry: Entry) -> dict[str, Any]:
        missed = entry.trial.protocol in decision.uncaught and study.runs[entry.run].command == "crash"
        return {"run": entry.run, **entry.summary, "expected": entry.summary["expected"] and not missed}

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
            "recommendation": choice and {"protocol": choice.protocol, "reason": choice.reason},
            "protocols": {name: judged(group) for name, group in setting.groups.items()},
            "differences": [asdict(d) | {"protocols": list(d.protocols)} for d in setting.differences],
        }

    return {
        "format": FORMAT,
        "versions": {name: version for run in reversed(study.runs) for name, version in run.versions.items()},
        "runs": [run.model_dump(exclude={"format"}) for run in study.runs],
        "exit_status": decision.exit_status,
        "exit_reasons": decision.exit_reasons,
        "recommendation": {
            "protocol": decision.choice.protocol,
            "reason": decision.choice.reason,
            "would_change": decision.reversals,
        },
        "comparisons": [compared(setting) for setting in study.settings],
        "ratios": study.ratios(),
        "trials": [trial(entry) for entry in study.entries],
    }
