"""What do you accept with each design?"""

from collections.abc import Sequence

from coordinators.engines import TRAITS
from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.evidence import EVIDENCE, TABLES, api_measures
from harness.analysis.figures import JUDGEABLE, pool
from harness.analysis.repeats import Repeats
from harness.analysis.study import Comparison, Study
from harness.analysis.wording import listed
from harness.report.document import Block, Code, Section, Table, side_by_side
from harness.report.sections.evidence import PROVIDER_FIGURES
from harness.report.sections.listing import contender, has_any
from harness.report.words.conditions import faults_text, held_fixed
from harness.report.words.figures import heading, measure_cell
from harness.report.words.keys import case_name, design_names, titled

_WITH_A_FAULT = (
    *("in_doubt_max", "exposed_max", "torn_reads", "operations", "waited", "aborted", "unanswered"),
    *("unanswered_applied", "bystanders_failed", "bystander_max", "lost_writes", "lock_expired", "heal"),
)
_WITH_NO_FAULT = (
    *("success", "aborted", "unanswered", "reply_p50", "reply_p99", "locked_p50", "lock_wait_p99"),
    *("in_doubt_max", "exposed_max", "torn_reads", "bystander_p99", "serialization_failures", "processes"),
)
_ALSO_WHEN = {"lost_writes": ["server_crashes"]}  # a row of zeros is left out, but for these


def section(decision: Decision) -> Section:
    blocks: list[Block] = [*tables(decision)]
    trials = [trial for each in decision.options for trial in each.trials]
    if queries := _queries(trials):
        blocks.append(Code("When you are on call, these queries list the work that is stuck.", queries))
    return Section("accepted", "What you accept", "What you accept", blocks)


def tables(decision: Decision) -> list[Table]:
    """Returns a table for each set of faults in each case, and for each workload one with no fault."""
    study = decision.study
    trials = [trial for each in decision.options for trial in each.trials]
    crashes = [trial for trial in trials if trial in study.crashes]
    timed = [each for each in trials if each not in crashes and not _is_short(each)]
    with_faults: dict[tuple[str, str], Comparison] = {}
    without: dict[str, Comparison] = {}
    for comparison in sorted(study.grouped(timed), key=_least_telling):
        if struck := {fault.name for each in comparison.trials for fault in each.trial.faults if fault.fired}:
            place = case_name(comparison.labels), str(sorted(struck))
            with_faults.setdefault(place, comparison)
        else:
            without.setdefault(comparison.trials[0].trial.workload, comparison)
    # A search may have no full trials of all designs at one value.
    for comparison in study.grouped(filter(_is_short, trials)):
        best = without.get(workload := comparison.trials[0].trial.workload)
        if best and not faults_text(comparison.trials) and len(comparison.repeats) > len(best.repeats):
            without[workload] = comparison
    found: list[Table] = []
    for comparison in sorted(with_faults.values(), key=lambda each: trials.index(each.trials[0])):
        title = f"When {faults_text(comparison.trials)}"
        found += _table(study, f"accepted-{len(found) + 1}", title, comparison, _WITH_A_FAULT)
    for comparison in without.values():
        found += _table(study, f"accepted-{len(found) + 1}", "With no fault", comparison, _WITH_NO_FAULT)
    return found + _after_crashes(crashes)


def _is_short(trial: AnalysedTrial) -> bool:
    return bool(trial.trial.search and trial.trial.search.short)


def _least_telling(comparison: Comparison) -> tuple[int, ...]:
    """Returns a key that sorts first the settings with the most designs, and of those the usual ones.

    With no fault that is where the most meet the objectives, on the most repeats.
    With one it is the last tried.
    """
    if faults_text(comparison.trials):
        return -len(comparison.repeats), -comparison.trials[0].trial.number
    statuses = [own.status for own in comparison.candidates]
    repeats = min(len(own.ran) for own in comparison.repeats.values())
    return -len(comparison.repeats), -statuses.count("met"), statuses.count("missed"), -repeats


