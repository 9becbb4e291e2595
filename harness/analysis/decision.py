"""The recommendation and the exit status. Every sentence is computed from the run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.analysis.entry import Entry
from harness.analysis.study import METRICS, Group, Setting, Study, setting_name
from harness.analysis.wording import as_written, counted, listed


@dataclass(frozen=True)
class Choice:
    protocol: str | None
    reason: str
    qualified: tuple[str, ...] = ()  # those that meet the objectives and were never violated


@dataclass(frozen=True)
class Decision:
    choice: Choice
    by_setting: dict[Setting, Choice]  # only the settings that have objectives and a candidate
    reversals: list[str]
    exit_status: int
    exit_reasons: list[str]
    uncaught: list[str]  # controls that a crash matrix failed to catch
    caveats: list[str] = field(default_factory=list)  # whatever weakens the answer, the gravest first


def decide(study: Study) -> Decision:
    judged = [s for s in study.settings if any(group.status for group in s.candidates)]
    by_setting = {setting: _choose(study, setting) for setting in judged}
    if len(judged) > 1:
        choice = _choose_overall(study, by_setting)
    else:
        choice = by_setting[judged[0]] if judged else Choice(None, _why_not_judged(study))
    uncaught = _uncaught(study)
    status, reasons = _exit_status(study, by_setting, uncaught)
    return Decision(choice, by_setting, _reversals(study, by_setting, choice), status, reasons, uncaught)


def _why_not_judged(study: Study) -> str:
    if not study.entries:
        return "No trial finished, so there is nothing to judge."
    if not study.settings:
        return "A crash matrix tests safety, not objectives, so it recommends no protocol."
    if any(group.limits for _, group in study.groups):
        return "Only controls ran against the objectives, and a control is never recommended."
    return "The scenario sets no objectives ([slo]), so no protocol is recommended."


def _labels(names: Sequence[str]) -> str:
    return listed(METRICS[name].label for name in dict.fromkeys(names))


def _against_limit(group: Group, name: str) -> str:
    metric, found = METRICS[name], group.estimate(name)
    if found is None:
        return f"{metric.label} (not measured)"
    return f"{metric.label} ({metric.text(found.value)} against {metric.text(group.limits[name])})"


def _shortfall(study: Study, group: Group) -> str:
    if study.violated(group.protocol):
        scope = "" if group.verdict == "violated" else " in another trial"
        return f"{group.protocol} is ruled out by a violation{scope}"
    if missed := group.objectives("missed"):
        return f"{group.protocol} misses {listed((_against_limit(group, name) for name in missed), 3)}"
    if unclear := group.objectives("unclear"):
        return (
            f"{group.protocol} is unclear on {listed((_against_limit(group, name) for name in unclear), 3)}"
        )
    return f"{group.protocol} has an inconclusive trial"


def _leads(settings: Sequence[Setting], protocol: str, rival: str) -> list[str]:
    """The objectives on which `protocol` is clearly better than `rival` at some setting."""
    return [
        difference.metric
        for setting in settings
        for difference in setting.differences
        if difference.better == protocol and rival in difference.protocols
        if difference.metric in setting.groups[protocol].limits
        if len(settings) == 1 or difference.across_settings
    ]


def _break_tie(settings: Sequence[Setting], tied: Sequence[str], scope: str) -> Choice:
    meet = f"{listed(tied)} {'both' if len(tied) == 2 else 'all'} meet every objective{scope}"
    leads = {(a, b): _leads(settings, a, b) for a in tied for b in tied if a != b}
    ahead = {a: [name for b in tied if a != b for name in leads[a, b]] for a in tied}
    for a in tied:
        if all(leads[a, b] and not leads[b, a] for b in tied if a != b):
            reason = (
                f"Choose {a}. {meet}, and {a} is clearly better on {_labels(ahead[a])} and worse on none."
            )
            return Choice(a, reason, tuple(tied))
    if any(ahead.values()):
        parts = [f"{a} is clearly better on {_labels(names)}" for a, names in ahead.items() if names]
        return Choice(None, f"{meet}. None leads all the others: {'; '.join(parts)}.", tuple(tied))
    if not any(setting.differences for setting in settings):
        return Choice(
            None, f"{meet}. With one repeat there is no clear difference between them.", tuple(tied)
        )
    return Choice(None, f"{meet}. There is no clear difference between them on any objective.", tuple(tied))


def _choose(study: Study, setting: Setting) -> Choice:
    groups = setting.candidates
    qualified = [g.protocol for g in groups if g.status == "met" and not study.violated(g.protocol)]
    if len(qualified) > 1:
        return _break_tie([setting], qualified, "")
    others = "; ".join(_shortfall(study, group) for group in groups if group.protocol not in qualified)
    if qualified:
        reason = f"Choose {qualified[0]}: it meets every objective, with no violation. "
        return Choice(qualified[0], reason + f"{others or 'No other candidate ran'}.", tuple(qualified))
    if all(group.status == "missed" or study.violated(group.protocol) for group in groups):
        nobody = "Neither protocol" if len(groups) == 2 else "No protocol"
        return Choice(None, f"{nobody} meets the objectives. {others}.")
    return Choice(None, f"No protocol clearly meets the objectives. {others}.")


def where(settings: Sequence[Setting]) -> str:
    """Case by case, so that a long sweep is a short phrase."""
    cases: dict[str, list[Setting]] = {}
    for setting in settings:
        cases.setdefault(setting.case, []).append(setting)

    def phrase(case: str, own: list[Setting]) -> str:
        labels = own[0].labels
        varied = [key for key in labels if any(setting.labels.get(key) != labels[key] for setting in own)]
        if len(varied) > 1 or len(own) > 4:
            return f"{len(own)} settings" + (f" of “{case}”" if case else "")
        values = {key: " or ".join(as_written(setting.labels.get(key)) for setting in own) for key in varied}
        return f"“{setting_name(labels | values)}”"

    return listed(map(phrase, cases, cases.values())) if len(cases) <= 3 else f"{len(settings)} settings"


def _choose_overall(study: Study, by_setting: dict[Setting, Choice]) -> Choice:
    """A protocol is recommended only if it meets the objectives wherever any protocol does."""
    total = len(by_setting)
    feasible = [setting for setting, choice in by_setting.items() if choice.qualified]
    candidates = list(dict.fromkeys(g.protocol for setting in by_setting for g in setting.candidates))
    holds = {name: [s for s in feasible if name in by_setting[s].qualified] for name in candidates}

    def record(name: str) -> str:
        if study.violated(name):
            return f"{name} is ruled out by a violation"
        unclear = sum(name in s.groups and s.groups[name].status == "unclear" for s in by_setting)
        more = f" and is unclear at {unclear}" if unclear else ""
        return f"{name} meets them at {len(holds[name]) or 'none'}{more}"

    if not feasible:
        sure = all(g.status == "missed" for setting in by_setting for g in setting.candidates)
        first = next(iter(by_setting))
        why = "; ".join(_shortfall(study, group) for group in first.candidates)
        lead = f"No protocol {'' if sure else 'clearly '}meets the objectives at any of the {total} settings"
        return Choice(None, f"{lead}. At {where([first])}, {why}.")
    scope = (
        f" at all {total} settings" if len(feasible) == total else f" at {len(feasible)} of {total} settings"
    )
    best = [name for name in candidates if holds[name] == feasible]
    if len(best) > 1:
        return _break_tie(feasible, best, scope)
    if best:
        others = "; ".join(record(name) for name in candidates if name != best[0]) or "No other candidate ran"
        reason = f"Choose {best[0]}: it meets the objectives{scope}, with no violation. {others}."
        return Choice(best[0], reason, tuple(best))
    lead = "It depends on the setting: no protocol meets the objectives everywhere that another does"
    return Choice(None, f"{lead}. Of {total} settings, {'; '.join(map(record, candidates))}.")


def _reversals(study: Study, by_setting: dict[Setting, Choice], choice: Choice) -> list[str]:
    if len(by_setting) == 1:
        return _limits_that_decide(study, next(iter(by_setting)), choice)
    if by_setting and not any(local.qualified for local in by_setting.values()):
        first = next(iter(by_setting))
        return [f"At {where([first])}, {text}" for text in _limits_that_decide(study, first, choice)]
    found = []
    for protocol in study.protocols:
        wins = [s for s, local in by_setting.items() if local.protocol == protocol != choice.protocol]
        if alone := [setting for setting in wins if len(by_setting[setting].qualified) == 1]:
            found.append(f"At {where(alone)}, only {protocol} clearly meets the objectives.")
        if ahead := [setting for setting in wins if setting not in alone]:
            found.append(f"At {where(ahead)}, {protocol} is the best of those that meet the objectives.")
    if nowhere := [setting for setting, local in by_setting.items() if not local.qualified]:
        found.append(f"At {where(nowhere)}, no protocol clearly meets the objectives.")
    if unsure := [s for s in by_setting if any(group.status == "unclear" for group in s.candidates)]:
        found.append(f"At {where(unsure)}, a result is unclear and more repeats could change it.")
    if by_setting and not found:
        found.append(f"None of the {len(by_setting)} settings tried changes the answer.")
    return found


def _limits_that_decide(study: Study, setting: Setting, choice: Choice) -> list[str]:
    found = []
    for group in setting.candidates:
        if study.violated(group.protocol) or group.verdict == "inconclusive":
            continue
        worst = {name: _worst(group, name) for name in group.limits if group.values(name)}
        short = [name for name in worst if group.objective(name) != "met"]
        if short and len(worst) == len(group.limits):
            limits = listed(f"{METRICS[name].label} of {METRICS[name].text(worst[name])}" for name in short)
            more = ", or perhaps with more repeats" if group.status == "unclear" else ""
            found.append(f"{group.protocol} would qualify if the objectives allowed {limits}{more}.")
        elif group.protocol in choice.qualified:
            name = max(worst, key=lambda name: _used(group, name))
            if _used(group, name) > 0:
                metric = METRICS[name]
                found.append(
                    f"{group.protocol} is closest to its limit on {metric.label}: it would no longer qualify "
                    f"with a limit stricter than {metric.text(worst[name])} "
                    f"(now {metric.text(group.limits[name])})."
                )
    return found


def _worst(group: Group, name: str) -> float:
    found = group.estimate(name)
    ends = [end for end in (found.low, found.high) if end is not None] if found else []
    return (min if METRICS[name].more_is_better else max)([*ends, *group.values(name)])


def _used(group: Group, name: str) -> float:
    """How much of an objective's allowance is used."""
    worst, limit = _worst(group, name), group.limits[name]
    if METRICS[name].more_is_better:
        worst, limit = 1 - worst, 1 - limit
    return worst / limit if limit else 0.0


