"""Which run made a model, and when."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from corneafed.common.errors import InputError
from corneafed.common.files import write_atomic
from corneafed.common.spec import Spec
from corneafed.common.text import MEGABYTE, read_bytes
from corneafed.evaluation.results import TaskResult

ORIGIN = "run.json"


class ModelOrigin(Spec):
    """It is kept beside `model.json`, so that the same data still give the same model file."""

    job_id: str | None = None
    date: str | None = None
    title: str | None = None

    @classmethod
    def of(cls, result: TaskResult) -> Self:
        return cls(job_id=result.job_id, date=result.date, title=result.details.title)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model's folder. Up to release 0.3.0, it says nothing of its run."""
        if not (file := folder / ORIGIN).exists():
            return cls()
        try:
            return cls.model_validate_json(read_bytes(file, limit=MEGABYTE))
        except ValidationError as error:
            raise InputError(f"{file} is damaged. Copy the model again, or delete it.") from error

    def save(self, folder: Path) -> None:
        write_atomic(folder / ORIGIN, self.model_dump_json(indent=1).encode())

    def __str__(self) -> str:
        """A sentence, or nothing if the run is not known."""
        title = f" ({self.title})" if self.title else ""
        return f"The model is from run {self.job_id} of {self.date}{title}." if self.job_id else ""
