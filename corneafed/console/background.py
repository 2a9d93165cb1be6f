"""Slow work, each piece in a process of its own, so that pages stay quick meanwhile.

python -m corneafed.console.background FOLDER MODULE:FUNCTION ARGUMENT...
"""

import json
import pkgutil
import shutil
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from corneafed.common.activity import Activity, Step, read_activity
from corneafed.common.errors import CorneafedError
from corneafed.common.folders import make_private
from corneafed.common.processes import ChildProcesses, end_with_parent
from corneafed.common.progress import Progress
from corneafed.common.stored import Stored, write_state

R = TypeVar("R", bound=Stored)

_REQUEST, _ACTIVITY, _RESULT, _FAILURE = "request.json", "activity.json", "result.json", "failure"


@dataclass(frozen=True)
class Workspace:
    """What a piece of work is given: a folder of its own, and ways to report."""

    folder: Path
    progress: Progress

    def finish(self, result: Stored) -> None:
        result.save(self.folder / _RESULT)


@dataclass(frozen=True)
class WorkStatus(Generic[R]):
    """How far a piece of work has got. It has ended once it has a result or a failure."""

    result: R | None = None
    failure: str | None = None
    steps: tuple[Step, ...] = ()


class Background:
    """Runs named pieces of work, and keeps their results in `folder`. They end with the console."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._running: dict[str, ChildProcesses] = {}
        self._changing = threading.RLock()

    def status(
        self, name: str, result: type[R], work: Callable[..., None], *arguments: str | Path
    ) -> WorkStatus[R]:
        """Report on `work(workspace, *arguments)`, and start it unless it is running or done."""
        folder = self.folder / name
        request = [f"{work.__module__}:{work.__name__}", *map(str, arguments)]
        with self._changing:
            asked = folder / _REQUEST
            if not asked.exists() or json.loads(asked.read_bytes()) != request:
                self.forget(name)
            crash = self._crash(name)  # first: a process that ends well has left its result
            if (folder / _RESULT).exists():
                return WorkStatus(result=result.load(folder / _RESULT))
            if (folder / _FAILURE).exists():
                return WorkStatus(failure=(folder / _FAILURE).read_text("utf-8"))
            if name not in self._running:
                self._start(name, request)
            return WorkStatus(failure=crash, steps=read_activity(folder / _ACTIVITY))

    def running(self) -> list[str]:
        """The names of the work that has a live process, oldest first."""
        with self._changing:
            return [name for name in self._running if not self._crash(name)]

    def forget(self, name: str) -> None:
        """End the work, and delete what it made."""
        with self._changing:
            with self._running.pop(name, ChildProcesses()):
                pass
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def end_all(self) -> None:
        with self._changing:
            while self._running:
                with self._running.popitem()[1]:
                    pass

    def _crash(self, name: str) -> str | None:
        try:
            self._running.get(name, ChildProcesses()).check()
        except CorneafedError as error:
            return str(error)
        return None

    def _start(self, name: str, request: list[str]) -> None:
        self.forget(name)
        make_private(self.folder.parent)
        write_state(self.folder / name / _REQUEST, json.dumps(request).encode())
        self._spawn(name, request)

    def _spawn(self, name: str, request: list[str]) -> None:
        folder = self.folder / name
        self._running[name] = children = ChildProcesses()
        children.start("The work", ["-m", __name__, folder, *request], folder / "log.txt", {})


def run_work(folder: Path, work: str, *arguments: str) -> None:
    """Call the function that `work` names, and leave an expected failure in `folder`."""
    try:
        pkgutil.resolve_name(work)(Workspace(folder, Activity(folder / _ACTIVITY)), *arguments)
    except (CorneafedError, OSError) as error:
        write_state(folder / _FAILURE, str(error).encode(errors="replace"))


if __name__ == "__main__":
    end_with_parent()
    run_work(Path(sys.argv[1]), *sys.argv[2:])
