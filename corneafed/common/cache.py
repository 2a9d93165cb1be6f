"""Features kept at the site, by the content of the input and the method that made them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from corneafed.common.errors import CorneafedError

_WAIT_SECONDS = 120  # simulated sites in separate processes share one cache


@dataclass(frozen=True)
class Cache:
    path: Path | None  # None keeps nothing

    def get(self, method: str, digests: Iterable[str]) -> dict[str, bytes]:
        select = "SELECT digest, value FROM features WHERE digest = ? AND method = ?"
        with self._open() as database:
            return dict(row for each in digests for row in database.execute(select, (each, method)))

    def digests(self, method: str) -> set[str]:
        with self._open() as database:
            rows = database.execute("SELECT digest FROM features WHERE method = ?", (method,))
            return {digest for (digest,) in rows}

    def put(self, method: str, values: Mapping[str, bytes]) -> None:
        with self._open() as database:
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?)",
                [(digest, method, value) for digest, value in values.items()],
            )

    def clear(self) -> None:
        """Rows are overwritten, not merely unlinked."""
        if self.path is not None and self.path.exists():
            with self._open() as database:
                database.execute("PRAGMA secure_delete = ON")
                database.execute("DELETE FROM features")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if self.path is not None and not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)  # features are patients' data
            with closing(sqlite3.connect(self.path or ":memory:", _WAIT_SECONDS)) as db, db:
                db.execute(
                    "CREATE TABLE IF NOT EXISTS features"
                    " (digest TEXT, method TEXT, value BLOB, PRIMARY KEY (digest, method))"
                )
                yield db
        except (sqlite3.DatabaseError, OSError) as error:
            raise CorneafedError(
                f"The feature cache {self.path} cannot be used: {error}. "
                "It is safe to delete; CORNEAFED_CACHE moves it."
            ) from error


@dataclass(frozen=True)
class MemoryCache(Cache):
    """It writes nothing to disk, and forgets when it is dropped."""

    path: None = None
    _kept: dict[str, dict[str, bytes]] = field(default_factory=lambda: defaultdict(dict))

    def get(self, method: str, digests: Iterable[str]) -> dict[str, bytes]:
        return {each: self._kept[method][each] for each in digests if each in self._kept[method]}

    def digests(self, method: str) -> set[str]:
        return set(self._kept[method])

    def put(self, method: str, values: Mapping[str, bytes]) -> None:
        self._kept[method] |= values

    def clear(self) -> None:
        self._kept.clear()
