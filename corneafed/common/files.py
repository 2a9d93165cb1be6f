"""Writing, reading, deleting and hashing files, safely on every system."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

OWNER_ONLY = 0o600

# Windows refuses to replace, delete or sometimes read a file that another process has open, as
# antivirus, a backup or our own console briefly may. These pauses add up to ten seconds.
_PAUSES = tuple(0.01 * 2**n for n in range(10)) if sys.platform == "win32" else ()
_IN_USE = (errno.EACCES, errno.ENOTEMPTY)  # a deleted file stays in its folder until it is closed


def retry_if_in_use(action: Callable[[], T]) -> T:
    """Call `action`, and again for a while if another process holds its file."""
    for pause in _PAUSES:
        try:
            return action()
        except OSError as error:
            if error.errno not in _IN_USE:
                raise
        time.sleep(pause)
    return action()


def read_file(path: Path) -> bytes:
    """Read a file that another process may be replacing."""
    return retry_if_in_use(path.read_bytes)


def move(source: Path, target: Path) -> None:
    """Rename a file or folder, replacing any file at `target`."""
    retry_if_in_use(lambda: source.replace(target))


def delete_file(path: Path) -> None:
    """Delete a file, if it exists."""
    retry_if_in_use(lambda: path.unlink(missing_ok=True))


def delete_folder(folder: Path) -> None:
    """Delete a folder, if it exists. A file that stays in use does not keep the others."""

    def delete() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder)

    retry_if_in_use(delete)


def restrict_to_owner(path: Path) -> None:
    """Keep other users out of a file or folder."""
    if sys.platform == "win32":
        from corneafed.common.windows_acl import restrict_to_user

        restrict_to_user(path)
    else:
        path.chmod(0o700 if path.is_dir() else OWNER_ONLY)


def forbid_changes_by_others(file: Path) -> None:
    """Restrict a file to its owner if every user may write it. No mode shows that on Windows."""
    if sys.platform == "win32" or file.stat().st_mode & stat.S_IWOTH:
        restrict_to_owner(file)


def write_atomic(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    """Write a file so that a crash or a full disk leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is cut, so that a path which just fits Windows' 260 characters can be written.
    partial = path.with_name(f".{path.name[:20]}.{secrets.token_hex(4)}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
        _sync_parent(path)
    except OSError as error:
        error.filename = str(path)  # a disk-full error has no file name of its own
        raise
    finally:
        with suppress(OSError):  # it would hide the error that left the file here
            partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_parent(path: Path) -> None:
    """Flush the folder so that a rename survives a power cut. Windows cannot open a folder."""
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