def _uncaught(study: Study) -> list[str]:
    controls = [e for e in study.crashes if e.trial.control and e.trial.not_applicable is None]
    caught = {entry.trial.protocol for entry in controls if entry.summary["verdict"] == "violated"}
    return list(dict.fromkeys(e.trial.protocol for e in controls if e.trial.protocol not in caught))


def _exit_status(
    study: Study, by_setting: dict[Setting, Choice], uncaught: list[str]
) -> tuple[int, list[str]]:
    def about(entry: Entry) -> str:
        labels, summary = study.labels[entry], entry.summary
        scope = f", {setting_name(labels)}" if labels else ""
        name = f"Trial {entry.trial.number} ({entry.trial.protocol}{scope})"
        return f"{name} is {summary['verdict']}: {summary['why']}."

    surprises = [entry for entry in study.entries if not entry.summary["expected"]]
    failed = [about(entry) for entry in surprises if entry.summary["verdict"] == "violated"]
    unsure = [about(entry) for entry in surprises if entry.summary["verdict"] != "violated"]
    unsure += [f"The control {protocol} was not caught at any point." for protocol in uncaught]
    statuses = {group.status for setting in by_setting for group in setting.candidates}
    if statuses == {"missed"}:
        failed.append("Every protocol, controls aside, misses the objectives.")
    elif by_setting and not any(choice.qualified for choice in by_setting.values()):
        unsure.append("No protocol clearly meets the objectives.")
    return 1 if failed else 3 if unsure or stopped_early(study) else 0, failed + stopped_early(study) + unsure


def stopped_early(study: Study) -> list[str]:
    found = []
    for index, run in enumerate(study.runs):
        finished = sum(entry.run == index for entry in study.entries)
        if run.stopped is not None or finished < run.planned_trials or not finished:
            why = f": {run.stopped.rstrip('.')}" if run.stopped else ""
            planned = counted(run.planned_trials, "trial")
            found.append(f"The run of {run.scenario} stopped after {finished} of {planned}{why}.")
    return found
