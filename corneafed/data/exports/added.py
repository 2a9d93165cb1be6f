"""Reads the columns that a job names, beside those that a task's own reader knows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.data.cases import Case, level
from corneafed.data.exports.export import LeftOut
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.header import header_key, header_words
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.inputs import (
    Category,
    Input,
    in_words,
    input_names,
    numbers_in,
    pictures_in,
)
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import Sheet
from corneafed.data.exports.words import site_words

Built = TypeVar("Built", bound=Case | LeftOut)

DEMOGRAPHICS = ("age", "sex")  # every reader knows these, so a job only makes inputs of them

_IDENTIFYING_WORDS = frozenset(
    {"id", "ids", "mrn", "ssn", "nhs", "passport", "name", "names", "surname", "forename"}
    | {"initials", "date", "dob", "birthday", "phone", "telephone", "mobile", "email", "address"}
    | {"postcode", "zip", "zipcode"}
)
_IDENTIFYING_KEYS = frozenset(
    {"birth", "born", "time", "examtime", "dobirth", "dateofbirth", "birthdate", "postalcode"}
    | {"firstname", "lastname", "fullname", "familyname", "givenname"}
    | {
        whose + what
        for whose in ("patient", "pat", "subject", "record", "hospital", "chart", "case", "study")
        for what in ("", "id", "no", "nr", "number", "code", "name")
    }
    - {"hospital", "study"}
)


def identifies(header: str) -> bool:
    """Whether a column of this name says who a patient is, or when they were born or seen."""
    words = _IDENTIFYING_WORDS.intersection(header_words(header))
    return bool(words) or header_key(header) in _IDENTIFYING_KEYS


@dataclass(frozen=True)
class AddedColumns:
    """The columns that a job has a site read. A reader passes each case through `onto`."""

    inputs: Mapping[str, Input] = field(default_factory=dict)
    targets: Sequence[str] = ()  # those that the job declares; the task's reader reads them
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    dates_matter: bool = False  # the job chooses patients by date

    @property
    def recorded(self) -> dict[str, Input]:
        """The inputs that have a column of their own."""
        return {name: each for name, each in self.inputs.items() if name not in DEMOGRAPHICS}

    def in_words(self) -> list[str]:
        """Describe each input, for the person who approves reading it."""
        return list(map(in_words, self.inputs, self.inputs.values()))

    def onto(
        self, build: Callable[[Row], Built], sheet: Sheet, settings: ExportSettings
    ) -> Callable[[Row], Built | Case]:
        """Wrap a reader's `build`, so that each case also has these inputs.

        Raises `InputError` if one would be read from a column that identifies patients.
        """
        if not (self.inputs or self.dates_matter):
            return build
        self._refuse_identifiers(sheet, settings)
        files, recorded = ExportFiles(settings.folder, infer=settings.infer), self.recorded
        pictures, quantities = pictures_in(recorded), numbers_in(recorded)
        words = {
            name: site_words(settings, name, {each: each for each in column.values})
            for name, column in recorded.items()
            if isinstance(column, Category)
        }

        def extended(row: Row) -> Built | Case:
            if not isinstance(case := build(row), Case):
                return case
            images, numbers = dict(case.images), dict(case.numbers)
            for name in pictures:
                if name not in images and (path := row.file(name, files)):
                    images[name] = ImageFile(path, row.origin)
            for name, quantity in quantities.items():
                if name not in numbers and (number := row.measure(name, quantity)) is not None:
                    numbers[name] = number
            for name, meanings in words.items():
                if (value := row.choice(name, meanings)) is not None:
                    numbers[level(name, value)] = 1.0
            if self.dates_matter and case.date is None:
                row.date("date")
            return self.with_demographics(replace(case, images=images, numbers=numbers))

        return extended

    def with_demographics(self, case: Case) -> Case:
        """Make inputs of the age and sex, if the job asks, and mark all that it asked for."""
        known = {"age": case.age, "sex": None if case.sex is None else float(case.sex == "male")}
        # They do not make a case of a row that lacks the measurements.
        alone = bool(self.targets) and not self.recorded
        numbers = {
            name: value
            for name, value in known.items()
            if name in self.inputs and value is not None and (alone or case.images or case.numbers)
        }
        declared = frozenset([*input_names(self.inputs), *self.targets])
        return replace(case, numbers={**case.numbers, **numbers}, declared=declared)

    def _refuse_identifiers(self, sheet: Sheet, settings: ExportSettings) -> None:
        """A header matches a name however that is spelt, so the name alone proves nothing."""
        for name in (
            sheet.columns.keys() & {*self.recorded, *self.targets} - settings.columns.keys()
        ):
            if identifies(header := sheet.columns[name].header):
                raise InputError(
                    f"{sheet.path}: the job's {name} would be read from the column "
                    f"{quote(header)}, which seems to identify patients. If it does not, name it "
                    "under `columns`."
                )


NOTHING_ADDED = AddedColumns()
