"""The minimum within a sum of products, such as a Gram matrix.

Its entry for two inputs covers only the patients who have both. And if a number is the same for all
but a few patients, its entries cover only those few. Neither is summed by class, so neither is
checked by class.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.cases import column_of
from corneafed.federation.contributions import by_patient
from corneafed.federation.minimum.cells import holds, lacking
from corneafed.federation.query import Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

# The groups of inputs that the approved study sums together. The site works them out itself.
TOGETHER = StateKey[Sequence[Sequence[str]]]("inputs that are summed together", tuple)


@dataclass(frozen=True)
class Term:
    """A part of a sum that may cover too few patients."""

    name: str  # the input or numeric target that is left out if it does
    other: str | None = None  # with this input or pseudo-input; else, where `name` is unusual


def terms_of(site: SiteContext) -> list[Term]:
    """Return the study's terms. Every site has the same list."""
    terms = []
    for group in site.state[TOGETHER]:
        plain = [name for name in group if name == column_of(name)]
        levels = [name for name in group if name not in plain]
        # The sums for a category's values add up to those of all but the patients who lack it.
        levels += [
            lacking([name for name in group if column_of(name) == category])
            for category in dict.fromkeys(map(column_of, levels))
        ]
        terms += [Term(name) for name in plain]
        terms += [Term(later, first) for first, later in combinations(plain, 2)]
        terms += [Term(name, each) for name in plain for each in levels]
    if terms:
        terms += [Term(name) for name in site.targets if is_target(site, name)]
    return list(dict.fromkeys(terms))


def is_target(site: SiteContext, name: str) -> bool:
    """Return whether `name` is a numeric target, and not an input."""
    return name in site.targets and site.targets[name].numeric


def cases_in(site: SiteContext, terms: Sequence[Term]) -> Bools:
    """Return which cases are in each term, `(cases, terms)`."""
    names = {name for term in terms if term.other for name in (term.name, term.other)}
    has = {name: np.array([holds(c, name) for c in site.cases], dtype=bool) for name in names}
    masks = [has[t.name] & has[t.other] if t.other else _unusual(site, t.name) for t in terms]
    return np.array(masks, dtype=bool).reshape(len(terms), len(site.cases)).T


def patients_in_terms(site: SiteContext, terms: Sequence[Term]) -> Floats:
    """Count the site's training patients in each term, `(terms,)`."""
    inside = cases_in(site, terms)[site.training].astype(float)
    _, cases = by_patient(site.patients[site.training], inside)
    return (cases > 0).sum(axis=0).astype(float)


def _unusual(site: SiteContext, name: str) -> Bools:
    """Mask the cases whose value is not the commonest here, or is not 0 if none is common."""
    target = is_target(site, name)
    values = np.array([(c.values if target else c.numbers).get(name, np.nan) for c in site.cases])
    known = np.isfinite(values)
    multiplied = target or any(name in group and len(group) > 1 for group in site.state[TOGETHER])
    if not multiplied and np.isin(values[known], (0, 1)).all():
        return np.zeros(len(values), dtype=bool)  # its sum is only a count
    used = known & site.training
    patients = Counter(value for value, _ in {*zip(values[used], site.patients[used], strict=True)})
    count, usual = max(((n, value) for value, n in patients.items()), default=(0, 0))
    return known & (values != (usual if count >= site.minimum else 0))


class CountTerms(Query[Ints]):
    """Counts the training patients in each of `terms_of`."""

    kind = "count_terms"
    counts_only = True

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        return [patients_in_terms(site, terms_of(site))]

    def read(self, totals: Sequence[Floats]) -> Ints:
        return np.rint(totals[0]).astype(int)
