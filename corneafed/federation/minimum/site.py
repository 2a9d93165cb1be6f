"""The site's side of the minimum cell size.

Any site can subtract its own part from a total. So for every class, and every input that a case may
lack, the remainder must cover either no patient or at least the minimum.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.cases import Case, Target
from corneafed.federation.contributions import Tally
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.overlap import (
    CountOverlap,
    disagreements,
    fewest_apart,
    pairs_of,
    patients_in,
)
from corneafed.federation.query import Bound, Notice, Query, Statistic
from corneafed.federation.site_context import PATIENTS, SiteContext

Counts = dict[str, Ints]
"""Training patients by target, each `(inputs, classes + 1)`. The last column is the unlabelled."""

COUNTS = "counts"  # the purpose that a private run charges counts to
_LACKING, _OR = "no ", " or "
_ROUNDING = 1e-5  # overlaps are counted in fractions of a patient


def lacking(inputs: Sequence[str]) -> str:
    """Return the name of a pseudo-input that a case has if it has none of `inputs`."""
    return _LACKING + _OR.join(inputs)


def of_whole_cases(name: str) -> bool:
    """Return whether suppressing `name` removes whole cases, rather than one of their inputs."""
    return name == PATIENTS or name.startswith(_LACKING)


class CountPatients(Statistic[Counts]):
    """Counts the training patients of each class who have each of the inputs in `of`."""

    kind = "count"
    counts_only = True

    targets: tuple[str, ...]
    of: tuple[str, ...]

    def bound(self) -> Bound:
        return Bound(COUNTS, (len(self.targets) * len(self.of)) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Tally]:
        holds = [[_holds(case, name) for case in site.cases] for name in self.of]
        inputs, cases = np.nonzero(np.array(holds, dtype=bool) & site.training)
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


@dataclass(frozen=True)
class Violations:
    """The pooled counts that fail the minimum for at least one site."""

    classes: dict[str, Bools]  # shaped as `Counts`
    overlaps: dict[tuple[str, str], Bools]  # (matches,), in the order of `disagreements`


class CheckCells(Query[Violations]):
    """Asks each site which pooled counts fail its minimum.

    A site that finds no violation clears the inputs in `of` for summing.
    """

    kind = "check"
    counts_only = True

    of: tuple[str, ...]
    pooled: Counts
    overlaps: tuple[Floats, ...]  # the pooled tables of `CountOverlap`

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        local = CountPatients(targets=tuple(self.pooled), of=self.of).answer(site)
        violations = [
            exposes(pooled, at_site, site.minimum)
            for pooled, at_site in zip(self.pooled.values(), local, strict=True)
        ]
        local_overlaps = CountOverlap(pairs=tuple(pairs_of(self.pooled))).answer(site)
        for table, at_site in zip(self.overlaps, local_overlaps, strict=True):
            cells, fewest = disagreements(table), fewest_apart(site.minimum)
            violations.append(
                exposes(patients_in(cells, table), patients_in(cells, at_site), fewest)
            )
        if self.pooled.keys() == site.targets.keys() and not any(map(np.any, violations)):
            site.cleared |= set(self.of)
        return [violation.astype(float) for violation in violations]

    def read(self, totals: Sequence[Floats]) -> Violations:
        violated = (total > 0 for total in totals)
        return Violations(
            classes={target: next(violated) for target in self.pooled},
            overlaps=dict(zip(pairs_of(self.pooled), violated, strict=True)),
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
        cases = [replace(case, labels=self._labels(case)) for case in site.cases]
        site.replace([case for case in cases if case.labels])

    def _labels(self, case: Case) -> dict[str, str]:
        new = {t: self.renamed.get(t, {}).get(old, old) for t, old in case.labels.items()}
        return {t.name: new[t.name] for t in self.targets if new.get(t.name) in t.classes}


class SuppressCell(Notice):
    """Tells a site with too few patients in a class to drop them, or their input `of`."""

    kind = "withhold"

    target: str
    position: int  # the class index
    of: str

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS if of_whole_cases(self.of) else self.of)
        (local,) = CountPatients(targets=(self.target,), of=(self.of,)).answer(site)
        if local[0, self.position] >= site.minimum:
            return
        in_class = np.isin(site.patients, site.patients[site.classes(self.target) == self.position])
        cases = zip(site.cases, in_class, strict=True)
        if of_whole_cases(self.of):
            site.replace([case for case, out in cases if not (out and _holds(case, self.of))])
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
        if _too_few(patients_in(self.cells, local), fewest_apart(site.minimum)):
            inside = self.cells[site.classes(self.pair[0]), site.classes(self.pair[1])]
            kept = ~np.isin(site.patients, site.patients[inside & site.training])
            site.replace(list(itertools.compress(site.cases, kept)))


def _holds(case: Case, name: str) -> bool:
    if name.startswith(_LACKING):
        return not any(map(case.has, name.removeprefix(_LACKING).split(_OR)))
    return name == PATIENTS or case.has(name)


def exposes(pooled: Ints | Floats, local: Ints | Floats, minimum: int) -> Bools:
    """Return which counts cover too few patients, pooled or with the site's own subtracted."""
    return _too_few(pooled, minimum) | _too_few(pooled - local, minimum)


def _too_few(patients: Ints | Floats, minimum: int) -> Bools:
    return (np.abs(patients) > _ROUNDING) & (patients < minimum - _ROUNDING)


def reopen(site: SiteContext, name: str) -> None:
    """Require the minimum to be checked again. Call this before changing who has an input.

    It refuses if the input has already been summed, because the difference between sums from before
    and after the change would expose the patients who changed.
    """
    if name in site.summed:
        raise RefusedError(Refusal.REPEATED)
    site.cleared = set(site.summed)


def without(case: Case, name: str) -> Case:
    """Return a copy of the case without the input `name`."""
    return replace(
        case,
        images={key: value for key, value in case.images.items() if key != name},
        numbers={key: value for key, value in case.numbers.items() if key != name},
    )
