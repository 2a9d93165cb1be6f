"""Which patients train, which choose settings, and which are scored."""

import hmac

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec

FOLDS = 5
TEST, VALIDATION = 0, 1


def fold_of(patient: str, key: bytes) -> int:
    """A keyed hash, so that a patient's fold never moves as the export grows."""
    return int.from_bytes(hmac.digest(key, patient.encode(), "sha256")[:8]) % FOLDS


class FoldScheme(Spec):
    """Either every patient is scored by a model fitted without them, or two folds are held out."""

    holds_out: bool = False
    validates: bool = True  # a private run chooses nothing, so its validation fold can train

    @property
    def training(self) -> list[int]:
        held_out = (TEST, VALIDATION) if self.validates else (TEST,)
        return [fold for fold in range(FOLDS) if not (self.holds_out and fold in held_out)]

    @property
    def choosing(self) -> list[int]:
        return [VALIDATION] if self.holds_out else self.training

    @property
    def scored(self) -> list[int]:
        return [TEST] if self.holds_out else self.training


def choose(losses: Floats) -> tuple[int, Ints]:
    """From losses by fold and option: the best option, and for each fold the best without it."""
    total = losses.sum(axis=0)
    # Rounding keeps ties from being settled by the order in which sites were added.
    return int(total.round(7).argmin()), np.argmin((total - losses).round(7), axis=1)
