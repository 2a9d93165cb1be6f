"""Leaving out of the fusion a member whose input is unlike anything that it was trained on."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.evaluation.predictions import Predictions

# Standard deviations from the training mean. One such feature makes an input unfamiliar, so the
# test needs only the means and spreads that a model holds anyway.
FAMILIAR_WITHIN = 5.0


class MemberPredictions(Predictions):
    """A saved model's outputs, and for each guarded member the cases that are unfamiliar to it."""

    def __init__(self) -> None:
        super().__init__()
        self.unfamiliar: dict[str, Bools] = {}

    @classmethod
    def end_to_end(cls, parts: Sequence[Self]) -> Self:
        whole = cls()
        for target, members in parts[0].items():
            whole[target] = {m: np.vstack([part[target][m] for part in parts]) for m in members}
        for member in parts[0].unfamiliar:
            whole.unfamiliar[member] = np.concatenate([part.unfamiliar[member] for part in parts])
        return whole

    def trusted(self, target: str) -> dict[str, Floats]:
        """Members' outputs, NaN where one is left out. A case never loses its last members."""
        outputs = self[target]
        present = {name: ~np.isnan(rows[:, 0]) for name, rows in outputs.items()}
        guarded = [name for name in outputs if name in self.unfamiliar]
        # Where half of a case's inputs are odd, its device is set up differently, and the others
        # may differ in ways that do not show.
        odd = sum(self.unfamiliar[name] for name in guarded)
        widespread = 2 * odd >= sum(present[name] for name in guarded)
        kept = present | {
            name: present[name] & ~(self.unfamiliar[name] | widespread) for name in guarded
        }
        none_left = ~np.any(list(kept.values()), axis=0)
        return {
            name: np.where((kept[name] | none_left)[:, None], rows, np.nan)
            for name, rows in outputs.items()
        }
