"""Where a job's results go. Nothing that is already there is ever replaced."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from safetensors import SafetensorError

from corneafed.common.errors import InputError
from corneafed.common.files import delete_file, write_atomic
from corneafed.common.spec import Migration, Spec, pack, unpack
from corneafed.common.text import MEGABYTE, read_bytes
from corneafed.evaluation.results import TaskResult
from corneafed.report.manuscript import write_manuscript
from corneafed.report.page import render
from corneafed.studies.model_card import CARD, model_card
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.registry import registry
from corneafed.studies.saved_model import Model, fingerprint

REPORT, METRICS, MODEL, MANUSCRIPT = "report.html", "metrics.json", "model", "manuscript"
LOCAL = "local-do-not-share"  # ends the name of the folder of what a real site keeps to itself
_CLAIM, _CHECKPOINTS = ".running", ".checkpoints"
_LARGEST_METRICS = 50 * MEGABYTE

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class RunFolder:
    """The output folder of a job: models, reports, metrics and checkpoints."""

    path: Path
    several: bool  # whether the job has several tasks, each in a folder of its own

    def checkpoints(self, task: str) -> Path:
        return self.path / _CHECKPOINTS / task

    def save(self, model: Model | None, result: TaskResult, *, weights: Path) -> None:
        """Write a finished task's model, report, manuscript and metrics.

        `weights` is the store of backbones.
        """
        folder = self._of(result.task)
        if model is not None:
            model.save(folder / MODEL, weights=weights)
            write_atomic(folder / MODEL / CARD, model_card(model, result).encode())
            ModelOrigin.of(result).save(folder / MODEL)
        write_atomic(folder / REPORT, render([result]).encode())
        write_manuscript(folder / MANUSCRIPT, result)
        # Last, since it marks the task as done.
        write_atomic(folder / METRICS, result.model_dump_json(indent=1).encode())

    def saved(self, task: str) -> TaskResult | None:
        """Return the task's result if it has finished."""
        file = self._of(task) / METRICS
        if not file.exists():
            return None
        try:
            return read_result(file)
        except InputError as error:
            raise InputError(
                f"{error} Replace it with the copy in a site's results folder. If no site has "
                f"one, delete it, and {task} is run again."
            ) from error

    def fingerprint(self, task: str) -> str | None:
        """Return the fingerprint of the task's model, or None if it trained none."""
        folder = self._of(task) / MODEL
        return fingerprint(folder) if folder.exists() else None

    def files(self, task: str | None) -> dict[str, Path]:
        """Return the files for the task's sites by relative name, or for None the job's report.

        The manuscript stays here, as does whatever else a person has put in the folder.
        """
        if task is None:
            return {REPORT: self.path / REPORT} if self.several else {}
        folder = self._of(task)
        model = (
            each
            for ending in ("json", "safetensors")
            for each in (folder / MODEL).rglob(f"*.{ending}")
        )
        files = (*model, folder / MODEL / CARD, folder / METRICS, folder / REPORT)
        return {file.relative_to(self.path).as_posix(): file for file in files if file.exists()}

    def summarise(self, results: Sequence[TaskResult], skipped: Sequence[str]) -> None:
        """Write the combined report of a job with several tasks."""
        if self.several:
            write_atomic(self.path / REPORT, render(results, skipped).encode())

    def keep(self, name: str, spec: Spec) -> None:
        """Store `spec` under `name` until the job has finished."""
        write_atomic(self.path / _CHECKPOINTS / f"{name}.kept", pack(spec, checksum=True))

    def recall(self, name: str, cls: type[S], migrate: Migration) -> S | None:
        """Load what `keep` stored under `name`, or return None if there is nothing."""
        if not (file := self.path / _CHECKPOINTS / f"{name}.kept").exists():
            return None
        try:
            return unpack(cls, file.read_bytes(), registry(), migrate)
        except (ValueError, KeyError, SafetensorError) as error:
            raise InputError(f"{file} is damaged, or is from another corneafed.") from error

    def claim(self, *, exact: bool) -> None:
        """Create the folder and reserve it for this job. It must be new or empty.

        The results of an `exact` job are personal data, so only its owner may read them.
        """
        refuse_existing(self.path)
        try:
            self.path.mkdir(0o700 if exact else 0o777, parents=True, exist_ok=True)
            if exact:
                with suppress(PermissionError):  # a mounted folder may belong to someone else
                    self.path.chmod(0o700)
            (self.path / _CLAIM).touch(exist_ok=False)  # so that two runs cannot share it
        except OSError as error:
            raise InputError(f"The folder {self.path} cannot be used: {error.strerror}.") from error

    def release(self) -> None:
        """Delete the checkpoints and the claim, after which the job cannot be resumed."""
        shutil.rmtree(self.path / _CHECKPOINTS, ignore_errors=True)
        delete_file(self.path / _CLAIM)

    def _of(self, task: str) -> Path:
        return self.path / task if self.several else self.path


def read_result(file: Path) -> TaskResult:
    """Load the `metrics.json` of this or any earlier release. Raises `InputError`."""
    try:
        return TaskResult.model_validate_json(read_bytes(file, limit=_LARGEST_METRICS))
    except ValidationError as error:
        raise InputError(f"{file} is damaged, or is from a later corneafed.") from error


def local_folder(run: Path) -> Path:
    """Return the folder for a run's records about patients. It is beside the run, never in it."""
    run = run.resolve()
    return run.with_name(f"{run.name}-{LOCAL}")


def refuse_existing(path: Path) -> None:
    """Raise `InputError` unless `path` is absent or an empty folder."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and a run never replaces one. Name a new folder.")


@contextmanager
def new_run_folder(path: Path, *, several: bool, exact: bool = True) -> Iterator[RunFolder]:
    """Claim a folder for the block. If the block saves nothing, a new folder is removed again."""
    folder, existed = RunFolder(path, several), path.exists()
    folder.claim(exact=exact)
    try:
        yield folder
    finally:
        folder.release()
        if not existed:
            with suppress(OSError):
                path.rmdir()
