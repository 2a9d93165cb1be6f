"""Excluding a member from the fusion for cases whose input is unfamiliar (out of distribution)."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.evaluation.predictions import Predictions

# In standard deviations from the training mean. One feature beyond it makes an input unfamiliar,
# so the test needs only the means and standard deviations that a model holds anyway.
FAMILIAR_WITHIN = 5.0


class MemberPredictions(Predictions):
    """A saved model's predictions, with a mask of the unfamiliar cases for each guarded member."""

    def __init__(self) -> None:
        super().__init__()
        self.unfamiliar: dict[str, Bools] = {}
        # For each case: by input, why it was not used; and why there is no answer, as a sentence.
        self.rejected: list[dict[str, str]] = []
        self.withheld: list[str | None] = []

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the predictions of consecutive batches of cases."""
        joined = cls()
        for target, members in parts[0].items():
            joined[target] = {m: np.vstack([part[target][m] for part in parts]) for m in members}
        for member in parts[0].unfamiliar:
            joined.unfamiliar[member] = np.concatenate([part.unfamiliar[member] for part in parts])
        for part in parts:
            joined.rejected += part.rejected
            joined.withheld += part.withheld
        return joined

    def trusted(self, target: str) -> dict[str, Floats]:
        """Each member's predictions `(cases, outputs)`, with NaN where it is excluded.

        If a case would be left with no member, none is excluded.
        """
        outputs = self[target]
        present = {name: ~np.isnan(rows[:, 0]) for name, rows in outputs.items()}
        guarded = [name for name in outputs if name in self.unfamiliar]
        # If half of a case's inputs are unfamiliar, its device is set up differently, and the other
        # inputs may differ in ways that the test misses.
        unfamiliar = sum(self.unfamiliar[name] for name in guarded)
        widespread = 2 * unfamiliar >= sum(present[name] for name in guarded)
        kept = present | {
            name: present[name] & ~(self.unfamiliar[name] | widespread) for name in guarded
        }
        none_left = ~np.any(list(kept.values()), axis=0)
        return {
            name: np.where((kept[name] | none_left)[:, None], rows, np.nan)
            for name, rows in outputs.items()
        }
