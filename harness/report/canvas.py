"""The look that all charts share: colours, axes, and the way to SVG."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from harness.analysis.wording import printable

# From the palettes of Okabe and Ito and of Paul Tol. Markers and dashes tell them apart in grey too.
_STYLES: dict[str, tuple[str, str, Any]] = {
    "2pc": ("#0072B2", "o", "-"),
    "saga": ("#D55E00", "s", "-"),
    "saga-direct": ("#E69F00", "^", (0, (6, 1.5))),
    "choreography": ("#009E73", "D", (0, (5, 1.5, 1, 1.5))),
    "dual-write": ("#777777", "X", (0, (3, 2))),
    "2pc-no-log": ("#332288", "v", (0, (3, 2))),
    "saga-no-inbox": ("#882255", "<", (0, (1, 1.5))),
    "saga-no-outbox": ("#999933", ">", (0, (3, 2))),
    "saga-publish-first": ("#44AA99", "P", (0, (1, 1.5))),
    "sqlalchemy": ("#56B4E9", "p", (0, (6, 1.5))),
    "dbos": ("#CC79A7", "h", (0, (5, 1.5, 1, 1.5))),
}
_FURTHER = ("#000000", "#7B3294", "#117733", "#8C510A", "#AA4499", "#004488")
_FURTHER_MARKERS = "*dH8x"
_FURTHER_DASHES = ("-", (0, (6, 1.5)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)))
WIDTH_IN = 11.0
INK = "#1f2933"
_LOOK: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a user's $ is a dollar
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.labelcolor": "#52606d",
    "axes.edgecolor": "#9aa5b1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    "legend.frameon": False,
}


class Palette:
    """A style for each system of one report. The familiar ones look the same in every report."""

    def __init__(self, protocols: Iterable[str]) -> None:
        further = zip(cycle(_FURTHER), cycle(_FURTHER_MARKERS), cycle(_FURTHER_DASHES))
        self._styles = {name: _STYLES.get(name) or next(further) for name in protocols}

    def colour(self, protocol: str) -> str:
        return self._styles[protocol][0]

    def pen(self, protocol: str, marked: bool = False) -> dict[str, Any]:
        color, marker, linestyle = self._styles[protocol]
        return {"color": color, "linestyle": linestyle, "marker": marker if marked else None}


def short(text: str, most: int) -> str:
    text = " ".join(printable(text).split())
    return text if len(text) <= most else text[: most - 1] + "…"


@contextmanager
def canvas(name: str, height_in: float) -> Iterator[Figure]:
    # A fixed salt makes the same chart the same bytes, and keeps the ids of two charts apart.
    with matplotlib.style.context(["default", _LOOK | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser draws the text
        yield Figure(figsize=(WIDTH_IN, height_in), layout="constrained")


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    return re.sub(r'<g id="([^"]*)_\d+"', r'<g class="\1"', svg[svg.index("<svg") :])


def legend(
    figure: Figure, palette: Palette, protocols: Iterable[str], marked: bool, extra: Sequence[Artist] = ()
) -> None:
    handles = [
        *(Line2D([], [], label=short(name, 24), **palette.pen(name, marked)) for name in protocols),
        *extra,
    ]
    columns = len(handles) if len(handles) <= 5 else 4
    figure.legend(handles=handles, loc="outside upper left", ncols=columns, handlelength=2.6)


def plain(axis: Axis, form: Callable[[float], str] = lambda value: f"{value:,.10g}") -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: form(value)))


def logarithmic(axes: Axes, which: str, low: float, high: float) -> None:
    """Shows at least one decade, so that there are always ticks and noise does not fill the chart."""
    low, high = low / 1.3, high * 1.3
    if high < 10 * low:
        middle = (low * high) ** 0.5
        low, high = middle / 3.2, middle * 3.2
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=8))
    axis.set_minor_locator(NullLocator())
    plain(axis)
