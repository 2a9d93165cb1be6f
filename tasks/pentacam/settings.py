"""What a site can say about its Pentacam."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator

from tasks.exports.settings import ExportSettings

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


class PentacamSettings(ExportSettings):
    scales: dict[MapName, Annotated[tuple[float, ...], AfterValidator(_as_on_a_bar)]] = {}
    # Advanced cones often fail the device's quality check, so leaving them out biases a cohort.
    failed_quality: Literal["keep", "leave-out"] = "keep"
    repeat_exams: Literal["first", "last"] | None = None
    name_cases_by_file: bool = False  # the device puts the patient's name in its file names
