"""Extracts an exam's maps, indices and quality status."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote
from corneafed.data.cases import Eye, ImageInput
from corneafed.data.exports.cases import EYES
from corneafed.data.exports.export import Finding
from corneafed.data.exports.quantities import INDICES, Quantity
from corneafed.data.exports.rows import Row
from corneafed.devices.pentacam.folder import DeviceExam
from corneafed.devices.pentacam.matrices import TOLERANCE, Matrices
from corneafed.devices.pentacam.table_indices import TABLE_INDICES
from corneafed.devices.pentacam.tables import BIRTH, ECCENTRICITY_AT_30, STATUS

_DAYS_A_YEAR = 365.2425


@dataclass
class Readings:
    """The images and numbers read for one exam, with the problems and warnings that arose."""

    images: dict[str, ImageInput] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    eye: Eye | None = None
    problems: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_matrices(self, matrices: Matrices, eye: Eye | None) -> None:
        """Adds the four maps and the indices. An index in the footer overrides a computed one.

        `eye` is what the sheet or the files' names say, if anything.
        """
        try:
            computed, stated = matrices.computed_indices(), matrices.stated_indices()
        except InputError as error:
            self.problems.append(Finding.at(matrices.origin, str(error)))
            return
        self.images |= matrices.maps()
        self.eye = eye
        for file, word in matrices.stated_eyes().items():
            own = EYES.get(fold(word))
            self.eye = self.eye or own
            if own and own != self.eye:
                clash = f"its eye is {self.eye}, but the footer of {file} says {own}"
                self.problems.append(Finding(matrices.origin, clash))
        for name, value in (computed | stated).items():
            if cause := INDICES[name].fault(value):
                self.problems.append(Finding(matrices.origin, f"{name} {value:.2f} {cause}"))
            self.numbers[name] = value
        self.warnings += [
            f"the matrices give a {name} of {computed[name]:.1f}, and their footer {stated[name]:g}"
            for name, tolerance in TOLERANCE.items()
            if name in stated and abs(computed[name] - stated[name]) > tolerance
        ]

    def add_tables(self, exam: DeviceExam, wanted: Mapping[str, Quantity]) -> None:
        """Adds the age and the `wanted` indices from the exam's table rows, which must agree."""
        first: dict[str, tuple[float, Row]] = {}
        if "eccentricity" in wanted and not any(row.text("eccentricity") for row in exam.rows):
            wanted = {**wanted, ECCENTRICITY_AT_30: wanted["eccentricity"]}
        for row in exam.rows:
            for name, quantity in wanted.items():
                if (value := row.measure(name, quantity)) is not None:
                    earlier, other = first.setdefault(name, (value, row))
                    if abs(value - earlier) > _tolerance(name, quantity):
                        row.reject(name, f"contradicts {other.origin}, which is the same exam")
            if birth := row.date(BIRTH, needed=False):
                self.numbers["age"] = (exam.date - birth).days // _DAYS_A_YEAR
            self.problems += row.problems
        self.numbers |= {name: value for name, (value, _) in first.items()}
        if ECCENTRICITY_AT_30 in first:
            self.numbers["eccentricity"] = first[ECCENTRICITY_AT_30][0]
        if first.keys() >= {"k1", "k2"} and "kmean" not in first:
            self.numbers["kmean"] = (self.numbers["k1"] + self.numbers["k2"]) / 2


def _tolerance(name: str, quantity: Quantity) -> float:
    """A job that adds an index gives its range, but cannot know how the tables round it."""
    return (TABLE_INDICES[name].quantity if name in TABLE_INDICES else quantity).tolerance


def failed_status(rows: Sequence[Row], matrices: Matrices | None) -> str | None:
    """The device's quality status, quoted, or None if it is OK or absent."""
    statuses = [row.text(STATUS) for row in rows]
    with suppress(InputError):  # `add_matrices` reports it
        statuses.append(matrices.footer.get("QS Status") if matrices else None)
    return next((quote(each) for each in statuses if each and fold(each) != "ok"), None)
