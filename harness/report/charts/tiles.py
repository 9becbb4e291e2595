"""The crash matrix at a glance: a tile for each crash."""

from collections.abc import Sequence

from markupsafe import Markup

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.study import Study
from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row, chart
from harness.report.document import Chart
from harness.report.words.conditions import trial_setting
from harness.report.words.figures import TONES
from harness.report.words.violations import damage

_TILE_PX = 16
_LEAST_PLACES = 20  # so that a few tiles are not stretched into bars
_CAPTION = "A tile is one crash. Each that did not end consistent has a row of its own, with its point."


def crashes(study: Study) -> list[Chart]:
    """Returns a panel for each design. Controls are drawn only if nothing else was crashed."""
    ran = [trial for trial in study.crashes if trial.ran]
    by_design: dict[str, list[AnalysedTrial]] = {}
    for trial in [each for each in ran if not each.trial.control] or ran:
        by_design.setdefault(trial.design, []).append(trial)
    places = max([_LEAST_PLACES, *map(len, by_design.values())])
    panels = []
    for design, trials in by_design.items():
        good = [trial for trial in trials if trial.summary.verdict == "consistent"]
        rows = []
        if good:
            rows.append(
                Row(_tiles(study, good, places), _TILE_PX, f"{len(good)} of {len(trials)}", "consistent")
            )
        for trial in trials:
            if trial not in good:
                verdict, tile = trial.summary.verdict, _tiles(study, [trial], places)
                left = damage(trial)[0] if verdict == "violated" else verdict
                rows.append(Row(tile, _TILE_PX, trial_setting(study, trial), left, TONES[verdict]))
        panels.append(Panel(design, rows))
    verdicts = dict.fromkeys(trial.summary.verdict for trials in by_design.values() for trial in trials)
    squash = Markup('<g transform="scale(1 .75)">{}</g>')
    keys = [Key(verdict, squash.format(_tile(0, 100, verdict))) for verdict in verdicts]
    return chart("crashes", "What the audit found after each crash", panels, keys, _CAPTION)


def _tiles(study: Study, trials: Sequence[AnalysedTrial], places: int) -> Markup:
    step = 100 / places
    return marks.joined(
        _tile(index * step, (index + 0.85) * step, trial.summary.verdict, trial_setting(study, trial))
        for index, trial in enumerate(trials)
    )


def _tile(left: float, right: float, verdict: str, hint: str = "") -> Markup:
    """Returns a tile whose shape says what its colour does: a pass is low, and doubt is hollow."""
    tone = TONES[verdict]
    top, height = (4, _TILE_PX - 8) if tone == "good" else (0, _TILE_PX)
    return marks.bar(left, right, top, height, f"tile {tone}", hint)
