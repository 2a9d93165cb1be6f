"""Relief (Kira and Rendell). Neighbours are sought within a site, unlike the pooled Relief."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Rows, Terms
from corneafed.federation.site_context import Site
from corneafed.learners.selection.profile import OfLabelled


class Relief(OfLabelled[Floats | None]):
    """How much further each feature puts a case's nearest miss than its nearest hit.

    A case's score holds its neighbours' features, so the pooled counts do not vouch for this sum.
    A site uses only classes in which it alone has the minimum of patients, and needs two of them.
    The result is None if no site has.
    """

    kind = "relief"

    def contribute(self, site: Site) -> Sequence[Terms]:
        from scipy.spatial.distance import cdist

        patients, classes, scores = self.rows(site)
        sizes = np.bincount(np.unique([classes, patients], axis=1)[0])
        large = np.flatnonzero(sizes >= max(site.minimum, 2))
        if len(large) < 2:
            return [Rows(patients[:0], scores[:0])]
        used = np.isin(classes, large)
        patients, classes, scores = patients[used], classes[used], scores[used]
        distances = cdist(scores, scores, "cityblock")
        distances[patients[:, None] == patients] = np.inf  # a fellow eye is no neighbour
        alike = classes[:, None] == classes
        hit, miss = (np.where(among, distances, np.inf).argmin(axis=1) for among in (alike, ~alike))
        return [Rows(patients, np.abs(scores - scores[miss]) - np.abs(scores - scores[hit]))]

    def read(self, totals: Sequence[Floats]) -> Floats | None:
        return totals[0] if totals[0].any() else None
