"""The rows of the table of the measurements that weighed most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from corneafed.inference.reasons import Reason

_DECIMALS = {"µm": 0, "years": 0, "D": 1}  # as a device prints them; otherwise 2
_RANGE_STARTS, _RANGE_WIDTH = 35, 30  # on a gauge, in percent of its width, as view.css draws it


@dataclass(frozen=True)
class ReasonRow:
    """A `Reason` in words. The last three are blank where no normal range is known."""

    label: str
    value: str
    range: str = ""
    side: Literal["", "below", "within", "above"] = ""
    position: float = 0  # on the gauge


def reason_rows(reasons: Sequence[Reason]) -> list[ReasonRow]:
    return list(map(_row, reasons))


def _row(reason: Reason) -> ReasonRow:
    decimals = _DECIMALS.get(reason.unit, 2)

    def shown(number: float) -> str:
        return f"{number:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")

    label = reason.label[0].upper() + reason.label[1:]
    value = f"{shown(reason.value)} {reason.unit}".strip()
    if reason.normal is None:
        return ReasonRow(label, value)
    # Compared as shown, or "5 µm" could be called above a range that ends at "5 µm".
    own, low, high = (round(each, decimals) for each in (reason.value, *reason.normal))
    position = _RANGE_STARTS + _RANGE_WIDTH * (own - low) / max(high - low, 0.1**decimals)
    return ReasonRow(
        label,
        value,
        f"{shown(low)} to {shown(high)} {reason.unit}".strip(),
        "below" if own < low else "above" if own > high else "within",
        round(min(max(position, 0), 100), 1),
    )
