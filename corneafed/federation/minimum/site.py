"""The site's side of the minimum cell size.

Any site can subtract its own part from a total. So for every class, and every input that a case may
lack, the remainder must cover either no patient or at least the minimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.cases import Case, Target
from corneafed.federation.contributions import Tally
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.cells import cell_of_class, holds, of_whole_cases
from corneafed.federation.minimum.cells import lacking as lacking
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.minimum.overlap import (
    CountOverlap,
    disagreements,
    pairs_of,
    patients_in,
)
from corneafed.federation.minimum.products import cases_in, is_target, patients_in_terms, terms_of
from corneafed.federation.minimum.removals import OFFERED, REMOVALS, Offered, Removal, remove
from corneafed.federation.query import Bound, Notice, Query, Statistic
from corneafed.federation.site_context import PATIENTS, SiteContext

Counts = dict[str, Ints]
"""Training patients by target, each `(inputs, classes + 1)`. The last column is the unlabelled."""

COUNTS = "counts"  # the purpose that a private run charges counts to
_ROUNDING = 1e-5  # overlaps are counted in fractions of a patient


class CountPatients(Statistic[Counts]):
    """Counts the training patients of each class who have each of the inputs in `of`."""

    kind = "count"
    counts_only = True

    targets: tuple[str, ...]
    of: tuple[str, ...]

    def bound(self) -> Bound:
        return Bound(COUNTS, (len(self.targets) * len(self.of)) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Tally]:
        held = [[holds(case, name) for case in site.cases] for name in self.of]
        inputs, cases = np.nonzero(np.array(held, dtype=bool) & site.training)
        return [
            Tally(
                site.patients[cases],
                (inputs, site.classes(target)[cases]),
                (len(self.of), len(site.targets[target].classes) + 1),
            ).once_per_patient()
            for target in self.targets
        ]

    def read(self, totals: Sequence[Floats]) -> Counts:
        return {
            t: np.rint(total).astype(int) for t, total in zip(self.targets, totals, strict=True)
        }


class CountCells(Query[tuple[Counts, int, int]]):
    """Counts the training patients in each sum, the sites that have any, and all the sites.

    The counts are those of `CountPatients`, but a numeric target has one class for all its bands.
    """

    kind = "count_cells"
    counts_only = True

    targets: tuple[str, ...]
    of: tuple[str, ...]

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        tallies = CountPatients(targets=self.targets, of=self.of).contribute(site)
        counts = []
        for target, tally in zip(self.targets, tallies, strict=True):
            cells, (inputs, classes) = cell_of_class(site.targets[target]), tally.cells
            merged = Tally(tally.patients, (inputs, cells[classes]), (len(self.of), cells[-1] + 1))
            counts.append(merged.once_per_patient().total())
        return [*counts, np.array([site.training.any(), 1], dtype=float)]

    def read(self, totals: Sequence[Floats]) -> tuple[Counts, int, int]:
        *counts, sites = (np.rint(total).astype(int) for total in totals)
        return dict(zip(self.targets, counts, strict=True)), int(sites[0]), int(sites[1])


@dataclass(frozen=True)
class Violations:
    """The pooled counts that fail the minimum for at least one site."""

    classes: dict[str, Bools]  # shaped as `Counts`
    overlaps: dict[tuple[str, str], Bools]  # (matches,), in the order of `disagreements`
    terms: Bools  # in the order of `terms_of`
    too_few_sites: bool


class CheckCells(Query[Violations]):
    """Asks each site which pooled counts fail its minimum.

    A site that finds no violation clears the inputs in `of` for summing, unless there are earlier
    runs to compare with: then `CheckDifferences` does.
    """

    kind = "check"
    counts_only = True

    of: tuple[str, ...]
    pooled: Counts  # from `CountCells`
    sites: int  # that have a patient in the sums
    overlaps: tuple[Floats, ...]  # the pooled tables of `CountOverlap`
    terms: Ints  # from `CountTerms`

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        *local, contributes = CountCells(targets=tuple(self.pooled), of=self.of).answer(site)
        violations = [
            exposes(pooled, at_site, site.minimum)
            for pooled, at_site in zip(self.pooled.values(), local, strict=True)
        ]
        local_overlaps = CountOverlap(pairs=tuple(pairs_of(self.pooled))).answer(site)
        for table, at_site in zip(self.overlaps, local_overlaps, strict=True):
            cells, fewest = disagreements(table), site.minimum_overlap
            violations.append(
                exposes(patients_in(cells, table), patients_in(cells, at_site), fewest)
            )
        at_site = patients_in_terms(site, terms_of(site))
        violations.append(exposes(self.terms.reshape(at_site.shape), at_site, site.minimum))
        violations.append((contributes[:1] > 0) & (self.sites < site.minimum_sites))
        if self.pooled.keys() == site.targets.keys() and not any(map(np.any, violations)):
            site.large_enough |= set(self.of)
            if HISTORY not in site.state or not site.state[HISTORY].order:
                site.cleared |= set(self.of)
        return [violation.astype(float) for violation in violations]

    def read(self, totals: Sequence[Floats]) -> Violations:
        violated = (total > 0 for total in totals)
        return Violations(
            classes={target: next(violated) for target in self.pooled},
            overlaps={pair: next(violated) for pair in pairs_of(self.pooled)},
            terms=next(violated),
            too_few_sites=bool(next(violated)[0]),
        )


class RedefineClasses(Notice):
    """Merges or drops classes. A label that is neither renamed nor kept becomes unlabelled."""

    kind = "redefine"
    dp_safe = True

    targets: tuple[Target, ...]
    renamed: dict[str, dict[str, str]] = {}

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS)
        site.targets = {target.name: target for target in self.targets}
        site.merged = {
            target: {c: self.renamed.get(target, {}).get(now, now) for c, now in merged.items()}
            for target, merged in site.merged.items()
        }
        site.replace([replace(case, labels=self._labels(case)) for case in site.cases])
        remove(site, (not case.labels for case in site.cases), Removal.CLASS)

    def _labels(self, case: Case) -> dict[str, str]:
        new = {t: self.renamed.get(t, {}).get(old, old) for t, old in case.labels.items()}
        return {t.name: new[t.name] for t in self.targets if new.get(t.name) in t.classes}


class SuppressCell(Notice):
    """Tells a site with too few patients in a class to drop them, or their input `of`."""

    kind = "withhold"

    target: str
    position: int  # the class index, as in `CountCells`
    of: str

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS if of_whole_cases(self.of) else self.of)
        local, _ = CountCells(targets=(self.target,), of=(self.of,)).answer(site)
        if local[0, self.position] >= site.minimum:
            return
        in_class = np.isin(site.patients, site.patients[_cells(site, self.target) == self.position])
        cases = zip(site.cases, in_class, strict=True)
        if of_whole_cases(self.of):
            remove(site, (out and holds(case, self.of) for case, out in cases), Removal.MINIMUM)
        else:
            site.replace([without(case, self.of) if out else case for case, out in cases])


class SuppressOverlap(Notice):
    """Tells a site with too few patients in these cells of a cross-tabulation to drop them."""

    kind = "withhold_overlap"

    pair: tuple[str, str]
    cells: Bools  # (first classes + 1, second classes + 1)

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS)
        (local,) = CountOverlap(pairs=(self.pair,)).answer(site)
        if too_few(patients_in(self.cells, local), site.minimum_overlap):
            inside = self.cells[_cells(site, self.pair[0]), _cells(site, self.pair[1])]
            out = np.isin(site.patients, site.patients[inside & site.training])
            remove(site, out, Removal.MINIMUM)


class SuppressTerms(Notice):
    """Tells a site with too few patients in one of these terms to empty it."""

    kind = "withhold_terms"

    violated: Bools  # in the order of `terms_of`

    def apply(self, site: SiteContext) -> None:
        for term in compress(terms_of(site), self.violated):
            if not too_few(patients_in_terms(site, [term]), site.minimum):
                continue
            inside = cases_in(site, [term])[:, 0] & site.training
            if is_target(site, term.name):
                reopen(site, PATIENTS)
                remove(site, inside, Removal.MINIMUM)
                continue
            reopen(site, term.name)
            # Without only its unusual values, a number would seem never to have them.
            cases = zip(site.cases, inside if term.other else site.training, strict=True)
            site.replace([without(case, term.name) if out else case for case, out in cases])


def _cells(site: SiteContext, target: str) -> Ints:
    return cell_of_class(site.targets[target])[site.classes(target)]


def exposes(pooled: Ints | Floats, local: Ints | Floats, minimum: int) -> Bools:
    """Return which counts cover too few patients, pooled or with the site's own subtracted."""
    return too_few(pooled, minimum) | too_few(pooled - local, minimum)


def too_few(patients: Ints | Floats, minimum: int) -> Bools:
    """Return which counts cover some patients, but fewer than the minimum."""
    return (np.abs(patients) > _ROUNDING) & (patients < minimum - _ROUNDING)


def reopen(site: SiteContext, name: str) -> None:
    """Require the minimum to be checked again. Call this before changing who has an input.

    It refuses if the input has already been summed, because the difference between sums from before
    and after the change would expose the patients who changed.
    """
    if name in site.summed:
        raise RefusedError(Refusal.REPEATED)
    site.cleared, site.large_enough = set(site.summed), set(site.summed)
    if OFFERED not in site.state:
        site.state[OFFERED] = Offered(site.cases, site.targets, tuple(site.state[REMOVALS]))


def without(case: Case, name: str) -> Case:
    """Return a copy of the case without the input `name`."""
    return replace(
        case,
        images={key: value for key, value in case.images.items() if key != name},
        numbers={key: value for key, value in case.numbers.items() if key != name},
    )
