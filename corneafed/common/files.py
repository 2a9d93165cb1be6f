"""Atomic file writes and file hashes."""

import hashlib
import os
import secrets
from pathlib import Path

OWNER_ONLY = 0o600


def write_atomic(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    """Write a file so that a crash or a full disk leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    partial.touch(mode, exist_ok=False)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_parent(path)
    except OSError as error:
        error.filename = str(path)  # a disk-full error has no file name of its own
        raise
    finally:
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
