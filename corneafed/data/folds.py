"""Assigns patients to folds for training, model selection and testing."""

import hmac

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec

FOLDS = 5
TEST, VALIDATION = 0, 1


def fold_of(patient: str, key: bytes) -> int:
    """Return a patient's fold. It is a keyed hash, so it never changes as the export grows."""
    return int.from_bytes(hmac.digest(key, patient.encode(), "sha256")[:8]) % FOLDS


class FoldScheme(Spec):
    """How a run uses the folds.

    By default, every patient is scored by a model fitted without them. With `holds_out`, the test
    and validation folds are excluded from training instead. A last fit then takes them in, while
    they are still scored by models that did not see them.
    """

    holds_out: bool = False
    validates: bool = True  # a private run selects nothing, so it trains on the validation fold
    last_fit: bool = False

    @property
    def starts_over(self) -> bool:
        """Whether this is a last fit that keeps nothing of the first, not even its classes."""
        return self.last_fit and not self.holds_out

    @property
    def held_out(self) -> list[int]:
        """The folds that the scored model was not trained on."""
        if not self.holds_out:
            return []
        return [TEST, VALIDATION] if self.validates else [TEST]

    @property
    def training(self) -> list[int]:
        """The folds that the model is fitted on."""
        return [fold for fold in range(FOLDS) if self.last_fit or fold not in self.held_out]

    @property
    def choosing(self) -> list[int]:
        """The folds that are used for model selection."""
        if not self.holds_out:
            return self.training
        return self.held_out if self.last_fit else [VALIDATION]

    @property
    def scored(self) -> list[int]:
        """The folds that the reported metrics come from."""
        return [TEST] if self.holds_out else self.training


def choose(losses: Floats) -> tuple[int, Ints]:
    """Select the option with the lowest loss, given `losses` of shape `(folds, options)`.

    Returns the best option overall, and a `(folds,)` array of the best with each fold left out.
    """
    total = losses.sum(axis=0)
    # Round, so that the order in which sites were summed cannot break a tie.
    return int(total.round(7).argmin()), np.argmin((total - losses).round(7), axis=1)
