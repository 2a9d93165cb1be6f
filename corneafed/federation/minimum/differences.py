"""The minimum across runs: two exact sums differ by no patient, or by at least the minimum.

Sites pool how many patients differ from each earlier run, and check those counts as they check
class counts. Where they fail, patients are held back. That always succeeds in the end, since a cell
that is empty at every site has no sum to compare.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.errors import CorneafedError
from corneafed.federation.minimum.cells import of_whole_cases
from corneafed.federation.minimum.history import HISTORY, Cell, RunHistory, column_count, rows_of
from corneafed.federation.minimum.removals import Removal, remove
from corneafed.federation.minimum.site import exposes, reopen, without
from corneafed.federation.query import Aggregator, Notice, Query
from corneafed.federation.site_context import PATIENTS, SiteContext

# How hard the sites try, for each cell. First only the sites with a change act. Then every site
# raises its difference to a growing share of the minimum, and at last empties the cell.
_NOTHING, OWN, _EMPTY = -1, 0, 4
SHARES = {OWN: 1.0, 1: 0.25, 2: 0.5, 3: 1.0}


@dataclass(frozen=True)
class Differences:
    """Pooled counts of patients, each `(earlier runs, rows, columns)`."""

    differing: Ints
    present: Ints
    held_back: int


class CountDifferences(Query[Differences]):
    """Counts the patients in each cell, and those who differ from each earlier run."""

    kind = "count_differences"
    counts_only = True

    of: tuple[str, ...]

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        rows = rows_of(site, self.of)
        history = site.state.get(HISTORY)
        counts = np.zeros((2, len(history.order) if history else 0, len(rows), column_count(site)))
        if history is None:
            return [counts, np.zeros(1)]
        now = history.present(site, rows) if history.earlier else []
        for index, run in enumerate(history.order):
            for (row, column), cell in history.cells(site, run, rows, now).items():
                counts[:, index, rows.index(row), column] = len(cell.differing()), len(cell.now)
        return [counts, np.array([len({patient for patient, _ in history.held_back})], float)]

    def read(self, totals: Sequence[Floats]) -> Differences:
        (differing, present), (held_back,) = (np.rint(total).astype(int) for total in totals)
        return Differences(differing, present, int(held_back))


class CheckDifferences(Query[Bools]):
    """Asks each site which pooled differences fail its minimum.

    A site that finds none, and whose cases have passed `CheckCells`, clears `of` for summing.
    """

    kind = "check_differences"
    counts_only = True

    of: tuple[str, ...]
    differing: Ints
    present: Ints

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        (local, _), _ = CountDifferences(of=self.of).answer(site)
        violated = exposes(self.differing, local, site.minimum) & (self.present > 0)
        if not violated.any():
            site.cleared |= site.large_enough & set(self.of)
        return [violated.astype(float)]

    def read(self, totals: Sequence[Floats]) -> Bools:
        return totals[0] > 0


class HoldBack(Notice):
    """Tells sites to hold back cases, or an input of theirs, from cells that differ too little."""

    kind = "hold_back"

    of: tuple[str, ...]
    earlier: int  # the position of the run to compare with
    efforts: Ints  # (rows, columns)

    def apply(self, site: SiteContext) -> None:
        history, rows = site.state[HISTORY], rows_of(site, self.of)
        for index, column in np.argwhere(self.efforts != _NOTHING).tolist():
            row = rows[index]
            whole = of_whole_cases(row) or row not in self.of  # a label goes with its case
            reopen(site, PATIENTS if whole else row)
            now = history.present(site, rows)
            cell = history.cells(site, history.order[self.earlier], [row], now)[row, column]
            out = set(
                _to_hold_back(history, cell, self.efforts[index, column], site.minimum, whole)
            )
            history.held_back |= {(now[each].patient, now[each].content) for each in out}
            cases = enumerate(site.cases)
            if whole:
                remove(site, (position in out for position, _ in cases), Removal.HELD_BACK)
            else:
                site.replace([without(c, row) if position in out else c for position, c in cases])


def _to_hold_back(
    history: RunHistory, cell: Cell, effort: int, minimum: int, whole: bool
) -> list[int]:
    """Return the positions of the cases that this site takes out of the cell."""
    differing = cell.differing()
    same = cell.now.keys() - differing
    if effort == _EMPTY or not cell.now:
        return [position for cases in cell.now.values() for _, position in cases]
    wanted = math.ceil(SHARES[effort] * minimum)
    if len(differing) >= wanted:
        return []
    if effort == OWN and (additions := cell.additions()) is not None:
        return additions
    if effort == OWN and len(differing) + len(same) < minimum:
        return []
    # A corrected patient differs in only some inputs, so they do not count as cover for the rest.
    corrected = differing & cell.now.keys() & cell.before.keys() if whole else set()
    cover = history.cover_order(same, history.earlier)[: wanted - len(differing - corrected)]
    return [position for patient in cover for _, position in cell.now[patient]]


class Efforts:
    """The coordinator's record of how hard the sites have tried to mend each failing count."""

    def __init__(self) -> None:
        self._tried: dict[tuple[int, ...], tuple[int, int]] = {}  # (effort, patients), by key

    def next(self, key: tuple[int, ...], patients: int) -> int:
        """Return the effort to ask for now. `patients` shows whether the last one had an effect."""
        effort, before = self._tried.get(key, (OWN, None))
        if effort != OWN or patients == before:
            effort += 1
        if effort > _EMPTY:
            raise CorneafedError("The sites object to a difference, yet held nobody back.")
        self._tried[key] = effort, patients
        return effort


class Cover:
    """The coordinator's side: raises each failing cell's effort until no site objects."""

    def __init__(self, aggregator: Aggregator, of: tuple[str, ...]) -> None:
        self._aggregator, self._of = aggregator, of
        self._efforts = Efforts()

    def holds_back(self, differences: Differences) -> bool:
        """Check the differences. If a site objects, send a `HoldBack` and return True."""
        if not differences.differing.size:
            return False
        violated = self._aggregator.sum(
            CheckDifferences(
                of=self._of, differing=differences.differing, present=differences.present
            )
        )
        if not violated.any():
            return False
        # The latest run first, so that a job which is run again uses the same patients.
        earlier = int(np.flatnonzero(violated.any(axis=(1, 2)))[-1])
        efforts = np.full(violated.shape[1:], _NOTHING)
        for row, column in self._first_to_mend(violated[earlier]):
            key = earlier, row, column, violated.shape[2]
            patients = int(differences.present[earlier, row, column])
            efforts[row, column] = self._efforts.next(key, patients)
        self._aggregator.notify(HoldBack(of=self._of, earlier=earlier, efforts=efforts))
        return True

    def _first_to_mend(self, violated: Bools) -> list[list[int]]:
        """Whole patients go before inputs, and classes before their total, which they may mend."""

        def rank(cell: list[int]) -> tuple[bool, bool]:
            return 0 < cell[0] < len(self._of), cell[1] == violated.shape[1] - 1

        cells = np.argwhere(violated).tolist()
        return [cell for cell in cells if rank(cell) == min(map(rank, cells))]
