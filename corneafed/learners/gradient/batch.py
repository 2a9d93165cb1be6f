"""The forms in which cases reach a network: example, labelled sample, batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Example = dict[str, np.ndarray]
"""One case as arrays. Every case gives the same names and shapes."""
PIXELS, NUMBERS = "pixels", "numbers"  # the usual names in an example


@dataclass(frozen=True)
class Sample:
    example: Example
    labels: dict[str, float]
    weights: dict[str, float]


@dataclass(frozen=True)
class Batch:
    inputs: dict[str, Tensor]  # the examples, stacked
    labels: dict[str, Tensor]  # by target: the class's position, or the value
    weights: dict[str, Tensor]  # by target: what each label counts for, 0 where it is missing
