"""What the panel shows once a test is audited: the report's own figures, in the report's own words."""

from typing import Any

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.figures import JUDGEABLE
from harness.report.words import violations
from harness.report.words.figures import heading, measure_cell

_MEASURES = ("success", "reply_p99", "in_doubt_max", "exposed_max", "bystander_success")


def audit_row(trial: AnalysedTrial) -> dict[str, Any]:
    """Returns a trial's verdict, what it left behind or lost, and its main figures."""
    summary = trial.summary
    found = violations.damage(trial) if summary.verdict == "violated" else violations.circumstances(trial)
    if summary.verdict == "inconclusive":
        found.insert(0, summary.why)
    figures = []
    for name in _MEASURES:
        cell = measure_cell(JUDGEABLE[name], [trial])
        figures.append(
            {"name": name, "title": heading(JUDGEABLE[name]), "text": cell.text, "note": cell.note}
        )
    return {
        "verdict": summary.verdict,
        "found": found,
        "lost_writes": summary.lost_writes,
        "figures": figures,
    }
