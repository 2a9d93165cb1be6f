"""Which sites a running job is waiting for, and why. It is kept in a file, for others to read."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from corneafed.common.activity import ProgressMirror, Step
from corneafed.common.progress import Progress
from corneafed.common.stored import StateError, Stored

TO_APPROVE, TO_ANSWER = "to approve the job", "to answer"


class _Awaited(Stored):
    sites: dict[str, str]


class Waits:
    """Records who is awaited, and shows a pause for each site that cannot answer."""

    def __init__(self, file: Path, progress: Progress) -> None:
        self._file = file
        self._pauses = ProgressMirror(progress)
        self._unapproved: Collection[str] = ()
        self._written: dict[str, str] | None = None
        self._write({})

    def for_approval(self, sites: Collection[str]) -> None:
        self._unapproved = sites
        self._write({})

    def for_replies(self, sites: Collection[str], blocked: Mapping[str, str]) -> None:
        """`blocked` says what each site that cannot reply must do first, such as "to connect"."""
        pauses = (f"Paused: waiting for {site} {need}" for site, need in blocked.items())
        self._pauses.show(Step(text=text) for text in pauses)
        answering = (site for site in sites if site not in self._unapproved)
        self._write({**dict.fromkeys(answering, TO_ANSWER), **blocked})

    def pause(self, text: str) -> None:
        self._pauses.show([Step(text=text)])

    def close(self) -> None:
        self._pauses.close()

    def _write(self, sites: dict[str, str]) -> None:
        if (sites := dict.fromkeys(self._unapproved, TO_APPROVE) | sites) != self._written:
            self._written = sites
            with suppress(OSError):  # a failed progress report must not stop the work
                _Awaited(sites=dict(sorted(sites.items()))).save(self._file)


def read_awaited(file: Path) -> dict[str, str]:
    """Return what a `Waits` last wrote: by site, a phrase that follows "waiting for it"."""
    try:
        return _Awaited.load(file).sites
    except (StateError, OSError):
        return {}
