"""The chart that shows a run's answer, and the next most telling one for the decision record."""

from collections.abc import Iterator, Sequence
from itertools import islice

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Setting, Study
from harness.report.answer import Answer
from harness.report.charts import estimates, locks, ranges, tiles, timelines
from harness.report.charts.palette import Palette
from harness.report.document import Chart
from harness.report.labels import Labels

_MOST_SETTINGS = 8


def charts(study: Study, decision: Decision, answer: Answer) -> list[Chart]:
    found: dict[str, Chart] = {}
    for chart in _candidates(study, decision, answer):
        found.setdefault(chart.name, chart)
        if len(found) == 2:
            break
    return list(found.values())


def _candidates(study: Study, decision: Decision, answer: Answer) -> Iterator[Chart]:
    """The answer's own, then whatever else the run can show. Each is drawn only if it is needed."""
    settings = answer.settings or study.settings
    match answer.chart:
        case "fault":
            yield from timelines.held_up(study, settings[0])
        case "crashes":
            yield from tiles.crashes(study)
        case "limits":
            yield from ranges.limits(study)
        case "lock":
            yield from locks.costs(study)
        case "sweep" if answer.key:
            yield from _sweep(study, settings, answer.key, answer.metric)
        case "objectives" if len(settings) > 1:
            yield from tiles.objectives(study, settings)
        case _:
            yield from _figures(study, settings, answer.metric)
    yield from ranges.limits(study)
    for setting in islice((setting for setting in study.settings if timelines.struck(setting)), 1):
        yield from timelines.held_up(study, setting)
    yield from tiles.crashes(study)
    if len(decision.by_setting) > 1:
        yield from tiles.objectives(study, list(decision.by_setting))
    yield from _figures(study, study.settings, answer.metric)


def _sweep(study: Study, settings: Sequence[Setting], key: str, metric: str | None) -> list[Chart]:
    metrics = estimates.telling(settings, metric)[:2]
    return estimates.along(study, "deciding-sweep", key, settings, metrics)


def _figures(study: Study, settings: Sequence[Setting], metric: str | None) -> list[Chart]:
    palette, labels, metrics = Palette(study.protocols), Labels(study), estimates.telling(settings, metric)
    if len(settings) == 1:
        where = f" ({labels.setting(settings[0].labels)})" * (len(study.settings) > 1)
        return estimates.at_one_setting(palette, "figures", f"Side by side{where}", settings[0], metrics, "")
    more = f" (the first {_MOST_SETTINGS} of {len(settings)})" * (len(settings) > _MOST_SETTINGS)
    return estimates.side_by_side(
        study, "figures", f"Each setting{more}", settings[:_MOST_SETTINGS], metrics[:1]
    )
