"""State folders: private to their owner, and used by one process at a time."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from corneafed.common.errors import CorneafedError
from corneafed.common.files import delete_file, delete_folder, restrict_to_owner
from corneafed.common.resources import Resources


def make_private(folder: Path) -> None:
    """Create `folder` if necessary, and restrict it to its owner."""
    with _writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        restrict_to_owner(folder)
    require_writable(folder)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new private folder, and delete it afterwards, once ending processes let go of it."""
    folder = Path(tempfile.mkdtemp(prefix="corneafed-"))
    try:
        yield folder
    except BaseException:
        with suppress(OSError):  # it would hide the first error
            delete_folder(folder)
        raise
    delete_folder(folder)


def pages_folder() -> Path:
    """Return where a page about patients goes if no place is named. `client purge` deletes it.

    Call `make_private` before writing there.
    """
    return Resources.default().weights.with_name("pages")


def require_writable(folder: Path) -> None:
    """Raise `CorneafedError` unless a file can be written in `folder`."""
    # Not `tempfile`, which on Windows takes a refusal for a name in use, and tries for hours.
    probe = folder / f".probe-{secrets.token_hex(4)}"
    with _writing(folder):
        try:
            probe.write_bytes(b"?")
        finally:
            delete_file(probe)


@contextmanager
def exclusive_lock(lock: Path, *, otherwise: str, seconds: float = 2) -> Iterator[None]:
    """Hold a lock file, or raise with the message `otherwise` if another process holds it.

    The operating system releases the lock however the process ends.
    """
    require_writable(lock.parent)
    try:
        held = FileLock(lock).acquire(timeout=seconds)  # `is_held` may hold it briefly
    except Timeout as error:
        raise CorneafedError(otherwise) from error
    with held:
        yield


def is_held(lock: Path) -> bool:
    """Return whether some process holds the lock file."""
    try:
        with _writing(lock.parent), FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise
    except OSError as error:
        raise CorneafedError(
            f"The state folder {folder} cannot be written: {error.strerror}. It must be on a "
            "writable disk with free space, and belong to the user who runs corneafed."
        ) from error
