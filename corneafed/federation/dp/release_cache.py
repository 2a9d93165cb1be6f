"""Stores a private run's noisy answers until it ends, so that no release is noised twice.

An exact run stores no answers, because its snapshot reproduces the same sums. Both kinds of run
store their attempt ids, so that no mask is used twice, even after a restart.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from corneafed.common.spec import Spec, pack, unpack
from corneafed.common.stored import write_state
from corneafed.federation.secure_aggregation import Words


class _Answer(Spec):
    arrays: tuple[Words, ...]


class ReleaseCache:
    """One run's releases and attempt ids. Without a folder, only the last answer is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        files = folder.glob("*.answer") if folder else ()
        self._last: dict[bytes, Sequence[Words]] = {}  # a large answer is sent in several chunks
        self._counts = Counter(file.name.partition("-")[0] for file in files)
        self._attempts: set[str] = set()

    def claim_attempt(self, attempt: str) -> bool:
        """Record an attempt id. Return False if it has been used before."""
        file = self._folder and self._folder / "attempts" / _tag(attempt)
        if attempt in self._attempts or (file and file.exists()):
            return False
        self._attempts.add(attempt)
        if file:
            write_state(file, b"")
        return True

    def releases(self, purpose: str) -> int:
        """Return how many releases have been made for `purpose`."""
        return self._counts[_tag(purpose)]

    def recall(self, purpose: str, digest: bytes) -> Sequence[Words] | None:
        """Return the stored answer to the query with this digest, or None."""
        if digest not in self._last and (file := self._file(purpose, digest)) and file.exists():
            self._last = {digest: unpack(_Answer, file.read_bytes()).arrays}
        return self._last.get(digest)

    def keep(self, purpose: str, digest: bytes, arrays: Sequence[Words]) -> None:
        """Store the answer to the query with this digest, and count it as a release."""
        self._counts[_tag(purpose)] += 1
        if file := self._file(purpose, digest):
            write_state(file, pack(_Answer(arrays=tuple(arrays))))
        self._last = {digest: arrays}

    def _file(self, purpose: str, digest: bytes) -> Path | None:
        return self._folder and self._folder / f"{_tag(purpose)}-{digest.hex()[:32]}.answer"


def _tag(text: str) -> str:
    """Hash text from the coordinator, which need not be a legal file name."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]
