"""A private run's noisy answers, kept until it ends, so that no release is ever noised twice.

An exact run keeps no answers: its snapshot gives the same sums again. Both keep their attempts, so
that no mask is used twice, even after a restart.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import Spec, pack, unpack
from corneafed.federation.secure_aggregation import Words


class _Answer(Spec):
    arrays: tuple[Words, ...]


class ReleaseCache:
    """With no folder, answers are counted, and only the last is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        files = folder.glob("*.answer") if folder else ()
        self._last: dict[bytes, Sequence[Words]] = {}  # a large one leaves in several chunks
        self._counts = Counter(file.name.partition("-")[0] for file in files)
        self._attempts: set[str] = set()

    def first_sight(self, attempt: str) -> bool:
        file = self._folder and self._folder / "attempts" / _tag(attempt)
        if attempt in self._attempts or (file and file.exists()):
            return False
        self._attempts.add(attempt)
        if file:
            write_atomic(file, b"", mode=OWNER_ONLY)
        return True

    def releases(self, purpose: str) -> int:
        return self._counts[_tag(purpose)]

    def recall(self, purpose: str, asked: bytes) -> Sequence[Words] | None:
        if asked not in self._last and (file := self._file(purpose, asked)) and file.exists():
            self._last = {asked: unpack(_Answer, file.read_bytes()).arrays}
        return self._last.get(asked)

    def keep(self, purpose: str, asked: bytes, arrays: Sequence[Words]) -> None:
        self._counts[_tag(purpose)] += 1
        if file := self._file(purpose, asked):
            write_atomic(file, pack(_Answer(arrays=tuple(arrays))), mode=OWNER_ONLY)
        self._last = {asked: arrays}

    def _file(self, purpose: str, asked: bytes) -> Path | None:
        return self._folder and self._folder / f"{_tag(purpose)}-{asked.hex()[:32]}.answer"


def _tag(purpose: str) -> str:
    """A purpose is the coordinator's text, which need not be a legal file name."""
    return hashlib.sha256(purpose.encode()).hexdigest()[:16]
