"""The sentences of each conclusion. The page, the record, the terminal and summary.json all give these."""

from collections.abc import Iterable, Iterator, Sequence

from harness.analysis.decide.conclusion import Conclusion, Contrast, Doubt, Nearest, Win
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.regions import Case, Region
from harness.analysis.decide.safety import Safety
from harness.analysis.decide.unfinished import stopped_early
from harness.analysis.study import Study
from harness.analysis.wording import counted, listed, roughly
from harness.report.document import Tone
from harness.report.words.caveats import measures_text, unfairness_text
from harness.report.words.conditions import places_text, share_of_trials, trial_setting, variants_text
from harness.report.words.figures import amount, judgement_text
from harness.report.words.keys import design_names
from harness.report.words.standings import region_name, shortfalls_text


def conclusion_sentences(decision: Decision, conclusion: Conclusion, cases: Sequence[Case]) -> list[str]:
    """Returns the headline of a conclusion that was drawn from `cases`, and then its grounds."""
    out = _with_verdict(decision, "violated")
    match conclusion.kind:
        case "choose":
            found = [f"Choose {conclusion.chosen}.", *_wins(conclusion, cases, bool(out)), _unmet(cases)]
        case "either":
            found = [
                f"Either {design_names(conclusion.designs, 'or')} will do.",
                "Each met the objectives wherever a safe design did, and none is clearly better.",
                _behind(decision, conclusion, cases),
                _unmet(cases),
            ]
        case "depends":
            places = (f"{design} for {_places(regions)}" for design, regions in conclusion.places.items())
            found = [f"It depends: {'; '.join(places)}."]
        case "none":
            found = [f"No {'safe ' if out else ''}design met the objectives.", _nearest(conclusion.nearest)]
        case "unclear":
            found = _doubt(decision, conclusion.doubt or Doubt("noise"), conclusion.designs)
        case "unsafe":
            return ["No design was safe.", *(_violated(decision, each) for each in out)]
        case "facts":
            return [sentence for sentence in _facts(decision, conclusion) if sentence]
    found += [_violated(decision, each, "is ruled out: it was") for each in out]
    return [sentence for sentence in found if sentence]


def overall_sentences(decision: Decision) -> list[str]:
    """Returns the run's headline, its grounds, and how far they reach."""
    conclusion = decision.conclusion
    unsure = _names(_with_verdict(decision, "inconclusive"))
    ran = any(each.trials for each in decision.options)
    unable = _names(each for each in decision.options if each.obstacles and not each.trials)
    stopped = decision.study.trials and stopped_early(decision.study)
    reach = [
        f"Not every trial of {unsure} could be audited." if unsure and conclusion.kind != "facts" else "",
        f"{unable} could not run this workload." if ran and unable else "",
        *_absent(decision),
        *(_unprotected(decision, decision.safety[design]) for design in conclusion.designs),
        _coverage(decision),
        "The run stopped early." if stopped and conclusion.doubt != Doubt("stopped") else "",
        _basis(decision.cases),
    ]
    return [*conclusion_sentences(decision, conclusion, decision.cases), *filter(None, reach)]


def conclusion_tone(decision: Decision) -> Tone:
    kind = decision.conclusion.kind
    if kind in ("none", "unsafe") or (kind == "facts" and _with_verdict(decision, "violated")):
        return "bad"
    if kind == "unclear" or decision.exit_status:
        return "unsure"
    return "good" if kind in ("choose", "either") else ""


def flips(decision: Decision) -> list[str]:
    """Returns a sentence for each region where other designs than those named meet the objectives."""
    found = []
    named = set(decision.conclusion.designs)
    for region in (region for case in decision.cases for region in case.regions):
        meeting = [
            name for name in region.with_status("meets") if decision.safety[name].verdict != "violated"
        ]
        if set(meeting) != named and region_name(region):
            who = design_names(meeting) or "no safe design"
            found.append(f"At {_places([region])}, the objectives are clearly met by {who}.")
    return found


def _with_verdict(decision: Decision, verdict: str) -> list[Safety]:
    return [each for each in decision.safety.values() if each.verdict == verdict and not each.control]


def _names(designs: Iterable[Safety]) -> str:
    return design_names(each.design for each in designs)


def _places(regions: Sequence[Region]) -> str:
    return listed((f"“{region_name(region)}”" for region in regions), 3)


