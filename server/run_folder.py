"""Where a job's results go. Nothing that is already there is ever replaced."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from core.errors import InputError
from core.files import write_whole
from core.learning.results import TaskResult
from core.report.page import render
from tasks.model import Model

REPORT, METRICS, MODEL = "report.html", "metrics.json", "model"
_CLAIM, _CHECKPOINTS = ".running", ".checkpoints"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    several: bool  # tasks, each in a folder of its own

    def checkpoints(self, task: str) -> Path:
        return self.path / _CHECKPOINTS / task

    def save(self, model: Model, result: TaskResult, *, weights: Path) -> None:
        folder = self.path / result.task if self.several else self.path
        model.save(folder / MODEL, weights=weights)
        write_whole(folder / METRICS, result.model_dump_json(indent=1).encode())
        write_whole(folder / REPORT, render([result]).encode())

    def summarise(self, results: Sequence[TaskResult], skipped: Sequence[str]) -> None:
        if self.several:
            write_whole(self.path / REPORT, render(results, skipped).encode())


def refuse_existing(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and a run never replaces one. Name a new folder.")


@contextmanager
def new_run_folder(path: Path, *, several: bool) -> Iterator[RunFolder]:
    """A run that fails before it has saved anything leaves no folder behind."""
    refuse_existing(path)
    existed = path.exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / _CLAIM).touch(exist_ok=False)  # so that two runs cannot share it
    except OSError as error:
        raise InputError(f"The folder {path} cannot be used: {error.strerror}.") from error
    try:
        yield RunFolder(path, several)
    finally:
        shutil.rmtree(path / _CHECKPOINTS, ignore_errors=True)
        (path / _CLAIM).unlink()
        if not existed:
            with suppress(OSError):
                path.rmdir()
