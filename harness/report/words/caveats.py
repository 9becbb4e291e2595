"""Whatever weakens a result, what was not tested, and why the exit status is not 0."""

from collections.abc import Sequence

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.caveats import Caveat, OfComparisons, OfLimit, OfTrials, Recorded, Uneven
from harness.analysis.decide.decision import Decision, ExitReason
from harness.analysis.decide.fairness import Handicap, UnevenFault, Unfairness
from harness.analysis.decide.unfinished import StillOpen, StoppedEarly
from harness.analysis.decide.untested import Untested
from harness.analysis.figures import JUDGEABLE
from harness.analysis.limits.bracket import CLOSE
from harness.analysis.study import Comparison, Study
from harness.analysis.wording import counted, listed, roughly
from harness.report.words.conditions import places_text, trial_name, trial_setting
from harness.report.words.keys import design_names, setting_name
from harness.report.words.standings import cause_text, limit_text, search_name

_UNTESTED = {
    "power-loss": "Power loss: a killed process leaves the operating system's cache intact.",
    "server-crash": "A crash of a store's own server.",
    "failover": "Database failover: no standby was promoted.",
    "others-failover": "A failover of {names}.",
    "async-failover": "Failover to an asynchronous standby, which can lose what was committed.",
    "lossy-failover": "A failover that loses writes. An asynchronous standby can, and here lost none.",
    "faults": "Any failure under {names}: no fault struck.",
    "fault-kinds": "Faults of kind {faults}.",
    "others-faults": "Faults of kind {faults} under {names}: they struck only others.",
    "crashes": "A crash at every point of {names}, which is what indoubt crash does.",
    "where-broken": "{names} at {places}, where another design was violated.",
    "distance": "Distance: no network delay was added.",
    "speed": "Speed under load, and any objectives: a crash matrix judges neither.",
    "not-modelled": "What the scenario lists as not modelled: {names}.",
}


def untested_text(study: Study, untested: Untested) -> str:
    if (safety := untested.safety) is None:
        return _UNTESTED[untested.kind].format(
            names=design_names(untested.names),
            faults=listed(untested.faults, len(untested.faults)),
            places=places_text(study, untested.trials) or "the setting",
        )
    if safety.points is None:
        return f"Perhaps some points of {safety.design}: the run did not save how many it has."
    share = f"{len(safety.uncrashed)} of the {safety.points} points"
    return f"A crash at {share} of {safety.design}: {listed(safety.uncrashed)}."


def warnings(decision: Decision) -> list[str]:
    """Returns a sentence or two for each caveat, the gravest first."""
    return list(dict.fromkeys(caveat_text(decision.study, caveat) for caveat in decision.caveats))


def caveat_text(study: Study, caveat: Caveat) -> str:
    match caveat:
        case Recorded(text, trials):
            return text + _concerning(study, trials)
        case Uneven(fault, comparisons):
            return f"Not a fair comparison{_at(study, comparisons)}: {unfairness_text(fault)}."
        case StoppedEarly():
            return stopped_text(caveat)
        case OfLimit(_, search, limit, cause):
            whose = f"The limit of {limit.design} along {search_name(search)}"
            if cause:
                return f"{whose} may be this machine's own: {cause_text(cause)}."
            return f"{whose} is no one value: it {limit_text(limit)}."
        case StillOpen(more_s=more_s):
            cure = "It is too near the limit for more time to help."
            if more_s is not None:
                cure = f"That needs a budget about {roughly(more_s)} longer."
            return f"Still open: {open_text(study, caveat)}. {cure}"
        case OfComparisons():
            return _of_comparisons(study, caveat)
        case OfTrials():
            return _of_trials(caveat)


