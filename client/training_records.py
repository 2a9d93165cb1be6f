"""Which of a site's patients went into each model, so that its validation can leave them out.

The record stays at the site. The model and the job name no patient.
"""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import Field

from corneafed.common.files import move
from corneafed.common.stored import Stored
from corneafed.data.exports.identifiers import plain_id, spellings_of


class HashedPatients(Stored):
    """A set of patients, as salted hashes, so that no id is kept in clear. Test one with `in`."""

    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    patients: frozenset[str] = frozenset()

    def __contains__(self, patient: object) -> bool:
        return any(
            hashed_id(self.salt, each) in self.patients for each in spellings_of(str(patient))
        )

    def including(self, patients: Iterable[str]) -> Self:
        hashes = self.patients.union(hashed_id(self.salt, each) for each in patients)
        return self.model_copy(update={"patients": hashes})


class TrainingRecord(HashedPatients):
    """The patients of one training run."""


def hashed_id(salt: str, patient: str) -> str:
    return hmac.digest(salt.encode(), plain_id(patient).encode(), "sha256")[:12].hex()


@dataclass(frozen=True)
class TrainingRecords:
    """A folder of records, each named after its run, or its model once the run has finished."""

    folder: Path

    def begin(self, run: str, patients: Iterable[str]) -> None:
        """Record a run's patients before its first sum. A resumed run adds to its record."""
        record = self._load(self._of_run(run)) or TrainingRecord()
        record.including(patients).save(self._of_run(run))

    def finish(self, run: str, model: str) -> None:
        """File the run's record under `model`, the fingerprint of the model that it trained."""
        if self._of_run(run).exists():
            move(self._of_run(run), self.folder / f"{model}.json")

    def of(self, model: str) -> TrainingRecord | None:
        return self._load(self.folder / f"{model}.json")

    def _of_run(self, run: str) -> Path:
        return self.folder / f"run-{hashlib.sha256(run.encode()).hexdigest()[:32]}.json"

    @staticmethod
    def _load(file: Path) -> TrainingRecord | None:
        return TrainingRecord.load(file) if file.exists() else None
