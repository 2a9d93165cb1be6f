"""Draws charts with matplotlib, at the width of a journal's column, which also suits a phone.

Series differ in dash and marker as well as colour. Margins are fixed, since automatic layout draws
each figure twice.
"""

import io
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FormatStrFormatter, MaxNLocator

from corneafed.common.text import printable
from corneafed.report.charts import Chart, ForestChart, GridChart, LineChart
from corneafed.report.wording import estimate_text

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 3.4, 0.58, 0.14, 0.1, 0.48  # inches
_TEXT_LINE, _MARK = 0.165, 0.17
_LINE_LENGTH, _WIDE_LINE_LENGTH = 36, 46  # characters, in a legend and across the chart
_INK, _MUTED, _RULE = "#1b2430", "#566273", "#e0e5ec"
_SERIES: Sequence[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes, "marker": marker}
    for colour, dashes, marker in zip(
        ("#0072b2", "#d55e00", _INK, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", _MUTED),
        cycle(("-", "--", ":", "-.")),
        "os^DvPX*",
    )
]
_GUIDE: dict[str, Any] = {"color": "#8d98a7", "linestyle": (0, (3, 3)), "linewidth": 0.8}
_STYLE: dict[Any, Any] = {
    # A user's own matplotlibrc has no say.
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"},
    "text.parse_math": False,  # a "$" in a class's name is a dollar sign
    "svg.fonttype": "none",  # text stays text, which an editor can change
    "svg.hashsalt": "corneafed",  # the same chart gives the same bytes
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "text.color": _INK,
    "axes.edgecolor": _MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1,  # spares a search for the place of a title that there is not
    "grid.color": _RULE,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 0,
    "ytick.major.pad": 0,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.labelspacing": 0.3,
}
_SETTINGS_LOCK = threading.Lock()  # matplotlib's settings are global


class Drawing:
    """A chart's figure. Each format is made when it is first asked for."""

    def __init__(self, chart: Chart) -> None:
        self._title = _lines(chart.title, 200)
        with _styled():
            match chart:
                case LineChart():
                    self._figure = _line_figure(chart)
                case ForestChart():
                    self._figure = _forest_figure(chart)
                case GridChart():
                    self._figure = _grid_figure(chart)

    @cached_property
    def svg(self) -> bytes:
        return self._saved("svg", Date=None)

    @cached_property
    def pdf(self) -> bytes:
        return self._saved("pdf", CreationDate=None)

    def _saved(self, kind: str, **metadata: None) -> bytes:
        file = io.BytesIO()
        with _styled():
            self._figure.savefig(file, format=kind, metadata={"Title": self._title, **metadata})
        return file.getvalue()


@lru_cache(maxsize=96)
def draw(chart: Chart) -> Drawing:
    """Draw a chart once, for the task's report, the manuscript and the job's report."""
    return Drawing(chart)


@contextmanager
def _styled() -> Iterator[None]:
    with _SETTINGS_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG's viewer has its own fonts
        yield


def _lines(text: str, length: int) -> str:
    return textwrap.fill(printable(text), length, max_lines=3, placeholder="…")


def _axes(
    chart: Chart,
    height: float,
    x_label: str,
    y_label: str = "",
    legend: Sequence[str] = (),
) -> tuple[Figure, Axes]:
    """A figure with axes of `height` inches, the chart's stamp above, and a legend below."""
    names = [_lines(name, _LINE_LENGTH) for name in legend]
    below = _BOTTOM + _TEXT_LINE * sum(name.count("\n") + 1 for name in names) + 0.06 * bool(names)
    total = below + height + _TOP + _TEXT_LINE * bool(chart.stamp)
    left = _LEFT if y_label else _RIGHT
    width = _WIDTH - left - _RIGHT
    figure = Figure((_WIDTH, total))
    axes = figure.add_axes((left / _WIDTH, below / total, width / _WIDTH, height / total))
    axes.set(xlabel=_lines(x_label, _WIDE_LINE_LENGTH), ylabel=_lines(y_label, _LINE_LENGTH))
    axes.xaxis.set_label_coords(0.5, -0.25 / height)
    axes.yaxis.set_label_coords(-0.41 / width, 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FormatStrFormatter("%g"))
    if chart.stamp:
        top = 1 - 0.04 / total
        figure.text(1 - _RIGHT / _WIDTH, top, chart.stamp, ha="right", va="top", color=_MUTED)
    if names:
        handles = [Line2D([], [], **style) for style, _ in zip(cycle(_SERIES), names)]
        corner = (left / _WIDTH, (below - _BOTTOM) / total)
        figure.legend(
            handles, names, loc="upper left", bbox_to_anchor=corner, borderaxespad=0, borderpad=0
        )
    return figure, axes


