"""The audit log: a line of JSON for each reply, written before it leaves, and for each decision.

Every record holds the hash of all that came before it, and the ledger holds the hash of the last.
So a log that was edited, cut short or deleted no longer fits.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.files import OWNER_ONLY, retry_if_in_use
from corneafed.common.spec import Spec
from corneafed.common.stored import DURABLE, Stored


class AuditRecord(Stored):
    """What was asked of the site and the size and hash of its reply, or what a person did."""

    time: str
    job: str | None = None
    task: str | None = None
    query: tuple[str, ...]  # the kind of each query answered, or of the message or decision
    refusal: str | None = None
    reason: str | None = None  # that a person gave for declining
    size: int = 0
    sha256: str = ""  # of the reply, or of the summary that a person decided on
    epsilon: float | str | None = None  # the run's reservation, or "unbounded"; None if no sum left
    person: str | None = None  # the account that made a decision; None for a reply
    previous: str | None = None  # the chain's hash so far; None from before there was a chain


class AuditAnchor(Spec):
    """Where the log ended when it was last written, and the chain's hash there."""

    size: int = 0  # in bytes
    head: str = ""
    modified: int | None = None  # the file's time in nanoseconds; None before 0.4
    whole: bool = False  # whether the log fitted its chain then


@dataclass(frozen=True)
class AuditLog:
    """An append-only file of `AuditRecord` lines."""

    path: Path

    def append(self, record: AuditRecord, anchor: AuditAnchor) -> AuditAnchor:
        """Add a record after `anchor`, and return the new anchor.

        The chain goes on from the anchor, not from the file, so a gap stays visible for good.
        """
        whole = anchor.whole if self._is_untouched(anchor) else self.fault(anchor) is None
        self.path.touch(OWNER_ONLY)
        with retry_if_in_use(lambda: self.path.open("a+b")) as file:
            file.seek(anchor.size)
            head = anchor.head
            # Records past the anchor are from a crash between the two writes, or older than it.
            for line, unanchored in _records(file):
                if unanchored and unanchored.previous in (head, head if anchor.size else None):
                    head = _linked(head, line)
            line = record.model_copy(update={"previous": head}).model_dump_json().encode()
            # The newline comes first, so that a line truncated by a crash cannot corrupt the next.
            file.write(b"\n" + line)
            file.flush()
            if DURABLE.get():
                os.fsync(file.fileno())
            size = file.tell()
        modified = self.path.stat().st_mtime_ns  # Windows settles it when the file is closed
        return AuditAnchor(size=size, head=_linked(head, line), modified=modified, whole=whole)

    def is_known_whole(self, anchor: AuditAnchor) -> bool:
        """Whether the log was whole at `anchor`, and its size and time show no write since.

        It reads no record, so it misses an edit that restores both, which `fault` finds.
        """
        return anchor.whole and self._is_untouched(anchor)

    def read(self, start: int = 0, end: int | None = None) -> Iterator[AuditRecord | None]:
        """Yield the records that begin in a range of bytes, with None for one that is damaged."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            if start > 0:  # skip the rest of a line that began earlier
                file.seek(start - 1)
                file.readline()
            while (end is None or file.tell() < end) and (line := file.readline()):
                yield from (record for _, record in _records([line]))

    def fault(self, anchor: AuditAnchor) -> str | None:
        """Say how the log fails to fit its chain and `anchor`, or return None if it is whole."""
        if not self.path.exists():
            return f"The audit log {self.path} is missing."
        head, chained, anchored = "", False, not anchor.head
        with retry_if_in_use(lambda: self.path.open("rb")) as file:
            for line, record in _records(file):
                if record is None:  # if it was once a record, the next one will not fit
                    continue
                chained = chained or record.previous is not None
                if chained and record.previous != head:
                    return (
                        f"The audit log {self.path} was edited, or has lost records, before its "
                        f"record of {record.time}."
                    )
                head = _linked(head, line)
                anchored = anchored or head == anchor.head
        return (
            None if anchored else f"The audit log {self.path} was edited or cut short at its end."
        )

    def _is_untouched(self, anchor: AuditAnchor) -> bool:
        if not self.path.exists():
            return False
        status = self.path.stat()
        return (status.st_size, status.st_mtime_ns) == (anchor.size, anchor.modified)


def _records(lines: Iterable[bytes]) -> Iterator[tuple[bytes, AuditRecord | None]]:
    for line in filter(None, (each.removesuffix(b"\n") for each in lines)):
        try:
            yield line, AuditRecord.model_validate_json(line)
        except ValueError:
            yield line, None


def _linked(head: str, line: bytes) -> str:
    return hashlib.sha256(head.encode() + line).hexdigest()
