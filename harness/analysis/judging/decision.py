"""The recommendation and the exit status. Every sentence is computed from the run."""

from dataclasses import dataclass, field

from harness.analysis.judging.caveats import caveats, stopped_early, uneven_faults
from harness.analysis.judging.choice import Choice, choose, choose_overall
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.limit_choice import along, choose_by_limits, choose_with_limits, limit_reversals
from harness.analysis.judging.limits import Search
from harness.analysis.judging.reversals import reversals
from harness.analysis.judging.study import Setting, Study, setting_name, where

__all__ = ["Choice", "Decision", "decide", "stopped_early", "where"]


@dataclass(frozen=True)
class Decision:
    choice: Choice
    by_setting: dict[Setting, Choice]  # only the settings that have objectives and a candidate
    reversals: list[str]
    exit_status: int
    exit_reasons: list[str]
    uncaught: list[str]  # controls that a crash matrix failed to catch
    caveats: list[str] = field(default_factory=list)  # whatever weakens the answer, the gravest first
    by_search: dict[Search, Choice] = field(default_factory=dict)  # only those that have a candidate


def decide(study: Study) -> Decision:
    judged = [s for s in study.settings if any(group.status for group in s.candidates)]
    by_setting = {setting: choose(study, setting) for setting in judged}
    if len(judged) > 1:
        choice = choose_overall(study, by_setting)
    elif judged:
        choice = by_setting[judged[0]]
    else:
        choice = Choice(None, " ".join([_why_not_judged(study), *uneven_faults(study)[:1]]))
    uncaught = _uncaught(study)
    by_search = {search: choose_by_limits(study, search) for search in study.searches if search.candidates}
    fixed, choice = choice, choose_with_limits(study, by_search, by_setting, choice) if by_search else choice
    status, reasons = _exit_status(study, by_setting, by_search, uncaught)
    changes = [*limit_reversals(by_search), *reversals(study, by_setting, fixed)]
    return Decision(choice, by_setting, changes, status, reasons, uncaught, caveats(study), by_search)


def _why_not_judged(study: Study) -> str:
    if not study.entries:
        return "No trial finished, so there is nothing to judge."
    if not study.settings and not study.searches:
        return "A crash matrix tests safety, not objectives, so it recommends no protocol."
    if study.searches or any(group.limits for _, group in study.groups):
        return "Only controls ran against the objectives, and a control is never recommended."
    return "The scenario sets no objectives ([slo]), so no protocol is recommended."


def _uncaught(study: Study) -> list[str]:
    controls = [e for e in study.crashes if e.trial.control and e.trial.not_applicable is None]
    caught = {entry.trial.protocol for entry in controls if entry.summary.verdict == "violated"}
    return list(dict.fromkeys(e.trial.protocol for e in controls if e.trial.protocol not in caught))


def _exit_status(
    study: Study, by_setting: dict[Setting, Choice], by_search: dict[Search, Choice], uncaught: list[str]
) -> tuple[int, list[str]]:
    def about(entry: Entry) -> str:
        labels, summary = study.labels[entry], entry.summary
        scope = f", {setting_name(labels)}" if labels else ""
        run = f" of run {entry.run + 1}" * (len(study.runs) > 1)
        name = f"Trial {entry.trial.number}{run} ({entry.trial.protocol}{scope})"
        return f"{name} is {summary.verdict}: {summary.why}."

    surprises = [entry for entry in study.entries if not entry.summary.expected]
    failed = [about(entry) for entry in surprises if entry.summary.verdict == "violated"]
    unsure = [about(entry) for entry in surprises if entry.summary.verdict != "violated"]
    unsure += [f"The control {protocol} was not caught at any point." for protocol in uncaught]
    statuses = {group.status for setting in by_setting for group in setting.candidates}
    for search in by_search:
        for limit in search.candidates:
            statuses.add("missed" if limit.finding in ("before-easy", "violated") else "unclear")
            if limit.meets is None and limit.misses is None:
                unsure.append(f"Nothing is clear of {limit.protocol}'s limit {along(search)}.")
    choices = [*by_setting.values(), *by_search.values()]
    if statuses == {"missed"}:
        failed.append("Every protocol, controls aside, misses the objectives.")
    elif choices and not any(choice.qualified for choice in choices):
        unsure.append("No protocol clearly meets the objectives.")
    reasons = failed + stopped_early(study) + unsure
    if any(run.bad_input for run in study.runs) or any(entry.trial.bad_input for entry in study.entries):
        return 2, reasons
    return 1 if failed else 3 if reasons else 0, reasons
