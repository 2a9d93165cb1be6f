"""How a site describes one export in its site file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from corneafed.common.spec import Spec
from corneafed.common.text import QUOTE_BACKSLASHES, fold

DateOrder = Literal["day-first", "month-first", "year-first"]
# A mark leaves out the row, or the patient; a row, or a patient, needs a yes; it means nothing.
ExclusionRole = Literal["row", "patient", "include", "consent", "ignore"]
UNKNOWN = "unknown"  # the meaning that leaves a label blank
EVERY_COLUMN = "all"  # as a key of `missing`


def _portable(path: Path) -> Path:
    if any(character < " " for character in str(path)):
        raise ValueError(QUOTE_BACKSLASHES)
    return Path(str(path).replace("\\", "/"))


TypedPath = Annotated[Path, AfterValidator(_portable)]  # accepts either kind of slash
Meanings = Annotated[tuple[str, ...], Field(min_length=1)]
Codes = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class ExportSettings(Spec):
    """Where an export is and how to read it. A task subclasses this to add device settings."""

    export: TypedPath  # the folder, or the sheet in it
    sheet: TypedPath | None = None  # within the folder, unless its path is a full one
    worksheet: str | None = None  # the tab of a workbook
    columns: dict[str, str] = {}  # from our column name to the site's
    # Per column, from the site's word to a class, or to several, of which a job takes its own.
    words: dict[str, dict[str, str | Meanings]] = {}
    exclusions: dict[str, ExclusionRole] = {}  # by the site's header
    # Codes for no value, by column or for all. An empty list says that no number is ever one.
    missing: dict[str, Codes] | Codes | None = None
    job_only: Codes = ()  # the columns and classes that only some jobs have
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: DateOrder | None = None
    # Whether one patient's rows or files may decide how another's are read. Never in a private run.
    infer: bool = True
    unconfirmed: bool = False  # marks a draft

    @field_validator("unconfirmed")
    @classmethod
    def _is_no_draft(cls, unconfirmed: bool) -> bool:
        if unconfirmed:
            raise ValueError("these settings are guesses; check each, then delete this line")
        return unconfirmed

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not the name of an encoding, such as cp1250") from None
        return name

    @property
    def folder(self) -> Path:
        return self.export.parent if self.export.is_file() else self.export

    def meanings(self, column: str) -> dict[str, tuple[str, ...]]:
        """The meanings of each of the site's words for a column."""
        given = self.words.get(column, {})
        return {word: (each,) if isinstance(each, str) else each for word, each in given.items()}

    @property
    def codes(self) -> dict[str, tuple[str, ...]]:
        """The site's codes for no value, by column or under `EVERY_COLUMN`."""
        if isinstance(self.missing, dict):
            return self.missing
        return {EVERY_COLUMN: self.missing} if self.missing else {}

    def moved_to(self, folder: Path) -> Self:
        """Return settings for this device's files in `folder`, with a sheet that we wrote.

        The device's settings, the encoding and the date order are kept. The rest are reset.
        """
        ours = ExportSettings(
            export=folder, encoding=self.encoding, date_order=self.date_order, missing=()
        )
        return self.model_copy(update=dict(ours))


class Choices(Spec):
    """Settings that a person has chosen, to add to those that an export has."""

    columns: dict[str, str] = {}
    words: dict[str, dict[str, str]] = {}
    exclusions: dict[str, ExclusionRole] = {}
    missing: dict[str, tuple[str, ...]] = {}

    def applied_to(self, settings: ExportSettings) -> ExportSettings:
        """A word keeps its earlier meanings after the new one, since other jobs may need them."""
        words = {column: dict(own) for column, own in settings.words.items()}
        for column, chosen in self.words.items():
            earlier = settings.meanings(column)
            for word, meaning in chosen.items():
                word = next((each for each in earlier if fold(each) == fold(word)), word)
                kept = tuple(each for each in earlier.get(word, ()) if each != meaning)
                both = (*kept, meaning) if meaning == UNKNOWN else (meaning, *kept)
                words.setdefault(column, {})[word] = both if kept else meaning
        columns, exclusions = settings.columns | self.columns, settings.exclusions | self.exclusions
        missing = settings.codes | self.missing if self.missing else settings.missing
        return settings.model_copy(
            update={
                "columns": columns,
                "words": words,
                "exclusions": exclusions,
                "missing": missing,
            }
        )