def _ticks(values: Sequence[float]) -> MaxNLocator:
    whole = all(float(each).is_integer() for each in values) and np.ptp(values) > 1
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool(whole))


def _line_figure(chart: LineChart) -> Figure:
    names = [each.name for each in chart.series]
    figure, axes = _axes(chart, 2.5, chart.x_label, chart.y_label, names)
    axes.grid()
    if chart.diagonal:
        axes.plot((0, 1), (0, 1), **_GUIDE)
    for number, (series, style) in enumerate(zip(chart.series, cycle(_SERIES))):
        xs, ys = zip(*series.points, strict=True)
        # A few markers name a long line. Each line's start apart, so that none hides another's.
        apart = len(xs) // 5 if len(xs) > 15 else 1
        axes.plot(xs, ys, markevery=(apart * (number % 4 + 1) // 5, apart), **style)
        if series.intervals:
            lows, highs = zip(*series.intervals, strict=True)
            axes.vlines(xs, lows, highs, style["color"], linewidth=0.7, alpha=0.7)
    xs, ys = zip(*(point for each in chart.series for point in each.points), strict=True)
    for axis, values, ends, limit in (
        (axes.xaxis, xs, chart.x_range, axes.set_xlim),
        (axes.yaxis, ys, chart.y_range, axes.set_ylim),
    ):
        axis.set_major_locator(_ticks(ends or values))
        if ends:
            margin = 0.02 * (ends[1] - ends[0])
            limit(ends[0] - margin, ends[1] + margin)
    return figure


def _forest_figure(chart: ForestChart) -> Figure:
    """Each row's name is above its marks, which leaves them the whole width."""
    single = len(chart.series) == 1
    texts = [estimate_text(estimates[0]) if single else "" for _, estimates in chart.rows]
    length = max(_WIDE_LINE_LENGTH - max(map(len, texts)), 10)
    names = [_lines(name, length) for name, _ in chart.rows]
    headings = [_TEXT_LINE * (name.count("\n") + 1) for name in names]
    tops = np.cumsum([0, *(each + _MARK * len(chart.series) + 0.05 for each in headings)])
    figure, axes = _axes(chart, tops[-1], chart.x_label, legend=() if single else chart.series)
    axes.set(ylim=(tops[-1], 0), yticks=())
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    if chart.reference is not None:
        axes.axvline(chart.reference, **_GUIDE)
    place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "top"}
    place["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    for name, text, top in zip(names, texts, tops, strict=False):
        axes.text(0, top + 0.04, name, **place)
        if text:
            axes.text(1, top + 0.04, text, ha="right", color=_MUTED, **place)
    for number, style in enumerate(_SERIES[: len(chart.series)]):
        marks = [
            (top + heading + _MARK * (number + 0.5), each.value, each.low, each.high)
            for top, heading, (_, estimates) in zip(tops, headings, chart.rows, strict=False)
            if (each := estimates[number])
        ]
        ys, values, lows, highs = np.reshape(marks, (-1, 4)).T
        axes.hlines(ys, lows, highs, style["color"], style["linestyle"])
        axes.plot(values, ys, style["marker"], color=style["color"], markersize=5)
    return figure


def _grid_figure(chart: GridChart) -> Figure:
    edges, counts = chart.grid.edges, np.array(chart.grid.patients, dtype=float)
    figure, axes = _axes(chart, 2.6, "True", "Predicted")
    shades = np.ma.masked_where(~(counts > 0), counts).T
    most = np.nanmax(counts, initial=1)
    axes.pcolormesh(edges, edges, shades, cmap="Blues", vmin=-0.4 * most, vmax=2 * most)
    for (true, predicted), count in np.ndenumerate(counts):
        (left, right), (bottom, top) = edges[true : true + 2], edges[predicted : predicted + 2]
        if np.isnan(count):
            size = right - left, top - bottom
            axes.add_patch(
                Rectangle((left, bottom), *size, fill=False, hatch="////", color="#b4bdc9", lw=0)
            )
        elif count:
            middle = (left + right) / 2, (bottom + top) / 2
            axes.text(*middle, f"{count:.0f}", ha="center", va="center", size=7)
    axes.plot(edges, edges, **_GUIDE)
    shown = edges[: -1 : 1 + len(edges) // 9]
    axes.set(xticks=shown, yticks=shown, xlim=(edges[0], edges[-1]), ylim=(edges[0], edges[-1]))
    axes.grid()
    return figure
