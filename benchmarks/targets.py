"""A measured figure beside its target, and the table of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Line:
    """One row of the table: corneafed's figure, the stock figure, and the target."""

    what: str
    ours: str
    stock: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target, or nothing to compare with
    note: str = ""

    @classmethod
    def lower(
        cls, what: str, ours: float, stock: float, unit: str, times: float, note: str = ""
    ) -> Self:
        """A figure that should be at least `times` lower than the stock one."""
        return cls._ratio(what, ours, stock, unit, stock / ours, times, note)

    @classmethod
    def higher(
        cls, what: str, ours: float, stock: float, unit: str, times: float, note: str = ""
    ) -> Self:
        """A figure that should be at least `times` higher than the stock one."""
        return cls._ratio(what, ours, stock, unit, ours / stock, times, note)

    @classmethod
    def ahead(cls, what: str, ours: float, stock: float, by: float, note: str = "") -> Self:
        """A score that should exceed the stock one by at least `by`."""
        gap = ours - stock
        return cls(
            what, f"{ours:.3f}", f"{stock:.3f}", f"{gap:+.3f}", f"{by:+.2f}", gap >= by, note
        )

    @classmethod
    def within(cls, what: str, seconds: float, limit: float) -> Self:
        """A time that should be under `limit` seconds."""
        return cls(what, _amount(seconds, "s"), target=f"< {limit:g} s", met=seconds < limit)

    @classmethod
    def _ratio(
        cls, what: str, ours: float, stock: float, unit: str, ratio: float, target: float, note: str
    ) -> Self:
        amounts = _amount(ours, unit), _amount(stock, unit)
        return cls(what, *amounts, f"{ratio:.1f}×", f"{target:g}×", ratio >= target, note)


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def print_table(lines: Iterable[Line]) -> None:
    table, notes = Table("", "corneafed", "stock", "result", "target", "", box=None), []
    for line in lines:
        if line.note:
            notes.append(f"({len(notes) + 1}) {line.note}")
        what = f"{line.what} ({len(notes)})" if line.note else line.what
        status = {True: "met", False: "MISSED", None: ""}[line.met]
        table.add_row(what, line.ours, line.stock, line.result, line.target, status)
    Console(width=110, highlight=False).print(table, "", *notes, sep="\n", markup=False)
