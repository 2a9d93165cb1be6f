"""What each chart shows, as plain values. `drawing` turns them into pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from corneafed.evaluation.results import (
    Calibration,
    Curves,
    Detection,
    Estimate,
    Performance,
    ValueGrid,
)

T = TypeVar("T")
Range = tuple[float, float]

_UNIT = (0.0, 1.0)
_MOST_FOREST_ROWS = 40  # the table beside it has every row


@dataclass(frozen=True, kw_only=True)
class Chart:
    """The words of a chart. `stamp` is drawn on it, to mark synthetic or noisy figures."""

    title: str
    caption: str
    stamp: str = ""


@dataclass(frozen=True)
class Series:
    """One line, with an interval at each point or at none."""

    name: str
    points: tuple[tuple[float, float], ...]
    intervals: tuple[Range, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LineChart(Chart):
    """Lines on one pair of axes. An axis with no range fits its data."""

    x_label: str
    y_label: str
    series: tuple[Series, ...]
    x_range: Range | None = None
    y_range: Range | None = None
    diagonal: bool = False


@dataclass(frozen=True, kw_only=True)
class ForestChart(Chart):
    """Estimates with their intervals. Each row has one for each of `series`, or None."""

    x_label: str
    rows: tuple[tuple[str, tuple[Estimate | None, ...]], ...]
    series: tuple[str, ...] = ("",)
    reference: float | None = None  # where a dashed line is drawn


@dataclass(frozen=True, kw_only=True)
class GridChart(Chart):
    """Counts of patients by true and predicted value."""

    grid: ValueGrid


def line_chart(curves: Curves) -> LineChart | None:
    if not (series := tuple(Series(name, line) for name, line in curves.lines.items() if line)):
        return None
    return LineChart(
        title=curves.title,
        caption=curves.caption,
        x_label=curves.x_label,
        y_label=curves.y_label,
        series=series,
    )


def roc_series(name: str, sensitivities: Sequence[float]) -> Series:
    return Series(name, ((0, 0), *_evenly_spaced(sensitivities)))


def roc_chart(
    series: Sequence[Series], caption: str = "Each class against the rest."
) -> LineChart | None:
    return _in_unit_square("ROC", caption, "1 − specificity", "Sensitivity", series, diagonal=True)


def roc_by_class(performance: Performance) -> LineChart | None:
    lines = _shown(performance.roc, len(performance.by_class))
    return roc_chart([roc_series(name, line) for name, line in lines.items()])


def precision_chart(performance: Performance) -> LineChart | None:
    lines = _shown(performance.precision_recall, len(performance.by_class))
    return _in_unit_square(
        "Precision and recall",
        "At this mix of cases.",
        "Recall (sensitivity)",
        "Precision (PPV)",
        [Series(name, _evenly_spaced((line[0], *line))) for name, line in lines.items()],
    )


def calibration_chart(calibration: Calibration) -> LineChart | None:
    series = [
        Series(
            name,
            tuple((each.risk, each.observed.value) for each in points),
            tuple((each.observed.low, each.observed.high) for each in points),
        )
        for name, points in _shown(calibration.curves, len(calibration.curves)).items()
        if points
    ]
    return _in_unit_square(
        "Observed against predicted",
        "Each point is a group of cases, with its 95% interval.",
        "Mean predicted risk",
        "Share who have the class",
        series,
        diagonal=True,
    )


def decision_chart(detection: Detection) -> LineChart | None:
    if not (curve := detection.decision_curve):
        return None
    top = max(0.05, *(max(each.model, each.flag_all) for each in curve))
    return LineChart(
        title="Decision curve",
        caption=f"The net benefit of flagging {detection.positive}, at this mix of cases. The "
        "model helps where its line is above both others.",
        x_label="Risk from which a case is flagged",
        y_label="Net benefit",
        series=(
            Series("by the model", tuple((each.risk, each.model) for each in curve)),
            Series("flag everyone", tuple((each.risk, each.flag_all) for each in curve)),
            Series("flag nobody", tuple((each.risk, 0) for each in curve)),
        ),
        x_range=_UNIT,
        y_range=(-0.15 * top, 1.05 * top),  # flagging everyone falls without limit
    )


def forest_chart(
    title: str,
    x_label: str,
    rows: Sequence[tuple[str, tuple[Estimate | None, ...]]],
    *,
    series: tuple[str, ...] = ("",),
    reference: tuple[str, float] | None = None,
) -> ForestChart | None:
    """A forest plot of the rows that have an estimate. `reference` names a value to mark."""
    shown = tuple((name, estimates) for name, estimates in rows if any(estimates))
    if not 2 <= len(shown) <= _MOST_FOREST_ROWS:
        return None
    return ForestChart(
        title=title,
        caption="With 95% intervals."
        + (f" The dashed line is {reference[0]}." if reference else ""),
        x_label=x_label,
        rows=shown,
        series=series,
        reference=reference[1] if reference else None,
    )


def grid_chart(grid: ValueGrid, minimum: int) -> GridChart:
    return GridChart(
        title="Predicted against true",
        caption=f"Patients in each cell. In a hatched one they are under {minimum}, and withheld.",
        grid=grid,
    )


def _in_unit_square(
    title: str,
    caption: str,
    x_label: str,
    y_label: str,
    series: Sequence[Series],
    *,
    diagonal: bool = False,
) -> LineChart | None:
    if not series:
        return None
    return LineChart(
        title=title,
        caption=caption,
        x_label=x_label,
        y_label=y_label,
        series=tuple(series),
        x_range=_UNIT,
        y_range=_UNIT,
        diagonal=diagonal,
    )


def _evenly_spaced(values: Sequence[float]) -> tuple[tuple[float, float], ...]:
    return tuple(zip(np.linspace(0, 1, len(values)).tolist(), values, strict=True))


def _shown(by_class: Mapping[str, T], classes: int) -> dict[str, T]:
    """The curves to draw. With two classes the first is dropped: it mirrors the second."""
    return dict(list(by_class.items())[-1:] if classes == 2 else by_class)
