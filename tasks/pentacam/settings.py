"""What a site can say about its Pentacam."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from tasks.exports.settings import ExportSettings, TypedPath

LABELS = 16  # the numbers printed on a colour bar

MapName = Literal["sagittal", "thickness", "front_elevation", "back_elevation"]


def _as_on_a_bar(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) not in (2, LABELS):
        raise ValueError(
            f"give the colour bar's {LABELS} numbers from top to bottom or, if they are evenly "
            "spaced, the top and bottom ones"
        )
    if not any(all(sign * (b - a) > 0 for a, b in pairwise(numbers)) for sign in (1, -1)):
        raise ValueError("a colour bar's numbers all rise, or all fall")
    return numbers


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


class PentacamSettings(ExportSettings):
    scales: dict[MapName, Annotated[tuple[float, ...], AfterValidator(_as_on_a_bar)]] = {}
    scales_from: Annotated[tuple[TypedPath, ...], BeforeValidator(_listed)] = ()
    # Advanced cones often fail the device's quality check, so leaving them out biases a cohort.
    failed_quality: Literal["keep", "leave-out"] = "keep"
    repeat_exams: Literal["first", "last"] | None = None
    name_cases_by_file: bool = False  # the device puts the patient's name in its file names

    @model_validator(mode="after")
    def _scales_have_an_example(self) -> Self:
        if self.scales and not self.scales_from:
            raise ValueError("`scales` needs `scales_from`: the screen that you read them from")
        return self