def _in(region: Region) -> str:
    return f" at {_places([region])}" if region_name(region) else ""


def _violated(decision: Decision, safety: Safety, verb: str = "was") -> str:
    broken = safety.with_verdict("violated")
    places = places_text(decision.study, broken)
    where = f", at {places}" if places else ""
    text = f"{safety.design} {verb} violated in {share_of_trials(len(broken), len(safety.trials))}{where}"
    held = _held_at(decision.study, safety)
    return f"{text}, and held at {held}." if held else f"{text}."


def _held_at(study: Study, safety: Safety) -> str:
    """Returns the settings at which all of a design's trials were consistent. A crash point is none."""
    others = {trial_setting(study, each) for each in safety.trials if each.summary.verdict != "consistent"}
    timed = (each for each in safety.trials if each not in study.crashes)
    return places_text(study, [each for each in timed if trial_setting(study, each) not in others])


def _wins(conclusion: Conclusion, cases: Sequence[Case], any_violated: bool) -> list[str]:
    def where(win: Win) -> str:
        if len(cases) == 1:
            return f"at {_places(win.regions)}"
        count = sum(any(region in win.regions for region in case.regions) for case in cases)
        return f"in {count} of {len(cases)} cases"

    missed = [win for win in conclusion.wins if win.by == "miss"]
    if sum(len(case.regions) for case in cases) == 1:
        found = ["It met the objectives."]
        found += [
            f"{w.rival} missed them: {shortfalls_text(w.regions[0].standings[w.rival])}." for w in missed
        ]
    elif missed:
        rivals = (f"{design_names([win.rival])} did {where(win)}" for win in missed)
        other = "another safe design" if any_violated else "another design"
        found = [f"It never missed the objectives where {other} met them; {listed(rivals, len(missed))}."]
    else:
        found = ["It met the objectives wherever a safe design did." if conclusion.wins else ""]
    for win in conclusion.wins:
        if win.by == "lead":
            found.append(f"It is clearly better than {win.rival} on {measures_text(win.measures)}.")
        elif win.by == "obstacle":
            found.append(f"{win.rival} cannot run at {_places(win.regions)}.")
    return found if conclusion.wins else [*found, "No rival ran against the objectives."]


def _behind(decision: Decision, conclusion: Conclusion, cases: Sequence[Case]) -> str:
    """Returns which safe designs missed the objectives where one that will do met them."""
    names = design_names(
        name
        for case in cases
        for region in case.regions
        if set(region.with_status("meets")).intersection(conclusion.designs)
        for name in region.with_status("misses")
        if decision.safety[name].verdict != "violated"
    )
    return f"{names} missed them where another design met them." if names else ""


def _unmet(cases: Sequence[Case]) -> str:
    """Returns where no design met the objectives. A search that finds such a value has only done its job."""
    regions = [
        region
        for case in cases
        for region in (case.regions[:1] if case.search else case.regions)
        if not region.with_status("meets")
    ]
    if not regions:
        return ""
    if all(len(region.with_status("misses")) == len(region.standings) for region in regions):
        return f"But every design missed them at {_places(regions)}."
    return f"No design clearly met them at {_places(regions)}."


def _nearest(nearest: Nearest | None) -> str:
    if nearest is None:
        return ""
    miss = judgement_text(nearest.judgement) if nearest.judgement else "its queue kept growing"
    return f"The nearest was {nearest.design}{_in(nearest.region)}: {miss}."


def _doubt(decision: Decision, doubt: Doubt, designs: Sequence[str]) -> list[str]:
    design, region = doubt.design, doubt.region
    if doubt.kind == "stopped":
        return ["Cannot tell: the run stopped early." if decision.study.trials else "No trial finished."]
    if doubt.unfairness:
        return ["Cannot tell: the comparison was not fair.", f"Here {unfairness_text(doubt.unfairness)}."]
    if design is None or region is None:
        return [f"Cannot tell yet: what parts {design_names(designs)} may be chance."]
    if doubt.kind == "not-run":
        return [f"Cannot tell yet: {design} was not tried{_in(region)}."]
    standing = region.standings[design]
    if doubt.kind == "noise":
        return [
            f"Cannot tell yet: the gap between {design} and its rival may be chance.",
            f"It missed the objectives{_in(region)}: {shortfalls_text(standing)}.",
            "More repeats would settle that.",
        ]
    objectives = measures_text([judgement.objective for judgement in standing.shortfalls])
    return [
        f"Cannot tell yet: {design} is unclear{' on ' if objectives else ''}{objectives}{_in(region)}.",
        f"That needs about {roughly(doubt.more_s)} more." if doubt.more_s else "",
    ]


