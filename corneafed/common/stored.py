"""The small files of a state folder: versioned JSON that only its owner can read."""

import datetime
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Self

from corneafed.common.errors import CorneafedError
from corneafed.common.files import OWNER_ONLY, delete_file, read_file, write_atomic
from corneafed.common.spec import Migration, Spec

DURABLE = ContextVar("whether state must survive a crash", default=True)


class StateError(CorneafedError):
    """A state file is missing, damaged or too new, so the site or coordinator must stop."""


class Stored(Spec):
    """A spec that is saved as a JSON file with a format version."""

    format: int = 1  # when a subclass's fields change, increase this and add a migration

    @classmethod
    def current_format(cls) -> int:
        return cls.model_fields["format"].default

    @classmethod
    def load(cls, path: Path, migrate: Migration | None = None) -> Self:
        """Read the file, converting an older format with `migrate`. Raises `StateError`."""
        try:
            data = json.loads(read_file(path))
            if data["format"] > cls.current_format():
                raise StateError(f"{path} was written by a later corneafed: upgrade to read it.")
            return cls.model_validate(migrate(data) if migrate else data)
        except FileNotFoundError as error:
            raise StateError(f"{path} is missing. Restore it from a backup.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise StateError(f"{path} is damaged. Restore it from a backup.") from error

    def save(self, path: Path) -> None:
        write_state(path, self.model_dump_json(indent=1).encode())


def write_state(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read."""
    if DURABLE.get():
        write_atomic(path, content, mode=OWNER_ONLY)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        delete_file(path)  # some file systems flush a file that is overwritten
        path.touch(OWNER_ONLY)
        with path.open("ab") as file:
            file.write(content)


@contextmanager
def temporary_state() -> Iterator[None]:
    """Do not wait for the disk in this block, whose state will not outlive the process."""
    token = DURABLE.set(False)
    try:
        yield
    finally:
        DURABLE.reset(token)


def now(*, days_later: float = 0) -> str:
    """Return the UTC time as it is written in state files, in which later times sort last."""
    time = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days_later)
    return time.strftime("%Y-%m-%d %H:%M:%SZ")
