"""How a design stands in a case, and why it misses."""

from collections.abc import Collection, Sequence
from typing import Any

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.causes import BusyCpu, Cause, GrowingQueue, HotLock, LateGenerator
from harness.analysis.decide.regions import Case, Region, Standing
from harness.analysis.decide.untested import distances
from harness.analysis.limits.limit import Limit, Search
from harness.analysis.wording import listed
from harness.report.document import Cell, Tone
from harness.report.words.figures import TONES, basis_text, judgement_text
from harness.report.words.keys import case_name, key_name, key_value, setting_name
from harness.report.words.numbers import duration, number, percent

_VERBS = {
    "meets": "meets",
    "misses": "misses",
    "unclear": "unclear",
    "violated": "violated",
    "not-run": "not run",
}


def region_trials(region: Region) -> list[AnalysedTrial]:
    if region.search:
        return search_trials(region.search)
    return [trial for comparison in region.comparisons for trial in comparison.trials]


def search_trials(search: Search) -> list[AnalysedTrial]:
    return [trial for limit in search.limits.values() for trial in limit.trials]


def region_name(region: Region) -> str:
    """Returns "far: round trip 10 ms to 40 ms", or nothing for a run's only setting."""
    trial = region_trials(region)[0]
    name = setting_name(region.labels, trial)
    if not region.key:
        return name
    values = [key_value(region.key, value, trial) for value in region.values]
    span = " to ".join(dict.fromkeys([values[0], values[-1]])) if region.search else " or ".join(values)
    comma = ": " if name == case_name(region.labels) else ", "
    return comma.join(filter(None, (name, f"{key_name(region.key, trial)} {span}")))


def search_name(search: Search) -> str:
    """Returns "the load in “capacity”"."""
    trial = search_trials(search)[0]
    name = setting_name(search.labels, trial)
    return f"the {key_name(search.range.key, trial)}" + (f" in “{name}”" if name else "")


def searched_value(limit: Limit, value: float) -> str:
    return key_value(limit.range.key, value, limit.trials[0])


def limit_text(limit: Limit) -> str:
    """Returns what a search found of one design: "meets at 16 ms, misses at 22 ms"."""
    ends = {"meets": limit.meets, "misses": limit.misses}
    known = ", ".join(f"{verb} at {searched_value(limit, at)}" for verb, at in ends.items() if at is not None)
    match limit.finding:
        case "not-applicable":
            return "cannot run"
        case "violated":
            values = (value for value, tried in limit.tried.items() if tried.repeats.verdict == "violated")
            places = listed(searched_value(limit, value) for value in values)
            return f"violated at {places}" if places else "violated"
        case "beyond-hard":
            return f"{known}, the hardest tried"
        case "before-easy":
            return f"{known}, the easiest tried"
        case "not-monotonic":
            return f"{known}, which is easier"
        case _ if not known:
            return "no clear result"
        case _ if limit.misses is None:
            return f"{known}, and has no clear miss"
        case _ if limit.meets is None:
            return f"{known}, and clearly meets nowhere"
    return known


def standing_cell(case: Case, design: str) -> Cell:
    """Returns a design's result in one row of the table of objectives."""
    regions = [region for region in case.regions if design in region.standings]
    if not regions:
        return Cell("not run", tone="quiet")
    if all(region.standings[design].obstacle for region in regions):
        return Cell("cannot run", tone="quiet")
    firsts = {region.status(design): region for region in reversed(regions)}
    notes = [line for status in _VERBS if status in firsts for line in _grounds(case, firsts[status], design)]
    if not case.search:
        return Cell(_along(case, design), "\n".join(notes), _tone(case, design))
    limit = case.search.limits[design]
    if limit.likely_miss is not None:
        notes.append(
            f"seemed to miss at {searched_value(limit, limit.likely_miss)}, in too few trials to tell"
        )
    return Cell(limit_text(limit), "\n".join(notes), _tone(case, design))


def _along(case: Case, design: str) -> str:
    if not case.key:
        return _VERBS[case.regions[0].status(design)]
    values: dict[str, list[Any]] = {}
    for region in case.regions:
        values.setdefault(_VERBS[region.status(design)], []).extend(region.values)
    if len(values) == 1:
        return f"{next(iter(values))} at each"
    trial = region_trials(case.regions[0])[0]
    return "; ".join(
        f"{verb} at {listed((key_value(case.key, value, trial) for value in own), len(own))}"
        for verb, own in values.items()
    )


