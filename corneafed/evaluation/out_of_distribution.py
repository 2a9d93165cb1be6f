"""Excluding a member from the fusion for cases whose input is unfamiliar (out of distribution)."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.evaluation.predictions import Predictions

# In standard deviations from the training mean. One feature beyond it makes an input unfamiliar,
# so the test needs only the means and standard deviations that a model holds anyway.
FAMILIAR_WITHIN = 5.0


class Cause(StrEnum):
    """Why a case gets no answer. The values are shown to users."""

    REJECTED = "an input cannot be used"
    UNFAMILIAR = "its input is unlike those that the model was trained on"
    TOO_LITTLE = "too few of the model's inputs are there"


class MemberPredictions(Predictions):
    """A saved model's predictions, with what it could not vouch for."""

    def __init__(self) -> None:
        super().__init__()
        # By member, masks `(cases,)`: it found its input unfamiliar; it is left out of the fusion.
        self.unfamiliar: dict[str, Bools] = {}
        self.excluded: dict[str, Bools] = {}
        # For each case: by input, why it was not used; and why there is no answer, as a sentence
        # and as a category.
        self.rejected: list[dict[str, str]] = []
        self.withheld: list[str | None] = []
        self.causes: list[Cause | None] = []

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the predictions of consecutive batches of cases."""
        joined = cls()
        for target, members in parts[0].items():
            joined[target] = {m: np.vstack([part[target][m] for part in parts]) for m in members}
        for member in parts[0].unfamiliar:
            joined.unfamiliar[member] = np.concatenate([part.unfamiliar[member] for part in parts])
        for member in parts[0].excluded:
            joined.excluded[member] = np.concatenate([part.excluded[member] for part in parts])
        for part in parts:
            joined.rejected += part.rejected
            joined.withheld += part.withheld
            joined.causes += part.causes
        return joined

    def exclude(self, member: str, cases: Bools) -> None:
        """Leave the member out of the fusion for the cases in a mask `(cases,)`."""
        self.excluded[member] = self.excluded.get(member, False) | cases

    def present(self, member: str) -> Bools:
        """A mask `(cases,)` of those for which the member predicts any target."""
        rows = [members[member] for members in self.values() if member in members]
        return np.any([~np.isnan(each[:, 0]) for each in rows], axis=0)

    def trusted(self, target: str) -> dict[str, Floats]:
        """Each member's predictions `(cases, outputs)`, with NaN where it is excluded."""
        return {
            name: np.where(self.excluded[name][:, None], np.nan, rows)
            if name in self.excluded
            else rows
            for name, rows in self[target].items()
        }