def _facts(decision: Decision, conclusion: Conclusion) -> list[str]:
    study = decision.study
    out, unsure, safe = (_with_verdict(decision, word) for word in ("violated", "inconclusive", "consistent"))
    if not any(trial.ran for trial in study.trials):
        return [f"{design_names(study.designs)} could not be tried.", *_obstacles(decision)]
    if not (out or unsure or safe):
        caught = [each for each in decision.safety.values() if each.verdict == "violated"]
        found = f"The audit caught {_names(caught)}." if caught else "The audit found no violation."
        return [found, "All that ran was unsafe on purpose, so nothing is recommended."]
    everyone = _names(safe)
    if len(safe) > 1 and len(safe) == len(study.designs):
        everyone = "Both" if len(safe) == 2 else f"All {len(safe)} designs"
    if study.comparisons:
        unjudged = "They ran against no objectives, so none is recommended."
    else:
        unjudged = "A crash matrix tests safety alone, so it recommends no design."
    return [
        *(_violated(decision, each) for each in out),
        f"It is not known whether {_names(unsure)} stayed consistent." if unsure else "",
        f"{everyone} stayed consistent." if safe else "",
        _contrast(decision, conclusion.contrast),
        unjudged if len(conclusion.designs) > 1 else "",
    ]


def _obstacles(decision: Decision) -> list[str]:
    return [
        f"{each.design}: {why.rstrip('.')}." for each in decision.safety.values() for why in each.obstacles
    ]


def _contrast(decision: Decision, contrast: Contrast | None) -> str:
    if contrast is None:
        return ""
    figures = contrast.better, contrast.worse
    sides = ", and ".join(
        f"{amount(each.measure, each.value)} under {each.trials[0].design}" for each in figures
    )
    place = places_text(decision.study, contrast.comparison.trials)
    once = "" if contrast.clear else ", in one repeat"
    where = f" at {place}" if place else ""
    return f"They differ most in {contrast.better.measure.label}{where}{once}: {sides}."


def _unprotected(decision: Decision, safety: Safety) -> str:
    if not safety.unprotected or safety.verdict == "violated":
        return ""
    variants = variants_text(safety.unprotected.with_verdict("violated"))
    if not variants:
        return ""
    if not safety.protected:
        return f"{safety.design} broke with the variant {variants}, which is unsafe on purpose."
    return (
        f"{safety.design} needs a countermeasure: it broke with the variant {variants},"
        f" and held with {variants_text(safety.protected)}."
    )


def _absent(decision: Decision) -> Iterator[str]:
    """Yields the designs that did not run where a rival was violated."""
    for each in decision.untested:
        if each.kind == "where-broken":
            places = places_text(decision.study, each.trials) or "the same setting"
            yield f"{design_names(each.names)} did not run at {places}."


def _coverage(decision: Decision) -> str:
    """Returns how much of the crash matrix ran, if any did."""
    designs = [
        each for each in decision.safety.values() if not each.control and (each.points or each.crashed)
    ]
    if not designs:
        return ""
    crashed, points = sum(each.crashed for each in designs), [each.points for each in designs]
    if None in points:
        return f"Crashes were tried at {counted(crashed, 'point')} of {_names(designs)}."
    total = sum(filter(None, points))
    how_many = f"all {total:,}" if crashed >= total else f"only {crashed:,} of the {total:,}"
    return f"Crashes were tried at {how_many} points of {_names(designs)}."


def _basis(cases: Sequence[Case]) -> str:
    standings = [each for case in cases for region in case.regions for each in region.standings.values()]
    counts = {
        len(own.ran) for each in standings if each.status in ("meets", "misses") for own in each.repeats
    }
    if not counts:
        return ""
    if counts == {1}:
        return "Each judgement rests on one repeat."
    span = f"{min(counts)} to {max(counts)}" if len(counts) > 1 else max(counts)
    return f"Each judgement rests on {span} repeats."
