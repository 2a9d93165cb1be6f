"""A site's feature cache, keyed by the input's digest and the method that encoded it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from corneafed.common.errors import CorneafedError
from corneafed.common.files import delete_file

_WAIT_SECONDS = 120  # simulated sites in separate processes share one cache


@dataclass(frozen=True)
class Cache:
    """Features stored in an SQLite file that only its owner can read."""

    path: Path | None  # None disables caching

    def get(self, method: str, digests: Iterable[str]) -> dict[str, bytes]:
        """Return the cached values by digest. Digests that are not cached are omitted."""
        select = "SELECT digest, value FROM features WHERE digest = ? AND method = ?"
        with self._open() as database:
            return dict(
                row for digest in digests for row in database.execute(select, (digest, method))
            )

    def digests(self, method: str) -> set[str]:
        """Return the digest of every input that is cached for `method`."""
        with self._open() as database:
            rows = database.execute("SELECT digest FROM features WHERE method = ?", (method,))
            return {digest for (digest,) in rows}

    def put(self, method: str, values: Mapping[str, bytes]) -> None:
        """Store `values`, which are keyed by digest, replacing any that are already cached."""
        with self._open() as database:
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?)",
                [(digest, method, value) for digest, value in values.items()],
            )

    @contextmanager
    def batch(self) -> Iterator["Cache"]:
        """Yield a view that writes only at the end, since each write waits for the disk."""
        view = _Batch(saved=self)
        yield view
        view.save()

    def clear(self) -> None:
        """Delete every entry and overwrite its bytes, because features are patient data."""
        if self.path is not None and self.path.exists():
            try:
                with self._open() as database:
                    database.execute("PRAGMA secure_delete = ON")
                    database.execute("DELETE FROM features")
            except CorneafedError:  # it is damaged, but may still hold features
                delete_file(self.path)
                delete_file(self.path.with_name(f"{self.path.name}-journal"))

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if self.path is not None and not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)  # features are patient data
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
    """A cache that is held in memory and never written to disk."""

    path: None = None
    _values: dict[str, dict[str, bytes]] = field(default_factory=lambda: defaultdict(dict))

    def get(self, method: str, digests: Iterable[str]) -> dict[str, bytes]:
        cached = self._values[method]
        return {digest: cached[digest] for digest in digests if digest in cached}

    def digests(self, method: str) -> set[str]:
        return set(self._values[method])

    def put(self, method: str, values: Mapping[str, bytes]) -> None:
        self._values[method] |= values

    def clear(self) -> None:
        self._values.clear()


@dataclass(frozen=True, kw_only=True)
class _Batch(MemoryCache):
    """Holds new values in memory, over those of `saved`."""

    saved: Cache

    def get(self, method: str, digests: Iterable[str]) -> dict[str, bytes]:
        wanted = list(digests)
        return self.saved.get(method, wanted) | super().get(method, wanted)

    def digests(self, method: str) -> set[str]:
        return self.saved.digests(method) | super().digests(method)

    def save(self) -> None:
        for method, values in self._values.items():
            if values:  # a method that was only read has none
                self.saved.put(method, values)
