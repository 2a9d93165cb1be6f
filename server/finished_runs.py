"""Finds the results in the folders of finished runs, and names each run."""

from collections.abc import Sequence
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.path_names import distinct_name
from corneafed.evaluation.results import TaskResult
from corneafed.server.run_folder import METRICS, MODEL, read_result


def finished_runs(paths: Sequence[Path]) -> list[tuple[str, TaskResult]]:
    """Return each task's result at each path, under the shortest name that tells runs apart.

    A path is a run's folder, its model's folder, or its `metrics.json`.
    """
    seen: dict[Path, Path] = {}
    found: list[tuple[Path, TaskResult]] = []
    for path in paths:
        for file in _metrics_files(path):
            if file in seen:
                raise InputError(f"{seen[file]} and {path} hold the same run. Name each once.")
            seen[file], result = path, read_result(file)
            named = file.parent if file.name == METRICS else file
            found.append((named.parent if _is_task_folder(named, result) else named, result))
    folders = {folder for folder, _ in found}
    return [(distinct_name(folder, folders), result) for folder, result in found]


def _metrics_files(path: Path) -> list[Path]:
    whole = path.resolve()
    beside = [whole.parent / METRICS] if whole.name == MODEL else []
    for file in (whole, whole / METRICS, *beside):
        if file.is_file():
            return [file]
    if files := sorted(whole.glob(f"*/{METRICS}")):
        return files
    cause = f"it has no {METRICS}" if path.exists() else "it does not exist"
    raise InputError(f"{path} is not a finished run: {cause}.")


def _is_task_folder(folder: Path, result: TaskResult) -> bool:
    """Whether it is one task's part of a job's folder, which then gives the name."""
    return folder.name == result.task and result.job_tasks != 1
