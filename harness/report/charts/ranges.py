"""Each design's range along a searched key: where it meets the objectives, and where it misses them."""

from markupsafe import Markup

from harness.analysis.limits.limit import Limit, Search
from harness.analysis.study import Study
from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, paint_key
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.words.keys import key_value
from harness.report.words.standings import search_name, search_trials

_ROW_PX = 18
_WIDE = 10  # a range of this ratio or more is drawn logarithmically


def limits(study: Study) -> list[Chart]:
    palette, panels = Palette(study.designs), []
    for search in study.searches:
        across = _scale(search)
        ran = [limit for limit in search.limits.values() if limit.every.ran]
        rows = [_row(limit, across, palette.colour(limit.design)) for limit in ran]
        title = f"Along {search_name(search)}" + (" (logarithmic)" if across.log else "")
        panels.append(Panel(title, [*rows, axis_row(across.ticks())]))
    keys = [
        Key(
            "meets the objectives",
            _stripes(palette, list(dict.fromkeys(each.design for _, each in study.limits))),
        ),
        paint_key("not known", "tile"),
        Key("misses them", marks.bar(0, 100, 4, 4, "tile bad")),
    ]
    return chart("limits", "How far each design goes", panels, keys, "Further right is harder.", beside=True)


def _stripes(palette: Palette, designs: list[str]) -> Markup:
    places = ((100 * index / len(designs), 100 * (index + 1) / len(designs)) for index in range(len(designs)))
    return marks.joined(
        marks.bar(left, right, 0, 12, palette.colour(name))
        for name, (left, right) in zip(designs, places, strict=True)
    )


def _scale(search: Search) -> Scale:
    span, trial = search.range, search_trials(search)[0]
    low, high = sorted((span.easy, span.hard))
    log = low > 0 and high >= _WIDE * low
    return Scale(span.easy, span.hard, log, lambda value: key_value(span.key, value, trial))


def _row(limit: Limit, across: Scale, colour: str) -> Row:
    middle = _ROW_PX / 2
    plot = marks.bar(0, 100, middle - 4, 8, "tile")
    if limit.finding in ("not-monotonic", "violated"):  # no one border, so only the values tried are drawn
        spans = [(across.at(v) - 0.7, across.at(v) + 0.7, tried.status) for v, tried in limit.tried.items()]
    else:
        spans = [] if limit.meets is None else [(0.0, max(across.at(limit.meets), 0.7), "met")]
        spans += [] if limit.misses is None else [(min(across.at(limit.misses), 99.3), 100.0, "missed")]
    for left, right, status in spans:
        if status == "met":
            plot += marks.bar(left, right, middle - 7, 14, colour)
        elif status == "missed":
            plot += marks.bar(left, right, middle - 4, 8, "paper")
            plot += marks.bar(left, right, middle - 2, 4, "tile bad")
    if limit.finding == "violated":
        return Row(plot, _ROW_PX, limit.design, "violated", "bad")
    return Row(plot, _ROW_PX, limit.design)
