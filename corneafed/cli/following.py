"""Follows a job that the server runs, for `server run` and `server resume`."""

import time
from collections.abc import Callable
from contextlib import closing

import typer

from corneafed.cli.terminal import errors, printable, progress_bars, summarise
from corneafed.common.activity import ProgressMirror
from corneafed.common.errors import CorneafedError, InputError
from corneafed.server import jobs
from corneafed.server.jobs import JobStatus
from corneafed.server.state import ServerState

_POLL_SECONDS = 0.2
_INTERRUPTED = 130
_RESUME = "`corneafed server resume` goes on from there."


def follow(state: ServerState, job: str, begin: Callable[[], object]) -> None:
    """Call `begin`, show the job until it ends, and print its results. Ctrl-C stops the job."""
    lines = _StepLines(state, job)
    try:
        begin()
        errors.print("The server runs this job. Ctrl-C stops it; closing this terminal does not.")
        status = _until_ended(state, job, lines)
    except KeyboardInterrupt:
        if state.current_job() == job:
            errors.print(stopped(jobs.stop(state, job)))
        raise typer.Exit(_INTERRUPTED) from None
    kind = InputError if status.bad_input else CorneafedError
    match status.state:
        case "finished":
            summarise(jobs.result(state, job), status.out)
        case "invalid":
            raise kind(status.cause)
        case "failed":
            raise kind(
                f"{status.cause}\nFinished work is kept in {status.out}. If the cause can be put "
                f"right, {_RESUME}"
            )
        case _:
            raise CorneafedError(stopped(status))


def stopped(status: JobStatus) -> str:
    """Say what became of a job that was told to stop."""
    if status.state == "finished":
        return f"The job had just finished. Its results are in {status.out}."
    return f"The job was stopped. Finished work is kept in {status.out}, and {_RESUME}"


def _until_ended(state: ServerState, job: str, lines: "_StepLines") -> JobStatus:
    with progress_bars() as progress, closing(ProgressMirror(progress)) as bars:
        while True:
            status = jobs.watch(state, job)
            if errors.is_terminal:
                bars.show(status.steps)
            else:
                lines.show(status)
            if status.state != "running":
                return status
            time.sleep(_POLL_SECONDS)


class _StepLines:
    """Prints a line for each step. The job's log has those that began and ended between polls."""

    def __init__(self, state: ServerState, job: str) -> None:
        self._log = state.step_log(job)
        self._read = self._log.stat().st_size if self._log.exists() else 0
        self._shown: list[str] = []

    def show(self, status: JobStatus) -> None:
        for text in self._logged():
            self._print(text)
        for step in status.steps:  # such as those that began before this command did
            if step.text not in self._shown:
                self._print(step.text)

    def _logged(self) -> list[str]:
        if not self._log.exists():
            return []
        with self._log.open("rb") as file:
            file.seek(self._read)
            *lines, unfinished = file.read().split(b"\n")
            self._read = file.tell() - len(unfinished)
        return [line.decode(errors="replace") for line in lines]

    def _print(self, text: str) -> None:
        if self._shown[-1:] != [text]:  # a step that repeats is printed once
            errors.print(printable(text))
            self._shown.append(text)
