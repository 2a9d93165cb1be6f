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
    """An example with its label and loss weight for each target."""

    example: Example
    labels: dict[str, float]
    weights: dict[str, float]


@dataclass(frozen=True)
class Batch:
    """Samples stacked into tensors, whose first axis is the cases."""

    inputs: dict[str, Tensor]  # the examples, stacked
    labels: dict[str, Tensor]  # by target, (cases,): the class index, or the value
    weights: dict[str, Tensor]  # by target, (cases,): the loss weight; 0 for a missing label
