"""Finds patients whose files are at several sites, and keeps each at one of them.

A copy in training gives its original's label away, so it must leave every sum, not only the scores.

In each round a site hashes its unsettled files into a table, and the tables are summed. The first
table has one slot, and so counts the files. A file that is alone in its slot is settled, as most
are in the second. The others are hashed again, now with a fingerprint, which tells a true match
from a collision. The holders of a true match then each add a secret priority, and those below the
mean drop that patient. No total says which site has a file.

Rows of numbers are not compared. They are few enough to guess, so a hash would give them away.
"""

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats, Ints
from corneafed.common.errors import CorneafedError
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.minimum.removals import OFFERED, REMOVALS, Removal, remove
from corneafed.federation.minimum.site import reopen
from corneafed.federation.query import Aggregator, Notice, Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.secure_aggregation import SCALE
from corneafed.federation.site_context import PATIENTS, SiteContext

_SLOTS_PER_FILE, _FEWEST_SLOTS, _MOST_SLOTS = 16, 1 << 12, 1 << 20
_ROUNDS = 64

# Known to this site alone, and the same in every run.
SITE_SECRET = StateKey[bytes]("secret of the site")
# The patients' other cases. Two sites may each use another eye or visit of one patient.
UNUSED_CASES = StateKey[list[Case]]("unused cases of the run's patients", list)


class Hashing(Spec):
    """How one round puts files in slots."""

    round: int = Field(ge=0, lt=_ROUNDS)
    slots: int = Field(ge=1, le=_MOST_SLOTS)

    @property
    def detailed(self) -> bool:
        """Whether the table holds more than counts."""
        return self.round >= 2

    def place(self, digest: str) -> tuple[int, float]:
        """Return a file's slot and fingerprint."""
        hashed = hashlib.sha256(f"shared file {self.round} {digest}".encode()).digest()
        return int.from_bytes(hashed[4:]) % self.slots, _fraction(hashed)


@dataclass
class _Search:
    """One site's progress."""

    patients: dict[str, str]  # by the digest of each unsettled file
    priorities: dict[str, float]  # by patient
    matched: set[str] = field(default_factory=set)  # files that another site is known to hold


_SEARCH = StateKey[_Search]("search for shared files")


@dataclass(frozen=True)
class FileTotals:
    """The sums of one round."""

    table: Floats  # `(slots, 1 or 3)`: files, and if detailed their fingerprints and priorities
    copies: int  # the cases that have been dropped so far


class CountFiles(Query[FileTotals]):
    """Sums the sites' tables of unsettled files."""

    kind = "count_files"
    counts_only = True
    blind_to_classes = True

    hashing: Hashing

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        search, table = _search(site), np.zeros((self.hashing.slots, 3))
        for digest, patient in search.patients.items():
            slot, fingerprint = self.hashing.place(digest)
            table[slot] += 1, fingerprint, search.priorities[patient] * (digest in search.matched)
        copies = sum(why is Removal.COPY for _, why in site.state[REMOVALS])
        return [table if self.hashing.detailed else table[:, :1], np.array([copies], dtype=float)]

    def read(self, totals: Sequence[Floats]) -> FileTotals:
        return FileTotals(totals[0], round(totals[1][0]))


class SettleFiles(Notice):
    """Tells sites the totals of the slots with several files."""

    kind = "settle_files"

    hashing: Hashing
    slots: Ints  # `(crowded,)`
    totals: Floats  # `(crowded, 1 or 3)`

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS)
        site.state.discard(OFFERED)  # a last fit must not take the copies back
        search, dropped = _search(site), set()
        crowded = dict(zip(self.slots.tolist(), self.totals.tolist(), strict=True))
        for digest, patient in list(search.patients.items()):
            slot, fingerprint = self.hashing.place(digest)
            if slot not in crowded:
                del search.patients[digest]
            elif self.hashing.detailed:
                files, fingerprints, priorities = crowded[slot]
                if fingerprints == files * fingerprint:
                    if digest in search.matched and files * search.priorities[patient] < priorities:
                        dropped.add(patient)
                    search.matched.add(digest)
        search.patients = {d: p for d, p in search.patients.items() if p not in dropped}
        if history := site.state.get(HISTORY):
            history.copies |= dropped
        remove(site, (case.patient in dropped for case in site.cases), Removal.COPY)


def drop_copies(aggregator: Aggregator) -> int:
    """Leave each patient with a shared file at one site. Return how many cases were dropped.

    Call this before the minimum, which then covers the change.
    """
    slots = 1
    for number in range(_ROUNDS):
        hashing = Hashing(round=number, slots=slots)
        totals = aggregator.sum(CountFiles(hashing=hashing))
        crowded = np.flatnonzero(totals.table[:, 0] > 1)
        if not len(crowded):
            return totals.copies
        aggregator.notify(SettleFiles(hashing=hashing, slots=crowded, totals=totals.table[crowded]))
        unsettled = round(totals.table[crowded, 0].sum())
        slots = min(max(_SLOTS_PER_FILE * unsettled, _FEWEST_SLOTS), _MOST_SLOTS)
    raise CorneafedError("The sites could not agree on which files they share.")


def _search(site: SiteContext) -> _Search:
    if _SEARCH not in site.state:
        history = site.state.get(HISTORY)
        cases = history.to_compare_across_sites(site.state[UNUSED_CASES]) if history else site.cases
        summed, present = history.summed_before() if history else (), set(site.patients.tolist())

        def priority(patient: str) -> float:
            # First come those who trained the model that is being evaluated, and so are not in the
            # run. Then those of earlier runs: a patient who moved between two sites would count as
            # a difference between runs at both, although no total had changed.
            rank = 2 if site.number(patient) not in present else int(patient in summed)
            drawn = hmac.digest(site.state[SITE_SECRET], patient.encode(), "sha256")
            return rank + _fraction(drawn)

        patients = _patients_by_file(cases)
        site.state[_SEARCH] = _Search(patients, {p: priority(p) for p in set(patients.values())})
    return site.state[_SEARCH]


def _patients_by_file(cases: Sequence[Case]) -> dict[str, str]:
    """A file that several of a site's patients have is a placeholder, and is no sign of a copy."""
    holders = defaultdict(set)
    for case in cases:
        for name in case.images.keys() - case.derived:
            holders[case.images[name].digest()].add(case.patient)
    return {digest: min(patients) for digest, patients in holders.items() if len(patients) == 1}


def _fraction(hashed: bytes) -> float:
    """A number from 0 to 1 that the secure sum adds without rounding."""
    return int.from_bytes(hashed[:4]) / SCALE