def _concerning(study: Study, trials: Sequence[AnalysedTrial]) -> str:
    """Returns which trials a saved warning is about, unless it is about all."""
    ran = [trial for trial in study.trials if trial.ran]
    if len(trials) in (0, len(ran)):
        return ""
    designs = dict.fromkeys(trial.design for trial in trials)
    where = places_text(study, trials) if len(trials) < sum(each.design in designs for each in ran) else ""
    return f" ({counted(len(trials), 'trial')} of {design_names(designs)}{' at ' if where else ''}{where})"


def _at(study: Study, comparisons: Sequence[Comparison]) -> str:
    if len(comparisons) == len(study.comparisons) and not study.searches:
        return ""
    places = places_text(study, [comparison.trials[0] for comparison in comparisons])
    return f" at {places}" if places else ""


def _of_comparisons(study: Study, caveat: OfComparisons) -> str:
    at = _at(study, caveat.comparisons)
    match caveat.kind:
        case "watched":
            return (
                f"Only {design_names(caveat.names)} reached the databases through the proxy that reads them, "
                "which adds to its times. network.wire = true evens that."
            )
        case "too-few":
            return (
                f"There are too few samples to judge {measures_text(caveat.names)}{at}. Raise load.duration."
            )
        case "one-repeat":
            return f"The figures{at} are provisional: they come from one repeat, and another may differ."
        case "random-faults":
            return f"Random faults{at} were drawn among each design's own processes, so they were not alike."


def _of_trials(caveat: OfTrials) -> str:
    designs = design_names(trial.design for trial in caveat.trials)
    some = (
        "every trial"
        if len(caveat.trials) == caveat.among
        else f"{len(caveat.trials):,} of {caveat.among:,} trials ({designs})"
    )
    match caveat.kind:
        case "inconclusive":
            why = listed(dict.fromkeys(trial.summary.why.rstrip(".") for trial in caveat.trials), 3, "; ")
            return f"The audit is inconclusive in {some}: {why}."
        case "saturated":
            return f"The CPU was saturated in {some}, so timings also measure this machine."
        case "late-generator":
            return f"The load generator was late or lost operations in {some}."


def measures_text(names: Sequence[str]) -> str:
    return listed(JUDGEABLE[name].label for name in names)


def unfairness_text(unfairness: Unfairness) -> str:
    match unfairness:
        case UnevenFault(faults, struck, spared):
            return f"{listed(faults, 3)} struck {design_names(struck)} but not {design_names(spared)}"
        case Handicap(design, text):
            return f"{design} was not tried on equal terms. {text.rstrip('.')}"


def stopped_text(stopped: StoppedEarly) -> str:
    run = stopped.run
    done = f"{stopped.finished} of {counted(run.planned_trials, 'trial')}"
    if run.budget_s:
        done = counted(stopped.finished, "trial")
    why = f": {run.stopped.rstrip('.')}" if run.stopped else ""
    return f"The run of {run.scenario} stopped after {done}{why}."


def open_text(study: Study, question: StillOpen) -> str:
    if question.search:
        return f"the limit of {question.design} along {search_name(question.search)}, to a factor of {CLOSE}"
    comparison = next(each for each in study.comparisons if each.labels == question.labels)
    name = setting_name(question.labels, comparison.trials[0])
    return f"the {measures_text(question.objectives)} of {question.design}" + (
        f" at “{name}”" if name else ""
    )


def exit_text(study: Study, reason: ExitReason) -> str:
    if trial := reason.trial:
        which = ", ".join(filter(None, (trial.design, trial_setting(study, trial))))
        name = trial_name(study, trial).capitalize()
        return f"{name} ({which}) is {trial.summary.verdict}: {trial.summary.why.rstrip('.')}."
    if reason.stopped:
        return stopped_text(reason.stopped)
    if reason.search:
        return f"Nothing is clear of the limit of {reason.design} along {search_name(reason.search)}."
    return {
        "uncaught": f"The control {reason.design} was not caught at any point.",
        "all-miss": "Every design, controls aside, misses the objectives or is violated.",
        "none-meets": "No safe design clearly meets the objectives.",
    }[reason.kind]
