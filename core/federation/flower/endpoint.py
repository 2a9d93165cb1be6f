"""How a process reaches a SuperLink or SuperNode on its own machine.

Flower leaves its Control API open to whoever reaches the port. Here every local API listens on
loopback and demands a secret. The server publishes both in a file that only its owner can read.
"""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from core.federation.flower.polling import SHORTEST_WAIT

LOOPBACK = "127.0.0.1"
SECRET_HEADER = "x-corneafed-secret"


@dataclass(frozen=True)
class Endpoint:
    port: int
    secret: str

    def write(self, file: Path) -> None:
        publish(file, json.dumps(asdict(self)).encode())

    @classmethod
    def wait_for(cls, file: Path, while_waiting: Callable[[], None] = lambda: None) -> Self:
        return cls(**json.loads(read_when_published(file, while_waiting)))


def publish(file: Path, content: bytes) -> None:
    """Write a file that appears whole, and that only its owner can read."""
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(file)


def read_when_published(file: Path, while_waiting: Callable[[], None] = lambda: None) -> bytes:
    while not file.exists():
        while_waiting()
        time.sleep(SHORTEST_WAIT)
    return file.read_bytes()
