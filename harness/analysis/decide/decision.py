"""All that is decided about a study, once: its conclusion, what weakens that, and the exit status."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide import regions
from harness.analysis.decide.caveats import Caveat, caveats
from harness.analysis.decide.conclusion import Conclusion, Doubt
from harness.analysis.decide.contrast import greatest_contrast
from harness.analysis.decide.regions import Case
from harness.analysis.decide.rule import Rule
from harness.analysis.decide.safety import Safety, safety
from harness.analysis.decide.significance import Significance
from harness.analysis.decide.unfinished import StoppedEarly, stopped_early, violated
from harness.analysis.decide.untested import Untested, untested
from harness.analysis.limits.limit import Search
from harness.analysis.study import Comparison, Study


@dataclass(frozen=True)
class ExitReason:
    status: Literal[1, 3]
    kind: Literal[
        "surprise",  # `trial` has a verdict that was not expected
        "all-miss",
        "stopped",
        "uncaught",  # a crash matrix did not catch the control `design`
        "no-limit",  # neither side of `design`'s limit is known in `search`
        "none-meets",
    ]
    trial: AnalysedTrial | None = None
    design: str | None = None
    search: Search | None = None
    stopped: StoppedEarly | None = None


class Decision:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.significance = Significance(study.comparisons)
        self.cases: list[Case] = regions.cases(study)

    @cached_property
    def safety(self) -> dict[str, Safety]:
        """By design, with controls last."""
        return {design: safety(self.study, design) for design in self.study.designs}

    @cached_property
    def options(self) -> list[Safety]:
        """The designs that it is about. Controls are among them only if nothing else ran."""
        every = list(self.safety.values())
        return [each for each in every if not each.control] or every

    @cached_property
    def untested(self) -> list[Untested]:
        return list(untested(self.study, self.options))

    @cached_property
    def conclusion(self) -> Conclusion:
        if self.cases:
            return Rule(self.study, self.significance, self.cases).conclude()
        if not self.study.trials:
            return Conclusion("unclear", doubt=Doubt("stopped"))
        ran = dict.fromkeys(each.design for each in self.study.trials if each.ran and not each.trial.control)
        out = violated(self.study)
        if ran and out.issuperset(ran):
            return Conclusion("unsafe", tuple(ran))
        safe = tuple(design for design in ran if design not in out)
        return Conclusion("facts", safe, contrast=greatest_contrast(self.study, self.significance))

    def at(self, comparison: Comparison) -> Conclusion | None:
        """The conclusion of the same rule at one setting, if that has objectives and a candidate."""
        if not any(own.limits for own in comparison.candidates):
            return None
        return Rule(self.study, self.significance, [regions.sweep([comparison])]).conclude()

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats(self.study)

    @cached_property
    def uncaught(self) -> list[str]:
        """The controls that a crash matrix failed to catch."""
        controls = [each for each in self.study.crashes if each.trial.control and each.ran]
        caught = {each.design for each in controls if each.summary.verdict == "violated"}
        return list(dict.fromkeys(each.design for each in controls if each.design not in caught))

    def expected(self, trial: AnalysedTrial) -> bool:
        """Whether a trial's verdict is no surprise, in the light of the other trials."""
        in_matrix = self.study.runs[trial.run].command == "crash"
        return trial.summary.expected and not (in_matrix and trial.design in self.uncaught)

    @property
    def exit_status(self) -> int:
        if any(run.bad_input for run in self.study.runs) or any(t.trial.bad_input for t in self.study.trials):
            return 2
        return min((reason.status for reason in self.exit_reasons), default=0)

    @cached_property
    def exit_reasons(self) -> list[ExitReason]:
        """Those that fail the run first."""
        found = [ExitReason(3, "stopped", stopped=each) for each in stopped_early(self.study)]
        for trial in self.study.trials:
            if not trial.summary.expected:
                found.append(ExitReason(1 if trial.summary.verdict == "violated" else 3, "surprise", trial))
        found += [ExitReason(3, "uncaught", design=design) for design in self.uncaught]
        for search in self.study.searches:
            unknown = (each for each in search.candidates if each.meets is None and each.misses is None)
            found += [ExitReason(3, "no-limit", design=each.design, search=search) for each in unknown]
        places = [
            (name, each.status) for c in self.cases for r in c.regions for name, each in r.standings.items()
        ]
        out = violated(self.study)
        if places and not any(status in ("meets", "unclear") for _, status in places):
            found.append(ExitReason(1, "all-miss"))
        elif places and not any(status == "meets" and name not in out for name, status in places):
            found.append(ExitReason(3, "none-meets"))
        return sorted(found, key=lambda reason: reason.status)
