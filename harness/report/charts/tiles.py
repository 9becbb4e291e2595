"""Verdicts at a glance: a tile for each crash point, or for each setting that had objectives."""

from collections import Counter
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from harness.analysis.judging.study import Setting, Study, worst_verdict
from harness.analysis.wording import counted, duration, listed
from harness.report import matrix
from harness.report.cells import TONES, capital
from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row, chart
from harness.report.document import Chart, Tone
from harness.report.labels import Labels, metric_words

_TILE_PX = 16
_LEAST_PLACES = 10  # so that a few tiles are not stretched into bars
_MOST_CASES = 6


def _tile(left: float, right: float, result: str, hint: str = "") -> Markup:
    """Its shape says what its colour does: a pass is low, a failure is full, and doubt is hollow."""
    tone = TONES[result]
    top, height = (4, _TILE_PX - 8) if tone == "good" else (0, _TILE_PX)
    return marks.bar(left, right, top, height, f"tile {tone}", hint)


def _row(label: str, results: Sequence[tuple[str, str]], places: int, note: str) -> Row:
    """`results` has each tile's name and result."""
    step = 100 / max(places, _LEAST_PLACES)
    tiles = (
        _tile(index * step, (index + 0.85) * step, result, f"{name}: {result}")
        for index, (name, result) in enumerate(results)
    )
    tones = {TONES[result] for _, result in results}
    tone: Tone = "bad" if "bad" in tones else "unsure" if "unsure" in tones else ""
    return Row(marks.joined(tiles), _TILE_PX + 2, label, note, tone)


def _keys(names: Mapping[str, str]) -> list[Key]:
    return [
        Key(words, Markup('<g transform="scale(1 .75)">{}</g>').format(_tile(0, 100, result)))
        for result, words in names.items()
    ]


def crashes(study: Study) -> list[Chart]:
    grids, panels = matrix.grids(study), []
    places = max(
        (sum(name in row for row in g.points.values()) for g in grids for name in g.protocols), default=0
    )
    for grid in grids:
        rows = []
        for name in grid.protocols:
            own = {point: row[name] for point, row in grid.points.items() if name in row}
            results = [(point, worst_verdict(entries)) for point, entries in own.items()]
            counts = Counter(result for _, result in results)
            worst = next((word for word in ("violated", "inconclusive", "consistent") if counts[word]), None)
            note = f"{worst} at {counts[worst]} of {len(results)}" if worst else "not applicable"
            healed_s = matrix.heal_s([entry for entries in own.values() for entry in entries])
            if worst == "consistent" and healed_s is not None:
                note += f"; healed in {duration(healed_s * 1000)}"
            rows.append(_row(name, results, places, note))
        panels.append(Panel(grid.title if grids[1:] else "", rows))
    words = {"consistent": "all or nothing held", "violated": "violated", "inconclusive": "inconclusive"}
    caption = (
        "A tile is one crash, at one point of the protocol. "
        "The time is the longest from a restart until the work was finished."
    )
    return chart("crashes", "What the audit found after each crash", panels, _keys(words), caption)


def objectives(study: Study, settings: Sequence[Setting]) -> list[Chart]:
    cases: dict[str, list[Setting]] = {}
    for setting in settings:
        cases.setdefault(setting.case, []).append(setting)
    if len(cases) > _MOST_CASES:
        cases = {"": list(settings)}
    labels, panels = Labels(study), []
    for case, own in cases.items():
        rows = []
        for name in study.protocols:
            groups = [(s, g) for s in own for g in s.candidates if g.protocol == name]
            results = [(labels.setting(s.labels), g.status) for s, g in groups if g.status]
            missed = dict.fromkeys(metric_words(m) for _, g in groups for m in g.objectives("missed"))
            missed |= dict.fromkeys("the audit" for _, g in groups if g.verdict == "violated")
            met = sum(result == "met" for _, result in results)
            note = f"misses {listed(missed, 2)}" if missed else f"meets them at {met} of {len(results)}"
            rows += [_row(name, results, max(map(len, cases.values())), note)] * bool(results)
        panels += [Panel(capital(case), rows)] * bool(rows)
    words = {"met": "meets every objective", "missed": "misses one", "unclear": "unclear"}
    caption = (
        f"A tile is one of {counted(len(settings), 'setting')}, in the order of the table of objectives."
    )
    return chart("objectives", "Where each protocol meets the objectives", panels, _keys(words), caption)
