"""A colour, a marker and a dash for each design. Each colour shows on white and on the dark theme."""

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple


class Pen(NamedTuple):
    colour: str
    marker: str = ""  # an SVG path around the origin
    dash: str = "none"


_ROUND = "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"
_SQUARE = "M-3.5-3.5h7v7h-7z"
_UP, _DOWN = "M0-5 4.5 3.5h-9z", "M0 5 4.5-3.5h-9z"
_LEFT, _RIGHT = "M-5 0 3.5 4.5v-9z", "M5 0-3.5 4.5v-9z"
_DIAMOND = "M0-5 5 0 0 5-5 0z"
_PLUS = "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z"
_LONG, _SHORT, _DOTTED, _MIXED = "9 3", "5 3", "2 3", "8 3 2 3"

# Mostly from the palette of Okabe and Ito. Markers and dashes tell them apart in grey too.
_PENS = {
    "2pc": Pen("#1a80c4", _ROUND),
    "saga": Pen("#d55e00", _SQUARE),
    "saga-direct": Pen("#d99500", _UP, _LONG),
    "choreography": Pen("#009e73", _DIAMOND, _MIXED),
    "dual-write": Pen("#858585", _PLUS, _SHORT),
    "2pc-no-log": Pen("#7566d9", _DOWN, _SHORT),
    "2pc-no-intent": Pen("#9a5fc0", _RIGHT, _DOTTED),
    "saga-no-inbox": Pen("#c2447f", _LEFT, _DOTTED),
    "saga-no-outbox": Pen("#999933", _RIGHT, _SHORT),
    "saga-publish-first": Pen("#44aa99", _PLUS, _DOTTED),
    "sqlalchemy": Pen("#56b4e9", _DOWN, _LONG),
    "dbos": Pen("#cc79a7", _DIAMOND, _MIXED),
}
_FURTHER = ("#9a5fc0", "#3d9a50", "#b07430", "#d060b8", "#5f86b0", "#d9534f")


class Palette:
    """A pen for each design of one report. The familiar ones look the same in every report."""

    def __init__(self, designs: Iterable[str]) -> None:
        markers, dashes = (_DIAMOND, _UP, _PLUS, _DOWN, _LEFT), ("none", _LONG, _DOTTED, _MIXED)
        further = map(Pen, cycle(_FURTHER), cycle(markers), cycle(dashes))
        self._pens = {name: _PENS.get(name) or next(further) for name in designs}

    def colour(self, design: str) -> str:
        return self._pens[design].colour

    def pen(self, design: str) -> Pen:
        return self._pens[design]
