"""What tells designs apart when there are no objectives."""

from itertools import combinations

from harness.analysis.decide import fairness
from harness.analysis.decide.conclusion import Contrast
from harness.analysis.decide.significance import Significance
from harness.analysis.decide.unfinished import violated
from harness.analysis.figures import JUDGEABLE, Figure
from harness.analysis.repeats import Repeats
from harness.analysis.statistics.fixed import pooled, tally_p_value
from harness.analysis.study import Comparison, Study

_LEAST_OF_ONE_REPEAT = 3  # a smaller ratio is well within what one stall does
_SMALL_SHARE = 0.01  # added to shares, so that one failure against none is no great ratio
_SMALL_TIME_MS = 1.0
_SAMPLING_RISK = 0.01


def greatest_contrast(study: Study, significance: Significance) -> Contrast | None:
    """The largest ratio between two safe designs, tried on equal terms, that noise does not explain."""
    out = violated(study)
    found = [
        contrast
        for comparison in study.comparisons
        for pair in combinations([own for own in comparison.candidates if own.design not in out], 2)
        if not (fairness.obstacle(study, *pair) or fairness.obstacle(study, *reversed(pair)))
        for name in JUDGEABLE
        if (contrast := _contrast(significance, comparison, pair, name))
    ]
    return max(found, key=lambda each: (each.clear, _cost(each.worse) / _cost(each.better)), default=None)


def _contrast(
    significance: Significance, comparison: Comparison, pair: tuple[Repeats, Repeats], name: str
) -> Contrast | None:
    figures = [own.figure(name) for own in pair]
    usable = [each for each in figures if each and not (each.too_few or each.open or each.on_failure)]
    if len(usable) < 2:
        return None
    better, worse = sorted(usable, key=_cost)
    if better.repeats > 1 and worse.repeats > 1:
        designs = pair[0].design, pair[1].design
        clear = any(
            (each.measure, each.designs, each.better) == (name, designs, better.trials[0].design)
            for each in significance.differences[comparison]
            if each.across_settings
        )
        return Contrast(comparison, better, worse, clear=True) if clear else None
    flattered = better.measure.flattered_by_failing and better.failed > worse.failed + _SMALL_SHARE
    if flattered or _cost(worse) < _LEAST_OF_ONE_REPEAT * _cost(better):
        return None
    if better.measure.out_of and tally_p_value(*(pooled(own.tallies(name)) for own in pair)) > _SAMPLING_RISK:
        return None
    return Contrast(comparison, better, worse, clear=False)


def _cost(figure: Figure) -> float:
    """The figure on a scale where more is worse, and ratios mean something."""
    measure = figure.measure
    if measure.unit == "share":
        return (1 - figure.value if measure.more_is_better else figure.value) + _SMALL_SHARE
    return 1 / (figure.value + _SMALL_SHARE) if measure.more_is_better else figure.value + _SMALL_TIME_MS
