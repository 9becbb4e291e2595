"""Each protocol's range along a searched key: where it meets the objectives, and where it misses them."""

from harness.analysis.judging.causes import ceiling
from harness.analysis.judging.limits import Limit, Search
from harness.analysis.judging.study import Study
from harness.analysis.wording import listed
from harness.report import cells
from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, paint_key
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.labels import Labels

_ROW_PX = 30
_WIDE = 10  # a range of this ratio or more is drawn logarithmically
_MOST_PANELS = 6


def limits(study: Study) -> list[Chart]:
    if not study.searches:
        return []
    labels, palette, panels = Labels(study), Palette(study.protocols), []
    shown = study.searches[:_MOST_PANELS]
    for search in shown:
        across = _scale(labels, search)
        rows = [_row(limit, across, palette.colour(name)) for name, limit in search.limits.items()]
        title = cells.capital(labels.key(search.range.key, search.labels)) + " (logarithmic)" * across.log
        where = f"{cells.capital(labels.setting(search.labels))}. " if search.labels else ""
        panels.append(Panel(where + title, [*rows, axis_row(across.ticks(5))]))
    keys = [
        Key("meets the objectives", marks.joined(_stripes(palette, study.protocols))),
        paint_key("not known", "tile"),
        Key("misses them", marks.bar(0, 100, 4, 4, "tile bad")),
    ]
    if any(_ceiling(limit) for search in shown for limit in search.limits.values()):
        keys.append(Key("where the hottest key is always locked", marks.rule(50, 50, 0, 12, "limit")))
    groups = [limit.group for search in shown for limit in search.limits.values()]
    asked = dict.fromkeys(listed(cells.objective(group, name) for name in group.limits) for group in groups)
    caption = (
        f"Further right is harder. The objectives{' differ by case' * (len(asked) > 1)}: {'; '.join(asked)}."
    )
    if rest := study.searches[_MOST_PANELS:]:
        caption += (
            f" The table of limits also has {listed(labels.setting(search.labels) for search in rest)}."
        )
    return chart("limits", "How far each protocol goes", panels, keys, caption)


def _stripes(palette: Palette, protocols: list[str]) -> list[str]:
    step = 100 / len(protocols)
    return [
        marks.bar(i * step, (i + 1) * step, 0, 12, palette.colour(name)) for i, name in enumerate(protocols)
    ]


def _scale(labels: Labels, search: Search) -> Scale:
    span = search.range
    low, high = sorted((span.easy, span.hard))
    log = low > 0 and high >= _WIDE * low
    return Scale(span.easy, span.hard, log, lambda value: labels.value(span.key, value, search.labels))


def _ceiling(limit: Limit) -> float | None:
    hottest = ceiling(limit) if limit.range.key == "load.rate" else None
    return hottest.ceiling_per_s if hottest and hottest.ceiling_per_s <= limit.range.hard else None


def _row(limit: Limit, across: Scale, colour: str) -> Row:
    middle = _ROW_PX / 2
    plot = marks.bar(0, 100, middle - 5, 10, "tile")
    if limit.finding in ("not-monotonic", "violated"):  # no one border, so only the values tried are drawn
        spans = [(across.at(v) - 0.7, across.at(v) + 0.7, tried.status) for v, tried in limit.tried.items()]
    else:
        spans = [] if limit.meets is None else [(0.0, max(across.at(limit.meets), 0.7), "met")]
        spans += [] if limit.misses is None else [(min(across.at(limit.misses), 99.3), 100.0, "missed")]
    for left, right, status in spans:
        if status == "met":
            plot += marks.bar(left, right, middle - 10, 20, colour)
        elif status == "missed":
            plot += marks.bar(left, right, middle - 5, 10, "paper") + marks.bar(
                left, right, middle - 2, 4, "tile bad"
            )
    if rate := _ceiling(limit):
        plot += marks.rule(across.at(rate), across.at(rate), 0, _ROW_PX, "limit")
    ends = (("meets at", limit.meets), ("misses at", limit.misses))
    note = ", ".join(f"{words} {across.text(value)}" for words, value in ends if value is not None)
    if limit.finding in ("violated", "not-applicable", "inconclusive") or not note:
        word = "unclear" if limit.finding == "open" else limit.finding
        return Row(plot, _ROW_PX, limit.protocol, word, cells.TONES[word])
    return Row(plot, _ROW_PX, limit.protocol, note)
