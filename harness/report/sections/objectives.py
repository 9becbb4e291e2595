"""How does each design stand against the objectives?"""

from collections import Counter

from harness.analysis.decide.caveats import Uneven
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.regions import Case
from harness.analysis.wording import counted
from harness.report.document import BLANK, Cell, Table, design_cell
from harness.report.words.caveats import unfairness_text
from harness.report.words.conditions import held_fixed
from harness.report.words.figures import objectives_text
from harness.report.words.keys import key_name, setting_name
from harness.report.words.standings import reasons, region_trials, standing_cell


def objectives_table(decision: Decision) -> list[Table]:
    """Returns a row for each case, and a column for each design."""
    cases = decision.cases
    if not cases:
        return []
    usual = Counter(objectives_text(case.objectives) for case in cases).most_common(1)[0][0]
    designs = dict.fromkeys(name for case in cases for region in case.regions for name in region.standings)
    columns = [
        (Cell("Case"), [_name(case, usual) for case in cases]),
        (Cell("Held fixed"), [_held_fixed(decision, case) for case in cases]),
        (Cell("Varied"), [_varied(case) for case in cases]),
        *((_head(decision, name), [standing_cell(case, name) for case in cases]) for name in designs),
        (Cell("Why"), [_why(decision, case) for case in cases]),
    ]
    head, body = zip(*(column for column in columns if any(cell.text for cell in column[1])), strict=True)
    rows = [[cell if cell.text else BLANK for cell in row] for row in zip(*body, strict=True)]
    return [Table("objectives", "Against the objectives", head, rows, lead=f"What was asked: {usual}.")]


def _name(case: Case, usual: str) -> Cell:
    own = objectives_text(case.objectives)
    name = setting_name(case.labels, region_trials(case.regions[0])[0])
    return Cell(name, "" if own == usual else f"its own objectives: {own}")


def _held_fixed(decision: Decision, case: Case) -> Cell:
    trials = [trial for region in case.regions for trial in region_trials(region) if not trial.trial.control]
    apart = [*case.labels, case.key] if case.key else list(case.labels)
    return Cell("\n".join(held_fixed(decision.study, trials, apart)))


def _varied(case: Case) -> Cell:
    if not case.key:
        return Cell("")
    name = key_name(case.key, region_trials(case.regions[0])[0])
    if case.search:
        return Cell(name, "by a search")
    return Cell(name, counted(sum(len(region.values) for region in case.regions), "value"))


def _why(decision: Decision, case: Case) -> Cell:
    comparisons = {comparison for region in case.regions for comparison in region.comparisons}
    uneven = [
        f"not on equal terms: {unfairness_text(caveat.fault)}"
        for caveat in decision.caveats
        if isinstance(caveat, Uneven) and comparisons.intersection(caveat.comparisons)
    ]
    ran = [each.design for each in decision.options if each.trials]  # the table of options has the others
    tie = ["too close to rank"] if case.too_close else []
    return Cell("\n".join([*uneven, *tie, *reasons(case, ran)]))


def _head(decision: Decision, design: str) -> Cell:
    return design_cell(design, "ruled out" if decision.safety[design].verdict == "violated" else "")
