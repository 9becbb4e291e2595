"""What a saga's lock cost at each setting: waiting, throughput and fairness."""

from collections.abc import Callable, Sequence

from harness.analysis.judging.study import Group, Study
from harness.analysis.summary import LockFigures
from harness.analysis.wording import duration, number, percent
from harness.report.cells import mean, most
from harness.report.charts import bars
from harness.report.charts.layout import Panel, chart
from harness.report.charts.palette import Palette
from harness.report.document import Chart
from harness.report.labels import Labels

_MOST_ROWS = 6


def _figures(group: Group) -> list[LockFigures]:
    return [entry.summary.lock for entry in group.entries if entry.summary.lock]


def costs(study: Study) -> list[Chart]:
    labels, palette = Labels(study), Palette(study.protocols)
    named: dict[Group, str] = {}
    for setting, group in study.groups[:_MOST_ROWS]:
        where = labels.setting(setting.labels) * (len(study.settings) > 1)
        who = group.protocol * (len(study.protocols) > 1 or not where)
        named[group] = ", ".join(filter(None, (who, where))) + " (violated)" * (group.verdict == "violated")

    def panel(
        title: str, figure: Callable[[Group], float | None], text: Callable[[float], str]
    ) -> list[Panel]:
        found = [
            bars.Bar(label, palette.colour(group.protocol), value, text(value))
            for group, label in named.items()
            if (value := figure(group)) is not None
        ]
        return [bars.panel(title, found)] if found else []

    def over(
        pick: Callable[[LockFigures], float | None],
        how: Callable[[Sequence[float | None]], float | None] = mean,
    ) -> Callable[[Group], float | None]:
        return lambda group: how([pick(figures) for figures in _figures(group)])

    longest = panel("Longest wait for the lock", over(lambda f: f.wait_ms.max, most), duration)
    if not longest:
        return []
    every = [figures for group in named for figures in _figures(group)]
    if any(figures.expired for figures in every):
        third = panel(
            "Holders whose lock expired under them", over(lambda f: f.expired, most), "{:,.0f}".format
        )
    elif any(figures.availability != 1 for figures in every):
        third = panel("Requests that got the lock", over(lambda f: f.availability), percent)
    else:
        third = panel("Holders who did not jump the queue", over(lambda f: f.fairness), percent)
    goodput = panel("Commits a second", lambda group: mean(group.values("goodput")), number)
    more = f"The first {_MOST_ROWS} of {len(study.groups)} rows of the table." * (
        len(study.groups) > _MOST_ROWS
    )
    return chart("lock", "What the lock cost", [*longest, *goodput, *third], [], more)
