"""The append-only ledger of every run at this site, with the privacy cost of each."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_json

from corneafed.client.audit import AuditAnchor
from corneafed.common import migrations
from corneafed.common.files import read_file
from corneafed.common.spec import Spec
from corneafed.common.stored import StateError, Stored, write_state
from corneafed.federation.dp.accounting import Budget


class LedgerError(StateError):
    """The ledger is missing or damaged, so the site answers nothing."""


class LedgerEntry(Spec):
    """One run, recorded before it releases anything."""

    time: str
    job: str  # the job's hash, which covers every setting and the noise plan
    run: str
    task: str
    budget: Budget | None  # None for exact sums, whose cost has no bound


@dataclass(frozen=True)
class Spending:
    """The total ε and δ of some private runs, and the number of exact runs beside them."""

    epsilon: float
    delta: float
    exact_runs: int

    @classmethod
    def of(cls, budgets: Iterable[Budget | None]) -> Self:
        """Add up ε and δ. This basic composition holds even if runs are chosen adaptively."""
        runs = list(budgets)
        private = [budget for budget in runs if budget]
        epsilon, delta = sum(b.epsilon for b in private), sum(b.delta for b in private)
        return cls(epsilon, delta, len(runs) - len(private))

    def __str__(self) -> str:
        exact = f", and exact runs, whose cost is unbounded: {self.exact_runs}"
        return f"ε = {self.epsilon:.4g}, δ = {self.delta:.3g}{exact if self.exact_runs else ''}"


class Ledger(Stored):
    """The ledger file's content."""

    format: int = 3
    entries: tuple[LedgerEntry, ...]
    checksum: str  # detects damage or an accidental edit, not tampering by the site's staff
    audit: AuditAnchor = AuditAnchor()

    @classmethod
    def of(cls, entries: tuple[LedgerEntry, ...]) -> Self:
        stored = [entry.model_dump(mode="json") for entry in entries]
        return cls(entries=entries, checksum=_checksum(stored))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load and verify the file, unless it holds the very bytes that this process last saved."""
        content, saved = _last_saved
        with suppress(OSError):  # `load` says what is wrong
            if isinstance(saved, cls) and read_file(path) == content:
                return saved
        stored = cls.load(path, _verified)
        return cls.of(stored.entries).model_copy(update={"audit": stored.audit})

    def save(self, path: Path) -> None:
        global _last_saved
        content = self.model_dump_json(indent=1).encode()
        write_state(path, content)
        _last_saved = content, self

    def entry(self, run: str) -> LedgerEntry | None:
        return next((entry for entry in self.entries if entry.run == run), None)

    def total(self, more: Iterable[Budget | None] = ()) -> Spending:
        """Return the spending so far, plus that of the budgets in `more`."""
        return Spending.of([*(entry.budget for entry in self.entries), *more])

    def extended(self, *entries: LedgerEntry, audit: AuditAnchor | None = None) -> Self:
        """Return a copy with more entries, or with a later end of the audit log."""
        ledger = self.of((*self.entries, *entries)) if entries else self
        return ledger.model_copy(update={"audit": audit or self.audit})


# A client reads its ledger for every message, and parsing it takes longer with every run.
_last_saved: tuple[bytes, Ledger | None] = b"", None


def _verified(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["checksum"] != _checksum(stored["entries"]):
        raise ValueError("the checksum does not match")
    return migrations.ledger(stored)


def _checksum(entries: Iterable[dict[str, Any]]) -> str:
    """Hash the entries as they are stored, so that the result holds for any format."""
    return hashlib.sha256(b"".join(map(to_json, entries))).hexdigest()
