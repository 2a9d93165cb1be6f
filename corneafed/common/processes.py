"""Child processes that never outlive their parent."""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from corneafed.common.errors import CorneafedError

T = TypeVar("T")
R = TypeVar("R")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class _Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def exit_message(self) -> str:
        status = self.process.returncode
        if status < 0:
            hint = ", which often means that memory ran out" if status == -9 else ""
            return f"{self.name} was killed by signal {-status}{hint}."
        last_line = self.log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return f"{self.name} stopped with status {status}. Its log ends: {last_line}"


class ChildProcesses:
    """Python processes that are killed on leaving the `with` block.

    Each child must call `end_with_parent`, as one from `launching` does, so that it also exits if
    the parent crashes.
    """

    def __init__(self) -> None:
        self.started: list[_Child] = []

    def start(
        self, name: str, arguments: Sequence[str | Path], log: Path, variables: Mapping[str, str]
    ) -> None:
        """Run Python with `arguments` and extra environment `variables`, writing to `log`."""
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PYTHONIOENCODING": "utf-8", **variables},
            )
        self.started.append(_Child(name, process, log))

    def check(self) -> None:
        """Raise if any child has exited, naming the earliest started of those that have."""
        for child in self.started:
            if child.process.poll() is not None:
                raise CorneafedError(child.exit_message())

    def kill(self) -> None:
        for child in self.started:
            child.process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
        for child in self.started:
            child.process.communicate()


def launching(function: str, *paths: Path) -> list[str | Path]:
    """Return the arguments of a child that calls `function`, given as MODULE:NAME, with `paths`."""
    return ["-m", "corneafed.common.launch", function, *paths]


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off all that a program loads at its start, now and later.

    It would take a fifth of the time of the imports, and find almost nothing.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def thread_limit(threads: int) -> dict[str, str]:
    """Return environment variables that limit the threads of numpy and torch at import."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_every_core(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `work` over threads, within any `thread_limit`. It should release the GIL."""
    from threadpoolctl import threadpool_limits

    limit = os.environ.get(_THREAD_VARIABLES[0], "")
    threads = min(int(limit) if limit.isdecimal() else cores(), len(items))
    if threads < 2:
        return list(map(work, items))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def end_with_parent() -> None:
    """Exit this process when standard input closes, which happens however the parent ends."""
    # On Windows, a blocked read of descriptor 0 would stall the loading of native libraries.
    parent_pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(parent_pipe, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
