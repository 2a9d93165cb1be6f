"""The geometry of charts: lines, marks and ticks. The templates draw them as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from corneafed.evaluation.results import (
    Calibration,
    Curves,
    Estimate,
    Performance,
    Scorecard,
    Withheld,
)

T = TypeVar("T")

WIDTH, HEIGHT = 240, 220
_UNIT = (0, 0.2, 0.4, 0.6, 0.8, 1)


@dataclass(frozen=True)
class Axis:
    """A linear map from data values to drawing coordinates.

    The first tick is drawn at `start`, and the last at `end`.
    """

    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def spanning(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        """An axis that covers `values`, with ticks at round numbers."""
        span = float(np.ptp(values)) or 1.0
        unit = 10.0 ** math.floor(math.log10(span / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6)
        first, last = math.floor(min(values) / step + 1e-9), math.ceil(max(values) / step - 1e-9)
        return cls(
            [round(n * step, 10) for n in range(first, max(last, first + 1) + 1)], start, end
        )

    def __call__(self, value: float) -> float:
        return round(
            float(np.interp(value, (self.ticks[0], self.ticks[-1]), (self.start, self.end))), 1
        )


@dataclass(frozen=True)
class Chart:
    """Curves with their axes, ready for the `chart` macro."""

    curves: Curves
    x: Axis
    y: Axis
    diagonal: bool = False
    # By line: each point's x value, and its y value with an interval.
    intervals: Mapping[str, Sequence[tuple[float, Estimate]]] = field(default_factory=dict)


def line_chart(curves: Curves) -> Chart:
    points = [point for line in curves.lines.values() for point in line] or [(0, 0)]
    xs, ys = zip(*points, strict=True)
    return Chart(curves, Axis.spanning(xs, 0, WIDTH), Axis.spanning(ys, HEIGHT, 0))


def roc_chart(performance: Performance) -> Chart:
    curves = Curves(
        title="ROC",
        caption="Each class against the rest.",
        x_label="1 − specificity",
        y_label="Sensitivity",
        lines={
            name: ((0, 0), *zip(np.linspace(0, 1, len(line)), line, strict=True))
            for name, line in _shown(performance.roc, len(performance.by_class)).items()
        },
    )
    return replace(_in_unit_square(curves), diagonal=True)


def precision_chart(performance: Performance) -> Chart:
    curves = Curves(
        title="Precision and recall",
        caption="At this mix of cases.",
        x_label="Recall (sensitivity)",
        y_label="Precision (PPV)",
        lines={
            name: tuple(zip(np.linspace(0, 1, len(line) + 1), (line[0], *line), strict=True))
            for name, line in _shown(
                performance.precision_recall, len(performance.by_class)
            ).items()
        },
    )
    return _in_unit_square(curves)


def calibration_chart(calibration: Calibration) -> Chart:
    intervals = {
        name: [(point.risk, point.observed) for point in points]
        for name, points in _shown(calibration.curves, len(calibration.curves)).items()
    }
    curves = Curves(
        title="Observed against predicted",
        caption="Each point is a group of cases.",
        x_label="Mean predicted risk",
        y_label="Share who have the class",
        lines={name: tuple((x, y.value) for x, y in line) for name, line in intervals.items()},
    )
    return replace(_in_unit_square(curves), diagonal=True, intervals=intervals)


def forest_axis(rows: Sequence[tuple[str, Scorecard | Withheld | None]], *, numeric: bool) -> Axis:
    """The axis of a forest plot of each row's first figure, in percent of the plot's width."""
    shown = [card.figures[0] for _, card in rows if isinstance(card, Scorecard)]
    ends = [end for each in shown if each for end in (each.low, each.high)]
    return Axis.spanning([0, *ends] if numeric else [0.5, 1, *ends], 4, 96)


def _in_unit_square(curves: Curves) -> Chart:
    return Chart(curves, Axis(_UNIT, 0, WIDTH), Axis(_UNIT, HEIGHT, 0))


def _shown(by_class: Mapping[str, T], classes: int) -> dict[str, T]:
    """The curves to draw. With two classes the first is dropped: it mirrors the second."""
    return dict(list(by_class.items())[-1:] if classes == 2 else by_class)
