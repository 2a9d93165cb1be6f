"""The cells that the minimum applies to: an input, or a pseudo-input, within a class."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Ints
from corneafed.data.cases import Case, Target
from corneafed.federation.site_context import PATIENTS

HELD_OUT = "held-out fold "  # starts the name of the pseudo-input of a fold that is only scored
_LACKING, _OR = "no ", " or "


def lacking(inputs: Sequence[str]) -> str:
    """Return the name of a pseudo-input that a case has if it has none of `inputs`."""
    return _LACKING + _OR.join(inputs)


def of_whole_cases(name: str) -> bool:
    """Return whether suppressing `name` removes whole cases, rather than one of their inputs."""
    return name == PATIENTS or name.startswith((_LACKING, HELD_OUT))


def holds(case: Case, name: str) -> bool:
    """Return whether the case has the input or pseudo-input `name`."""
    if name.startswith(_LACKING):
        return not any(map(case.has, name.removeprefix(_LACKING).split(_OR)))
    return name == PATIENTS or case.has(name)


def size_of(target: Target) -> int:
    """Return how many class sums a target has. A numeric one is not summed by band."""
    return 1 if target.numeric else len(target.classes)


def cell_of_class(target: Target) -> Ints:
    """Map each class index, with the unlabelled last, to that of its sum: `(classes + 1,)`."""
    classes = np.arange(len(target.classes) + 1)
    return classes // len(target.classes) if target.numeric else classes
