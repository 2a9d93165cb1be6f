"""The site's half of the patient minimum.

Any site can subtract its own part from a total. So for every class, and every input that a case
may lack, what is left must cover no patient or at least the minimum.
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
"""For each target, training patients by input and class. The last class is "unlabelled"."""

COUNTS = "counts"  # their purpose, in a private run
_LACKING, _OR = "no ", " or "
_ROUNDING = 1e-5  # overlaps are counted in fractions of a patient


def lacking(inputs: Sequence[str]) -> str:
    """Stands among the names of inputs for having none of these."""
    return _LACKING + _OR.join(inputs)


def of_whole_cases(name: str) -> bool:
    """Whether withholding this leaves cases out, rather than one input of theirs."""
    return name == PATIENTS or name.startswith(_LACKING)


class CountPatients(Statistic[Counts]):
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
    classes: dict[str, Bools]  # shaped as `Counts`
    overlaps: dict[tuple[str, str], Bools]  # one for each of the pair's `disagreements`


class CheckCells(Query[Violations]):
    """Which pooled counts does some site object to? A site that has no objection is cleared."""

    kind = "check"
    counts_only = True

    of: tuple[str, ...]
    pooled: Counts
    overlaps: tuple[Floats, ...]

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        own = CountPatients(targets=tuple(self.pooled), of=self.of).answer(site)
        objections = [
            exposes(pooled, mine, site.minimum)
            for pooled, mine in zip(self.pooled.values(), own, strict=True)
        ]
        own_overlaps = CountOverlap(pairs=tuple(pairs_of(self.pooled))).answer(site)
        for table, mine in zip(self.overlaps, own_overlaps, strict=True):
            cells, fewest = disagreements(table), fewest_apart(site.minimum)
            objections.append(exposes(patients_in(cells, table), patients_in(cells, mine), fewest))
        if self.pooled.keys() == site.targets.keys() and not any(map(np.any, objections)):
            site.cleared |= set(self.of)
        return [objection.astype(float) for objection in objections]

    def read(self, totals: Sequence[Floats]) -> Violations:
        raised = (total > 0 for total in totals)
        return Violations(
            classes={target: next(raised) for target in self.pooled},
            overlaps=dict(zip(pairs_of(self.pooled), raised, strict=True)),
        )


class RedefineClasses(Notice):
    """Merge or drop classes. A label that is neither renamed nor kept becomes unlabelled."""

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
    """A site with too few patients of this class leaves them, or this input of theirs, out."""

    kind = "withhold"

    target: str
    position: int
    of: str

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS if of_whole_cases(self.of) else self.of)
        (own,) = CountPatients(targets=(self.target,), of=(self.of,)).answer(site)
        if own[0, self.position] >= site.minimum:
            return
        concerned = np.isin(
            site.patients, site.patients[site.classes(self.target) == self.position]
        )
        cases = zip(site.cases, concerned, strict=True)
        if of_whole_cases(self.of):
            site.replace([case for case, out in cases if not (out and _holds(case, self.of))])
        else:
            site.replace([without(case, self.of) if out else case for case, out in cases])


class SuppressOverlap(Notice):
    """A site with too few patients in these cells of two targets' classes leaves them out."""

    kind = "withhold_overlap"

    pair: tuple[str, str]
    cells: Bools

    def apply(self, site: SiteContext) -> None:
        reopen(site, PATIENTS)
        (own,) = CountOverlap(pairs=(self.pair,)).answer(site)
        if _too_few(patients_in(self.cells, own), fewest_apart(site.minimum)):
            inside = self.cells[site.classes(self.pair[0]), site.classes(self.pair[1])]
            kept = ~np.isin(site.patients, site.patients[inside & site.training])
            site.replace(list(itertools.compress(site.cases, kept)))


def _holds(case: Case, name: str) -> bool:
    if name.startswith(_LACKING):
        return not any(map(case.has, name.removeprefix(_LACKING).split(_OR)))
    return name == PATIENTS or case.has(name)


def exposes(pooled: Ints | Floats, own: Ints | Floats, minimum: int) -> Bools:
    """Whether a count covers too few patients, as it is or once a site takes away its own."""
    return _too_few(pooled, minimum) | _too_few(pooled - own, minimum)


def _too_few(patients: Ints | Floats, minimum: int) -> Bools:
    return (np.abs(patients) > _ROUNDING) & (patients < minimum - _ROUNDING)


def reopen(site: SiteContext, name: str) -> None:
    """Call before changing who has an input: it must then pass the minimum again.

    A sum from before a change, less one from after it, would be the patients who changed.
    """
    if name in site.summed:
        raise RefusedError(Refusal.REPEATED)
    site.cleared = set(site.summed)


def without(case: Case, name: str) -> Case:
    return replace(
        case,
        images={key: value for key, value in case.images.items() if key != name},
        numbers={key: value for key, value in case.numbers.items() if key != name},
    )