def _grounds(case: Case, region: Region, design: str) -> list[str]:
    """Returns the figures behind a standing, and for a `meets` how much they rest on."""
    standing = region.standings[design]
    if standing.status == "meets":
        least = min(standing.repeats, key=lambda repeats: repeats.seconds)
        basis = basis_text(len(least.ran), least.seconds)
        if case.key:
            return [f"met over {'at least ' if len(standing.repeats) > 1 else ''}{basis}"]
        return [*map(judgement_text, least.judgements), basis]
    if standing.status not in ("misses", "unclear") or (case.search and standing.status == "unclear"):
        return []
    found = shortfalls_text(standing)
    if not case.key:
        return [found]
    value = case.search.limits[design].misses if case.search else region.values[0]
    return [f"at {key_value(case.key, value, region_trials(region)[0])}: {found}"]


def shortfalls_text(standing: Standing) -> str:
    found = [judgement_text(judgement) for judgement in standing.shortfalls]
    if any(repeats.verdict == "inconclusive" for repeats in standing.repeats[:1]):
        found.append("a trial was inconclusive")
    if not found and standing.status == "misses":
        found.append("its queue kept growing")
    return "; ".join(found)


def _tone(case: Case, design: str) -> Tone:
    """Returns the tone of the worst standing. A search is meant to miss, so only a rival's lead is bad."""
    statuses = {
        region.status(design)
        for region in case.regions
        if not case.search or region.status(design) == "violated" or region.with_status("meets")
    }
    if case.search:
        return "bad" if statuses & {"violated", "misses"} else ""
    return TONES[next(s for s in ("violated", "misses", "unclear", "meets", "not-run") if s in statuses)]


def reasons(case: Case, designs: Collection[str]) -> list[str]:
    """Returns why each of these designs misses in a case, or cannot run there."""
    found: dict[str, str] = {}
    for region in case.regions:
        for design, standing in region.standings.items():
            if design in designs and (why := standing.obstacle or _why_it_misses(standing)):
                found.setdefault(design, f"{design}: {why}")
    return list(found.values())


def _why_it_misses(standing: Standing) -> str:
    text = causes_text(standing.causes)
    is_busy = any(isinstance(cause, BusyCpu) for cause in standing.causes)
    if is_busy and distances(standing.repeats[0].trials[0]):
        return f"{text}, but no faster machine shortens the round trips"
    return text


def causes_text(causes: Sequence[Cause]) -> str:
    return "; ".join(map(cause_text, causes))


def cause_text(cause: Cause) -> str:
    match cause:
        case GrowingQueue(share):
            return f"its queue grew by {percent(round(share, 2))} of the arrivals"
        case HotLock(key):
            needing, ceiling = percent(round(key.share, 2)), number(key.ceiling_per_s)
            return (
                f"{needing} of operations needed {key.key} and locked it for {duration(key.locked_ms)} each;"
                f" by the mix served, it is never free at {ceiling} operations/s,"
                " in the trial that allows most"
            )
        case BusyCpu(busy, None):
            return f"this machine's CPU was {busy:.0%} busy"
        case BusyCpu(busy, process):
            return f"the process {process} used {busy:.0%} of a core"
        case LateGenerator():
            return "the load generator ran late"


def because(limit: Limit) -> str:
    """Returns in a sentence or two what stopped a design in a search."""
    if limit.finding in ("violated", "inconclusive", "not-applicable"):
        whys = (trial.summary.why for trial in limit.trials if trial.summary.verdict == limit.finding)
        return f"A trial was {limit.finding}: {next(whys, 'an objective could not be measured').rstrip('.')}."
    if limit.misses is None:
        return f"The search found this: {limit_text(limit)}."
    judgements = limit.tried[limit.misses].repeats.judgements
    found = [judgement_text(each) for each in judgements if each.status == "missed"]
    found += map(cause_text, limit.causes)
    return f"It misses at {searched_value(limit, limit.misses)}: {'; '.join(found)}."
