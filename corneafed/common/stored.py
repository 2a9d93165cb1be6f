"""The small files of a state folder: versioned JSON that only its owner can read."""

import datetime
import json
from pathlib import Path
from typing import Literal, Self

from corneafed.common.errors import CorneafedError
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import Spec

FORMAT = 1


class StateError(CorneafedError):
    """The state folder cannot be trusted, so its owner must not go on."""


class Stored(Spec):
    format: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = path.read_bytes()
            if json.loads(content)["format"] > FORMAT:
                raise StateError(f"{path} was written by a later corneafed: upgrade to read it.")
            return cls.model_validate_json(content)
        except FileNotFoundError as error:
            raise StateError(f"{path} is missing. Restore it from a backup.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise StateError(f"{path} is damaged. Restore it from a backup.") from error

    def save(self, path: Path) -> None:
        write_atomic(path, self.model_dump_json(indent=1).encode(), mode=OWNER_ONLY)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M:%SZ")
