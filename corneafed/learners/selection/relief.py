"""Relief (Kira and Rendell). Neighbours are sought within a site, unlike the pooled Relief."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Contributions, Rows
from corneafed.federation.site_context import SiteContext
from corneafed.learners.selection.profile import OfLabelled


class Relief(OfLabelled[Floats | None]):
    """Sums each feature's distance to a case's nearest miss, less that to its nearest hit.

    A case's contribution includes its neighbours' features, so pooled counts that pass the minimum
    do not protect this sum. A site therefore uses only the classes in which it reaches the minimum
    by itself, and needs two of them. The result is `(features,)`, or None if no site qualifies.
    """

    kind = "relief"

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        from scipy.spatial.distance import cdist

        patients, classes, standardised = self.rows(site)
        sizes = np.bincount(np.unique([classes, patients], axis=1)[0])
        large = np.flatnonzero(sizes >= max(site.minimum, 2))
        if len(large) < 2:
            return [Rows(patients[:0], standardised[:0])]
        used = np.isin(classes, large)
        patients, classes, standardised = patients[used], classes[used], standardised[used]
        distances = cdist(standardised, standardised, "cityblock")
        distances[patients[:, None] == patients] = np.inf  # a fellow eye is no neighbour
        alike = classes[:, None] == classes
        hit, miss = (np.where(among, distances, np.inf).argmin(axis=1) for among in (alike, ~alike))
        return [
            Rows(
                patients,
                np.abs(standardised - standardised[miss])
                - np.abs(standardised - standardised[hit]),
            )
        ]

    def read(self, totals: Sequence[Floats]) -> Floats | None:
        return totals[0] if totals[0].any() else None
