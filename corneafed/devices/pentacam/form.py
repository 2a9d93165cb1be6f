"""The form for entering one Pentacam exam."""

from collections.abc import Iterable, Mapping

from corneafed.data.exports.quantities import Quantity
from corneafed.data.form import Field, Files, Number
from corneafed.devices.pentacam.reader import MATRICES, SCREEN


def exam_form(maps: Iterable[str], numbers: Mapping[str, Quantity]) -> tuple[Field, ...]:
    """Fields for a whole screen, the matrices, each cropped map and each index."""
    return (
        Files(SCREEN, "Screen", "The whole 4 Maps Refractive display"),
        Files(MATRICES, "Matrices", "CUR, ELE and PAC files together", most=3, named=".csv"),
        *(Files(name, name.replace("_", " ").capitalize(), "One map, cropped") for name in maps),
        *(Number(name, quantity.label, quantity.unit) for name, quantity in numbers.items()),
    )
