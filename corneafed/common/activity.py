"""Progress written to a file, so that `status` and a simulation can show it from outside."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.progress import Advance, Progress, silent
from corneafed.common.spec import Spec
from corneafed.common.stored import StateError, Stored

_SECONDS_BETWEEN_WRITES = 1.0


class Step(Spec):
    """One piece of work in progress. `total` is None if its length is unknown."""

    text: str
    done: int = 0
    total: int | None = None

    def __str__(self) -> str:
        return f"{self.text}: {self.done} of {self.total}" if self.total else self.text


class _Steps(Stored):
    steps: tuple[Step, ...]


class Activity:
    """A `Progress` that also writes the current steps to a file."""

    def __init__(self, file: Path, progress: Progress = silent) -> None:
        self._file = file
        self._progress = progress
        self._steps: dict[object, Step] = {}
        self._write()

    @contextmanager
    def __call__(self, text: str, total: int | None) -> Iterator[Advance]:
        key = object()
        self._steps[key] = Step(text=text, total=total)
        self._write()

        def advance(done: int) -> None:
            advance_display(done)
            self._steps[key] = Step(text=text, done=self._steps[key].done + done, total=total)
            if total and time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
                self._write()

        try:
            with self._progress(text, total) as advance_display:
                yield advance
        finally:
            del self._steps[key]
            self._write()

    def _write(self) -> None:
        self._written_at = time.monotonic()
        with suppress(OSError):  # a failed progress report must not stop the work
            _Steps(steps=tuple(self._steps.values())).save(self._file)


def read_activity(file: Path) -> tuple[Step, ...]:
    """Return the steps that an `Activity` wrote, or none if the file is missing or damaged."""
    try:
        return _Steps.load(file).steps
    except (StateError, OSError):
        return ()


@dataclass
class _Bar:
    stack: ExitStack
    advance: Advance
    done: int = 0


class ProgressMirror:
    """Shows the polled steps of another process as progress bars in this one."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._bars: dict[tuple[str, int | None], _Bar] = {}

    def show(self, steps: Iterable[Step]) -> None:
        """Open, advance and close bars so that they match `steps`."""
        current = {(step.text, step.total): step.done for step in steps}
        for key in self._bars.keys() - current.keys():
            self._bars.pop(key).stack.close()
        for key, done in current.items():
            if key not in self._bars:
                stack = ExitStack()
                self._bars[key] = _Bar(stack, stack.enter_context(self._progress(*key)))
            bar = self._bars[key]
            bar.advance(done - bar.done)
            bar.done = done

    def close(self) -> None:
        self.show(())
