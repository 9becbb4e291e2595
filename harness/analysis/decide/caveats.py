"""Whatever weakens a run's answer. A caveat is a kind and its data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.causes import BusyCpu, LateGenerator
from harness.analysis.decide import fairness
from harness.analysis.decide.fairness import UnevenFault
from harness.analysis.decide.unfinished import StillOpen, StoppedEarly, still_open, stopped_early
from harness.analysis.limits.limit import Limit, Search
from harness.analysis.measures.figures import SATURATED
from harness.analysis.study import Comparison, Study


@dataclass(frozen=True)
class Recorded:
    """A warning in the words with which it was saved."""

    text: str
    trials: tuple[AnalysedTrial, ...]  # those that it concerns; none for a warning about the folders
    unfair: bool = False


@dataclass(frozen=True)
class Uneven:
    fault: UnevenFault
    comparisons: tuple[Comparison, ...]


@dataclass(frozen=True)
class OfLimit:
    kind: Literal["not-monotonic", "machine"]  # a machine's: the limit may be this machine's own
    search: Search
    limit: Limit
    cause: BusyCpu | LateGenerator | None = None


@dataclass(frozen=True)
class OfComparisons:
    kind: Literal[
        "watched",  # only some designs, the `names`, went through the wire's proxy
        "too-few",  # there are too few samples to judge some objectives, the `names`
        "one-repeat",
        "random-faults",  # they were drawn among each design's own processes, and so differed
    ]
    comparisons: tuple[Comparison, ...]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class OfTrials:
    kind: Literal["inconclusive", "saturated", "late-generator"]
    trials: tuple[AnalysedTrial, ...]
    among: int  # how many trials were looked at


Caveat = Recorded | Uneven | StoppedEarly | OfLimit | StillOpen | OfComparisons | OfTrials


def caveats(study: Study) -> list[Caveat]:
    """All of a study's, the gravest first."""
    ran = [trial for trial in study.trials if trial.ran]
    steady = [each for each in ran if not each.trial.search]  # a search overloads on purpose
    timed = [each for each in steady if study.runs[each.run].command != "crash"]

    def saved(unfair: bool) -> list[Recorded]:
        def texts(trial: AnalysedTrial) -> list[str]:
            return [each.text for each in fairness.saved_caveats(study, trial) if each.unfair == unfair]

        return _recorded(ran, texts, unfair=unfair)

    return [
        *(Recorded(text, ()) for text in study.left_out),
        *saved(unfair=True),
        *_uneven(study),
        *stopped_early(study),
        *_of_trials("inconclusive", ran, lambda each: each.summary.verdict == "inconclusive"),
        *_recorded(ran, lambda each: each.summary.doubts),
        *saved(unfair=False),
        *_of_limits(study),
        *still_open(study),
        *_of_comparisons(study),
        *_of_trials("saturated", timed, lambda each: (each.trial.cost.machine_busy or 0) >= SATURATED),
        *_of_trials("late-generator", timed, lambda each: not each.summary.generator.on_time),
        *_recorded(ran, lambda each: each.trial.warnings),
    ]


def _recorded(
    trials: Sequence[AnalysedTrial], texts: Callable[[AnalysedTrial], Iterable[str]], *, unfair: bool = False
) -> list[Recorded]:
    found: dict[str, list[AnalysedTrial]] = {}
    for trial in trials:
        for text in dict.fromkeys(texts(trial)):
            found.setdefault(text, []).append(trial)
    return [Recorded(text, tuple(own), unfair) for text, own in found.items()]


def _of_trials(
    kind: Literal["inconclusive", "saturated", "late-generator"],
    trials: Sequence[AnalysedTrial],
    applies: Callable[[AnalysedTrial], bool],
) -> list[OfTrials]:
    found = tuple(filter(applies, trials))
    return [OfTrials(kind, found, len(trials))] if found else []


def _uneven(study: Study) -> list[Uneven]:
    sides: dict[tuple[tuple[str, ...], tuple[str, ...]], list[tuple[str, Comparison]]] = {}
    for comparison in study.comparisons:
        ran = [own for own in comparison.repeats.values() if own.ran]
        pairs = [(f, a, b) for a in ran for b in ran if a is not b for f in fairness.struck_only(a, b)]
        for fault in dict.fromkeys(fault for fault, *_ in pairs):
            struck = tuple(dict.fromkeys(a.design for f, a, _ in pairs if f == fault))
            spared = tuple(dict.fromkeys(b.design for f, _, b in pairs if f == fault))
            sides.setdefault((struck, spared), []).append((fault, comparison))
    return [
        Uneven(
            UnevenFault(tuple(dict.fromkeys(fault for fault, _ in found)), struck, spared),
            tuple(dict.fromkeys(comparison for _, comparison in found)),
        )
        for (struck, spared), found in sides.items()
    ]


def _of_limits(study: Study) -> Iterator[OfLimit]:
    for search, limit in study.limits:
        if limit.finding == "not-monotonic":
            yield OfLimit("not-monotonic", search, limit)
        if machine := [each for each in limit.causes if isinstance(each, BusyCpu | LateGenerator)]:
            yield OfLimit("machine", search, limit, machine[0])


def _of_comparisons(study: Study) -> Iterator[OfComparisons]:
    if watched := {each: names for each in study.comparisons if (names := _watched(each))}:
        yield OfComparisons("watched", tuple(watched), tuple(dict.fromkeys(chain(*watched.values()))))
    if thin := {each: names for each in study.comparisons if (names := _too_few(each))}:
        yield OfComparisons("too-few", tuple(thin), tuple(dict.fromkeys(chain(*thin.values()))))
    if once := tuple(each for each in study.comparisons if each.provisional):
        yield OfComparisons("one-repeat", once)
    if drawn := tuple(filter(_drew_differently, study.comparisons)):
        yield OfComparisons("random-faults", drawn)


def _watched(comparison: Comparison) -> list[str]:
    ran = [own for own in comparison.repeats.values() if own.ran]
    wired = [own.design for own in ran if own.ran[0].trial.wired]
    return wired if len(wired) < len(ran) else []


def _too_few(comparison: Comparison) -> list[str]:
    judgements = (each for own in comparison.candidates for each in own.judgements)
    return [each.objective for each in judgements if each.status == "unclear" and each.samples_needed]


def _drew_differently(comparison: Comparison) -> bool:
    drawn = {
        frozenset(fault.name for each in own.ran for fault in each.trial.faults if fault.fired)
        for own in comparison.candidates
        if own.trials[0].trial.scenario.get("chaos.every")
    }
    return len(drawn) > 1
