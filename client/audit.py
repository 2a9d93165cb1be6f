"""The audit log: one line of JSON for each reply, written before the reply leaves the site."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.files import OWNER_ONLY
from corneafed.common.stored import Stored


class AuditRecord(Stored):
    """What was asked of the site, and the size and hash of its reply."""

    time: str
    job: str | None
    task: str | None
    query: tuple[str, ...]  # the kind of each query answered, or of the message
    refusal: str | None
    size: int
    sha256: str
    epsilon: float | str | None  # the run's reservation, or "unbounded"; None if no sum left


@dataclass(frozen=True)
class AuditLog:
    """An append-only file of `AuditRecord` lines."""

    path: Path

    def append(self, record: AuditRecord) -> None:
        self.path.touch(OWNER_ONLY)
        with self.path.open("ab") as file:
            # The newline comes first, so that a line truncated by a crash cannot corrupt the next.
            file.write(b"\n" + record.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())

    def read(self) -> Iterator[AuditRecord | None]:
        """Yield the records, oldest first, with None for a line that cannot be read."""
        for line in filter(None, self.path.read_bytes().split(b"\n")):
            try:
                yield AuditRecord.model_validate_json(line)
            except ValueError:
                yield None
