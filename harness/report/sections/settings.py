"""How do the designs compare from one setting to the next, in searches and in sweeps?"""

from harness.analysis.decide.decision import Decision
from harness.analysis.decide.fairness import obstacle
from harness.analysis.figures import JUDGEABLE
from harness.analysis.labels import identity as identity_of
from harness.analysis.limits.limit import Tried
from harness.analysis.study import Comparison, Study
from harness.report.charts import estimates, ranges, time_split
from harness.report.document import Block, Cell, Chart, Row, Section, Table, design_cell, table
from harness.report.sections.evidence import MAIN_FIGURES
from harness.report.sections.listing import contender, figures
from harness.report.words.caveats import unfairness_text
from harness.report.words.figures import TONES, heading
from harness.report.words.keys import key_cell, setting_name, size
from harness.report.words.numbers import number
from harness.report.words.standings import search_name, search_trials, searched_value

_DIFFERENCES = (
    "A design is named only where it is better by more than the noise between repeats; ≈ is no clear "
    "difference. At each setting, the chance of naming any by accident is at most 5%. Failed operations "
    "count as the slowest."
)


def limits_section(study: Study) -> Section:
    blocks: list[Block] = [*ranges.limits(study)]
    for index, search in enumerate(study.searches, 1):
        rows: list[Row] = [
            {
                "Design": contender(limit.every),
                "Value": key_cell(search.range.key, value, search_trials(search)[0]),
                "Objectives": _result(tried),
                "Trials": Cell(str(len(tried.repeats.ran)), numbers={"": len(tried.repeats.ran)}),
            }
            | figures([JUDGEABLE[name] for name in tried.repeats.limits], tried.repeats.ran)
            for limit in search.limits.values()
            for value, tried in limit.tried.items()
        ]
        blocks += table(
            f"tried-{index}", f"Every value tried of {search_name(search)}", rows, grouped_by="Design"
        )
        ends = {
            f"{limit.design} at {searched_value(limit, value)} ({status})": limit.tried[value].repeats
            for limit in search.limits.values()
            for value, status in ((limit.meets, "met"), (limit.misses, "missed"))
            if value is not None
        }
        title = f"Where the reply time goes at the limits of {search_name(search)}"
        blocks += time_split.stacked(f"time-at-limit-{index}", title, ends)
    return Section("limits", "Limits", "How far does each design go?", blocks)


def _result(tried: Tried) -> Cell:
    if tried.short and tried.status == "unclear":
        return Cell("not judged", "a short trial, to steer the search", "quiet")
    return Cell(tried.status, "queue still growing" if tried.queue == "missed" else "", TONES[tried.status])


def figures_section(decision: Decision) -> Section:
    study = decision.study
    blocks: list[Block] = [
        *MAIN_FIGURES.of(study.comparisons),
        *setting_charts(study),
        *_differences(decision),
        *_ratios(study),
    ]
    return Section("comparison", "Figures", "What were the figures, and which differences are real?", blocks)


def setting_charts(study: Study) -> list[Chart]:
    """Returns a curve for each sweep of a number, and then one chart of all the other settings."""
    if len(study.comparisons) == 1:
        return estimates.at_one_setting(study, study.comparisons[0])
    sweeps: dict[tuple[str, str], list[Comparison]] = {}
    for comparison in study.comparisons:
        swept = [key for key in comparison.trials[0].trial.settings if key != "case"]
        if numbers := [key for key in swept if size(comparison.labels[key]) is not None]:
            sweeps.setdefault((numbers[-1], identity_of(comparison.labels | {numbers[-1]: 0})), []).append(
                comparison
            )
    charts: list[Chart] = []
    others = list(study.comparisons)
    for (key, _), own in sweeps.items():
        if len(own) > 2:
            ordered = sorted(own, key=lambda each: size(each.labels[key]) or 0)
            charts += estimates.along(study, f"sweep-{len(charts) + 1}", key, ordered, most=2)
            others = [each for each in others if each not in own]
    return charts + estimates.each_setting(study, others)


def _unfair(study: Study, comparison: Comparison, first: str, second: str) -> str:
    ours, theirs = comparison.repeats[first], comparison.repeats[second]
    found = obstacle(study, ours, theirs) or obstacle(study, theirs, ours)
    return f"not on equal terms: {unfairness_text(found)}" if found else ""


def _differences(decision: Decision) -> list[Table]:
    rows: dict[tuple[Comparison, tuple[str, str]], Row] = {}
    for comparison, differences in decision.significance.differences.items():
        setting = setting_name(comparison.labels, comparison.trials[0])
        for each in differences:
            pair = Cell(" or ".join(each.designs), _unfair(decision.study, comparison, *each.designs))
            row = rows.setdefault((comparison, each.designs), {"Setting": setting, "Pair": pair})
            better = design_cell(each.better) if each.better else Cell("≈", tone="quiet")
            row[heading(JUDGEABLE[each.measure])] = better
    return table("differences", "Which is better", list(rows.values()), _DIFFERENCES, grouped_by="Setting")


def _ratios(study: Study) -> list[Table]:
    rows: list[Row] = []
    for ratio in study.ratios():
        comparison = next(each for each in study.comparisons if each.labels == ratio.settings)
        numbers = {"": ratio.median, "min": ratio.min, "max": ratio.max}
        spread = f"{number(ratio.min)} to {number(ratio.max)}" if ratio.repeats > 1 else ""
        rows.append(
            {
                "Setting": setting_name(comparison.labels, comparison.trials[0]),
                "Design": contender(comparison.repeats[ratio.design]),
                "Against": contender(comparison.repeats[ratio.baseline]),
                "Median": Cell(number(ratio.median), spread, numbers=numbers),
                "But": Cell(_unfair(study, comparison, ratio.design, ratio.baseline), tone="unsure"),
            }
        )
    caption = "Each repeat's goodput over its baseline's in that repeat."
    return table("ratios", "Goodput ratios", rows, caption, grouped_by="Setting")
