"""A site's settings for its Pentacam export."""

import shutil
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from corneafed.common.errors import InputError
from corneafed.data.exports.files import ExportFiles, FileNameError, split_page
from corneafed.data.exports.settings import DateOrder, TypedPath
from corneafed.devices.device_reader import ReaderSettings

LABELS = 16  # the numbers printed on a colour bar

MapName = Literal["sagittal", "thickness", "front_elevation", "back_elevation"]


def _check_bar_numbers(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) not in (2, LABELS):
        raise ValueError(
            f"give the colour bar's {LABELS} numbers from top to bottom or, if they are evenly "
            "spaced, the top and bottom ones"
        )
    if not any(all(sign * (b - a) > 0 for a, b in pairwise(numbers)) for sign in (1, -1)):
        raise ValueError("a colour bar's numbers all rise, or all fall")
    return numbers


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


class PentacamSettings(ReaderSettings):
    """Export settings, plus the device's colour scales and how to choose among its exams."""

    scales: dict[MapName, Annotated[tuple[float, ...], AfterValidator(_check_bar_numbers)]] = {}
    scales_from: Annotated[tuple[TypedPath, ...], BeforeValidator(_as_list)] = ()
    # Advanced cones often fail the device's quality check, so leaving them out biases a cohort.
    failed_quality: Literal["keep", "leave-out"] = "keep"
    repeat_exams: Literal["first", "last"] | None = None
    table_date_order: DateOrder | None = None  # of the device's tables, if not as `date_order`
    name_cases_by_file: bool = False  # the device puts the patient's name in its file names

    @model_validator(mode="after")
    def _scales_have_an_example(self) -> Self:
        if self.scales and not self.scales_from:
            raise ValueError("`scales` needs `scales_from`: the screen that you read them from")
        return self

    def examples(self, files: ExportFiles) -> list[Path]:
        """The paths of the screens named in `scales_from`."""
        paths = []
        for name in self.scales_from:
            try:
                paths.append(files.find(str(name)))
            except FileNameError as error:
                raise InputError(f"`scales_from`: {name} {error}") from error
        return paths

    def moved_to(self, folder: Path) -> Self:
        """Also copies the example screens to `folder`, under names that are not read as exams."""
        examples = self.examples(ExportFiles(self.folder))
        names = []
        for number, (example, page) in enumerate(map(split_page, examples)):
            shutil.copyfile(example, folder / f"scales_from {number}")
            names.append(Path(f"scales_from {number}" + (f"#page={page}" if page else "")))
        return super().moved_to(folder).model_copy(update={"scales_from": tuple(names)})
