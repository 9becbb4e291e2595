"""The rule that turns standings into a conclusion.

A design that was violated anywhere is out. Of the rest, one *covers* the study if it meets the objectives
wherever any does. One that covers is chosen if it wins over every rival. A stretch of a search in which a
design is unclear counts against nobody.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

from harness.analysis.decide import fairness
from harness.analysis.decide.conclusion import Conclusion, Doubt, Nearest, Win
from harness.analysis.decide.fairness import Unfairness
from harness.analysis.decide.regions import Case, Region
from harness.analysis.decide.significance import Lead, Significance
from harness.analysis.decide.unfinished import still_open, stopped_early, violated
from harness.analysis.study import Study


class Rule:
    def __init__(self, study: Study, significance: Significance, cases: Sequence[Case]) -> None:
        self._study, self._significance = study, significance
        self._regions = [region for case in cases for region in case.regions]
        ran = (name for r in self._regions for name in r.standings if r.status(name) != "not-run")
        self._designs = list(dict.fromkeys(ran))
        self._violated = violated(study)
        self._safe = [name for name in self._designs if name not in self._violated]
        self._feasible = [r for r in self._regions if any(r.status(name) == "meets" for name in self._safe)]

    def conclude(self) -> Conclusion:
        if not self._safe:
            return Conclusion("unsafe", tuple(self._designs))
        if self._cut_short():
            return Conclusion("unclear", tuple(self._safe), doubt=Doubt("stopped"))
        if not self._feasible:
            return self._none_meets()
        covering = [name for name in self._safe if self._covers(name)]
        wins = {
            name: {rival: win for rival in self._designs if rival != name and (win := self._win(name, rival))}
            for name in self._safe
        }
        for name in covering:
            if len(wins[name]) == len(self._designs) - 1:
                return Conclusion("choose", (name,), wins=tuple(wins[name].values()))
        beaten = {rival for name in covering for rival in wins[name]}
        best = [name for name in covering if name not in beaten]
        if len(best) > 1 and not self._unfairness(best):
            return Conclusion("either", tuple(best))
        places = {name: self._won_by_a_miss(list(wins[name].values())) for name in self._safe}
        missed = {
            win.rival for own in wins.values() for win in own.values() if win.by in ("miss", "obstacle")
        }
        if missed.issuperset(self._safe):
            places = {name: regions for name, regions in places.items() if regions}
            return Conclusion("depends", tuple(places), places=places)
        return self._unclear([name for name in self._designs if name not in beaten], self._feasible)

    def _cut_short(self) -> bool:
        """Whether planned trials are missing. A budget plans none, but may stop before a rival's turn."""
        return any(not each.run.budget_s or len(self._designs) == 1 for each in stopped_early(self._study))

    def _covers(self, design: str) -> bool:
        def keeps_up(region: Region) -> bool:
            if region.search and region.status(design) == "unclear":
                return any(r.search is region.search and r.status(design) == "meets" for r in self._regions)
            return region.status(design) == "meets"

        return all(map(keeps_up, self._feasible))

    def _win(self, design: str, rival: str) -> Win | None:
        if rival in self._violated and not fairness.excuse(self._study, design, rival):
            return Win(rival, "violation")
        met = [region for region in self._feasible if region.status(design) == "meets"]
        missed = [region for region in met if region.status(rival) == "misses"]
        if any(self._gap_is_clear(region, design, rival) for region in missed):
            return Win(rival, "miss", tuple(missed))
        if barred := [r for r in met if rival in r.standings and r.standings[rival].obstacle]:
            return Win(rival, "obstacle", tuple(barred))
        leads = [lead.measure for region in met for lead in self._leads(region, design, rival)]
        if leads and not self._behind(design, rival):
            return Win(rival, "lead", measures=tuple(dict.fromkeys(leads)))
        return None

    def _gap_is_clear(self, region: Region, design: str, rival: str) -> bool:
        if search := region.search:  # each end of a bracket is already clear
            return not fairness.obstacle(self._study, search.limits[design].every, search.limits[rival].every)
        return any(lead.rival_missed for lead in self._leads(region, design, rival))

    def _leads(self, region: Region, design: str, rival: str) -> list[Lead]:
        return [
            lead
            for each in region.comparisons
            for lead in self._significance.leads[each]
            if (lead.design, lead.rival) == (design, rival)
            if not fairness.obstacle(self._study, each.repeats[design], each.repeats[rival])
        ]

    def _behind(self, design: str, rival: str) -> bool:
        """Whether the rival is clearly better on some objective."""
        comparisons = [each for region in self._feasible for each in region.comparisons]
        return any(
            difference.better == rival and design in difference.designs
            for each in comparisons
            for difference in self._significance.differences[each]
            if rival in each.repeats and difference.measure in each.repeats[rival].limits
            if len(comparisons) == 1 or difference.across_settings
        )

    def _won_by_a_miss(self, wins: Sequence[Win]) -> tuple[Region, ...]:
        won = {region for win in wins if win.rival in self._safe for region in win.regions}
        return tuple(region for region in self._feasible if region in won)

    def _unfairness(self, designs: Sequence[str]) -> Unfairness | None:
        """The first thing that was not equal between any two of these."""
        for design, rival in permutations(designs, 2):
            if rival in self._violated and (excuse := fairness.excuse(self._study, design, rival)):
                return excuse
        for region in self._regions:
            places = [each.repeats for each in region.comparisons]
            if region.search:
                places = [{name: limit.every for name, limit in region.search.limits.items()}]
            for place in places:
                ran = [place[name] for name in designs if name in place and place[name].candidate]
                for ours, theirs in permutations(ran, 2):
                    if obstacle := fairness.obstacle(self._study, ours, theirs):
                        return obstacle
        return None

    def _none_meets(self) -> Conclusion:
        still = [name for name in self._safe if any(r.status(name) == "unclear" for r in self._regions)]
        if still or self._unfairness(self._safe):
            return self._unclear(still or self._safe, self._regions)
        misses = [
            Nearest(name, region, max(region.standings[name].shortfalls, key=lambda j: j.used, default=None))
            for region in self._regions
            for name in region.with_status("misses")
            if name in self._safe
        ]
        nearest = min(misses, key=lambda m: (m.judgement.used, m.judgement.failed) if m.judgement else (1, 0))
        return Conclusion("none", tuple(self._safe), nearest=nearest)

    def _unclear(self, designs: Sequence[str], regions: Sequence[Region]) -> Conclusion:
        if unfairness := self._unfairness(designs):
            return Conclusion("unclear", tuple(designs), doubt=Doubt("unfair", unfairness=unfairness))
        safe = [name for name in designs if name in self._safe]
        return Conclusion("unclear", tuple(safe), doubt=next(self._doubts(safe, regions), Doubt("noise")))

    def _doubts(self, designs: Sequence[str], regions: Sequence[Region]) -> Iterator[Doubt]:
        """The reasons why these are still in question, the likeliest to matter first."""
        more_s = {(each.design, str(each.labels)): each.more_s for each in still_open(self._study)}
        places = [(region, name) for region in regions for name in designs]
        for region, name in sorted(places, key=lambda place: place[0].search is not None):
            if region.status(name) == "unclear":
                labels = region.comparisons[0].labels if region.comparisons else region.labels
                yield Doubt("objective", name, region, more_s=more_s.get((name, str(labels))))
        yield from (Doubt("not-run", name, r) for r, name in places if name not in r.standings)
        yield from (Doubt("noise", name, r) for r, name in places if r.status(name) == "misses")
