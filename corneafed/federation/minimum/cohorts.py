"""The minimum across runs for counts, which comes before any class is counted.

If two runs differed by one patient, their counts would give that patient's class, and so would
holding back others of the same class. So the patients who have left since an earlier run must be
none or at least the minimum, and so must those who have joined, and those who have changed. Nothing
here is counted or chosen by class.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.federation.minimum.differences import OWN, SHARES, Efforts
from corneafed.federation.minimum.history import COUNTED, HISTORY, Cell, SummedCase, SummedRun
from corneafed.federation.minimum.removals import OFFERED, Removal, remove
from corneafed.federation.minimum.site import reopen, too_few
from corneafed.federation.query import Aggregator, Notice, Query
from corneafed.federation.site_context import PATIENTS, SiteContext


class Change(IntEnum):
    """How a patient differs from an earlier run. Mending one kind can only add to a later one."""

    CHANGED = 0
    JOINED = 1
    LEFT = 2


@dataclass(frozen=True)
class _Comparison:
    """One site's patients, in an earlier run and now."""

    cell: Cell
    patients: dict[Change, set[str]]
    in_both: set[str]

    @classmethod
    def of(cls, earlier: SummedRun | None, now: SummedRun) -> "_Comparison":
        cell = Cell()
        if earlier is not None:
            targets = sorted(earlier.classes.keys() & now.classes.keys())
            # A record of sums lacks the inputs that the minimum took out.
            rows = sorted({*earlier.rows} & {*now.rows}) if earlier.scope == COUNTED else []

            def digest(case: SummedCase) -> str:
                return repr(
                    (case.content, *map(case.labels.get, targets), *map(case.rows.get, rows))
                )

            for position, case in enumerate(now.cases):
                cell.now[case.patient].append((digest(case), position))
            for case in earlier.cases:
                cell.before[case.patient][digest(case)] += 1
            _follow_new_ids(cell)
        in_both = cell.now.keys() & cell.before.keys()
        patients = {
            Change.CHANGED: cell.differing() & in_both,
            Change.JOINED: cell.now.keys() - in_both,
            Change.LEFT: cell.before.keys() - in_both,
        }
        return cls(cell, patients, in_both)

    def positions(self, patients: Sequence[str] | set[str]) -> list[int]:
        return [position for patient in patients for _, position in self.cell.now[patient]]


def _follow_new_ids(cell: Cell) -> None:
    """A patient who has only a new id changes no count, and so must not pass for cover."""
    arrived: dict[Hashable, list[str]] = defaultdict(list)
    for patient in sorted(cell.now.keys() - cell.before.keys()):
        digests = Counter(digest for digest, _ in cell.now[patient])
        arrived[frozenset(digests.items())].append(patient)
    for patient in sorted(cell.before.keys() - cell.now.keys()):
        if alike := arrived[frozenset(cell.before[patient].items())]:
            cell.before[alike.pop()] = cell.before.pop(patient)


class CountChanges(Query[Ints]):
    """Counts the patients with each `Change`, and last those in both runs: `(earlier runs, 4)`."""

    kind = "count_changes"
    counts_only = True
    blind_to_classes = True

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        if (history := site.state.get(HISTORY)) is None:
            return [np.zeros((0, len(Change) + 1))]
        now, counts = history.cohort(site), np.zeros((len(history.order), len(Change) + 1))
        for row, run in zip(counts, history.order, strict=True):
            found = _Comparison.of(history.cohorts.get(run), now)
            row[:] = [*map(len, found.patients.values()), len(found.in_both)]
        if not history.order:
            history.accepted = now
        return [counts]

    def read(self, totals: Sequence[Floats]) -> Ints:
        return np.rint(totals[0]).astype(int)


class CheckChanges(Query[Bools]):
    """Asks each site which pooled changes fail its minimum. Classes are counted once none does."""

    kind = "check_changes"
    counts_only = True
    blind_to_classes = True

    pooled: Ints  # from `CountChanges`

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        (local,), history = CountChanges().answer(site), site.state[HISTORY]
        seen = np.stack([self.pooled, self.pooled - local])
        # If two runs have no patient in common, subtraction tells no more than each does.
        violated = (too_few(seen[..., :-1], site.minimum) & (seen[..., -1:] > 0)).any(axis=0)
        history.accepted = None if violated.any() else history.cohort(site)
        return [violated.astype(float)]

    def read(self, totals: Sequence[Floats]) -> Bools:
        return totals[0] > 0


class CoverChange(Notice):
    """Tells the sites to hold back patients, where too few have one kind of change."""

    kind = "cover_change"

    earlier: int  # the position of the run to compare with
    change: Change
    effort: int

    def apply(self, site: SiteContext) -> None:
        history = site.state[HISTORY]
        history.reopen_cohort()
        reopen(site, PATIENTS)
        site.state.discard(OFFERED)  # a last fit must not take them back
        now = history.cohort(site)
        found = _Comparison.of(history.cohorts.get(history.order[self.earlier]), now)
        few, out = found.patients[self.change], []
        if self.change is Change.LEFT:
            if self.effort != OWN or (few and len(few | found.in_both) >= site.minimum):
                wanted = math.ceil(SHARES.get(self.effort, 1) * site.minimum) - len(few)
                cover = history.cover_order(found.in_both, history.cohorts)[: max(wanted, 0)]
                out = found.positions(cover)
        elif len(few) < site.minimum:
            for patient in few:
                out += _new_exams(found.cell, patient) or found.positions([patient])
        history.held_back |= {(now.cases[each].patient, now.cases[each].content) for each in out}
        remove(site, np.isin(range(len(site.cases)), out), Removal.HELD_BACK)


def _new_exams(cell: Cell, patient: str) -> list[int] | None:
    """Return the positions of the patient's new cases, or None if an earlier one has changed."""
    return Cell({patient: cell.before[patient]}, {patient: cell.now[patient]}).additions()


def cover_changes(aggregator: Aggregator) -> None:
    """Hold back patients until no site objects. Call it before any class is counted."""
    efforts = Efforts()
    while (pooled := aggregator.sum(CountChanges())).size:
        if not (violated := aggregator.sum(CheckChanges(pooled=pooled))).any():
            return
        # The latest run first, so that a job which is run again uses the same patients.
        earlier = int(np.flatnonzero(violated.any(axis=1))[-1])
        change = Change(int(violated[earlier].argmax()))
        effort = efforts.next((earlier, change), int(pooled[earlier, change]))
        aggregator.notify(CoverChange(earlier=earlier, change=change, effort=effort))
