"""How a process reaches a SuperLink or SuperNode on its own machine.

Flower leaves its Control API open to whoever reaches the port. Here every local API listens on
loopback and requires a secret. The server publishes both in a file that only its owner can read.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from corneafed.common.files import OWNER_ONLY, read_file, write_atomic
from corneafed.flower.polling import Backoff

LOOPBACK = "127.0.0.1"
SECRET_HEADER = "x-corneafed-secret"


@dataclass(frozen=True)
class Endpoint:
    """The loopback port of a local API, and the secret that it requires."""

    port: int
    secret: str

    def write(self, file: Path) -> None:
        write_atomic(file, json.dumps(asdict(self)).encode(), mode=OWNER_ONLY)

    @classmethod
    def wait_for(cls, file: Path, while_waiting: Callable[[], None] = lambda: None) -> Self:
        """Read the endpoint from `file`, as soon as its server has written it."""
        return cls(**json.loads(read_when_published(file, while_waiting)))


def read_when_published(file: Path, while_waiting: Callable[[], None] = lambda: None) -> bytes:
    """Wait for `file` to exist and read it. `while_waiting` may raise to abort the wait."""
    backoff = Backoff(longest=0.2)
    while not file.exists():
        while_waiting()
        backoff.wait()
    return read_file(file)