def _table(
    study: Study, name: str, title: str, comparison: Comparison, measures: Sequence[str]
) -> list[Table]:
    repeats = [comparison.repeats[design] for design in study.designs if design in comparison.repeats]
    shown = [JUDGEABLE[objective] for objective in repeats[0].limits]
    shown += [
        EVIDENCE[each] for each in measures if has_any([each, *_ALSO_WHEN.get(each, ())], comparison.trials)
    ]
    rows = {heading(measure): [measure_cell(measure, own.ran) for own in repeats] for measure in shown}
    for store in dict.fromkeys(store for trial in comparison.trials for store in trial.summary.apis):
        for each in api_measures(store, comparison.trials):
            if (figure := pool(each, comparison.trials)) and figure.value:
                rows[f"At {store}: {each.label}"] = [measure_cell(each, own.ran) for own in repeats]
    conditions = held_fixed(study, comparison.trials, comparison.labels, with_faults=False)
    counts = " and ".join(dict.fromkeys(str(len(own.ran)) for own in repeats))
    caption = f"With {listed(conditions, len(conditions))}. " if conditions else ""
    what = "short trial" if _is_short(comparison.trials[0]) else "repeat"
    caption += f"From one {what}." if counts == "1" else f"From {counts} {what}s."
    if missing := design_names(own.design for own in repeats if own.objectives("missed") and not own.control):
        caption += f" Here {missing} missed the objectives."
    if unsure := design_names(own.design for own in repeats if own.status == "unclear" and not own.control):
        caption += f" For {unsure} it is unclear whether the objectives were met."
    if faults_text(comparison.trials):
        caption += " Figures are of the whole trial, and not only of the fault."
    if any(trial.summary.apis for trial in comparison.trials):
        caption += f" {PROVIDER_FIGURES}"
    head = [contender(own, repeats) for own in repeats]
    return side_by_side(name, titled(title, comparison), head, rows, caption)


def _after_crashes(trials: Sequence[AnalysedTrial]) -> list[Table]:
    designs = {trial.design: [each for each in trials if each.design == trial.design] for trial in trials}
    rows = {
        heading(measure): [measure_cell(measure, own) for own in designs.values()]
        for measure in TABLES["accepted-crashes"].values()
    }
    head = [contender(Repeats(design, own)) for design, own in designs.items()]
    caption = (
        "Each design is crashed at its own points, and restarted at once."
        " A crash that only led up to a point is not counted."
    )
    return side_by_side("accepted-crashes", "At worst, over the crash matrix", head, rows, caption)


def _queries(trials: Sequence[AnalysedTrial]) -> list[str]:
    """Returns SQL that lists unfinished work, with a comment on where to run it and under which designs."""
    users: dict[tuple[str, str], dict[str, None]] = {}
    for each in trials:
        trial = each.trial
        engines = {*trial.engines.values(), *map(trial.servers.get, trial.store_servers.values())}
        listing = (engine for name, engine in TRAITS.items() if name in engines and engine.lists_prepared)
        found = [
            (engine.lists_prepared, f"In doubt, on {engine.title}") for engine in listing if trial.prepares
        ]
        if trial.unfinished_query:
            where = "the log server" if "log" in trial.servers else "each store"
            found.append((trial.unfinished_query, f"Unfinished, on {where}"))
        if trial.parked_query:
            found.append((trial.parked_query, "Parked for a person, on the log server"))
        if trial.prepares and each.summary.losses and each.summary.losses.noticed:
            found.append(("SELECT op_id, store FROM indoubt_mixed", "Lost a branch, on the log server"))
        for query in found:
            users.setdefault(query, {})[" ".join(trial.design.split())] = None
    return [
        line
        for (sql, what), names in users.items()
        for line in (f"-- {what}, under {design_names(names)}", sql.replace(" UNION ", "\nUNION ") + ";")
    ]
