"""Where the lines and ticks of a chart go. The templates draw them as SVG."""

import math
from dataclasses import dataclass

import numpy as np

from core.learning.results import Curves, Performance

WIDTH, HEIGHT = 300, 240


@dataclass(frozen=True)
class Chart:
    lines: dict[str, str]  # SVG points
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    width: int = WIDTH
    height: int = HEIGHT


def line_chart(curves: Curves) -> Chart:
    points = np.array([point for line in curves.lines.values() for point in line] or [(0, 0)])
    across, up = _ticks(points[:, 0]), _ticks(points[:, 1])

    def x(value: float) -> float:
        return round(float(np.interp(value, across[[0, -1]], [0, WIDTH])), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, up[[0, -1]], [HEIGHT, 0])), 1)

    return Chart(
        {name: " ".join(f"{x(a)},{y(b)}" for a, b in line) for name, line in curves.lines.items()},
        [(x(tick), f"{tick:g}") for tick in across],
        [(y(tick), f"{tick:g}") for tick in up],
    )


def roc_curves(found: Performance) -> Curves:
    shown = list(found.roc)[-1:] if len(found.by_class) == 2 else list(found.roc)
    return Curves(
        title="ROC of the ensemble",
        caption="Each class against the rest.",
        x_label="1 − specificity",
        y_label="Sensitivity",
        lines={
            name: (
                (0, 0),
                *zip(np.linspace(0, 1, len(found.roc[name])), found.roc[name], strict=True),
            )
            for name in shown
        },
    )


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that span the values."""
    span = float(np.ptp(values)) or 1.0
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6)
    first, last = math.floor(values.min() / step + 1e-9), math.ceil(values.max() / step - 1e-9)
    return (np.arange(first, max(last, first + 1) + 1) * step).round(10)
