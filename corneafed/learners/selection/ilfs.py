"""Infinite latent feature selection (Roffo et al.)."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.site_context import SiteContext
from corneafed.learners.selection.profile import OfLabelled

_EDGES = (0.5, 1.0, 1.5)  # at 1, a case is as far from its own class as from the average class
_TOKENS = len(_EDGES) + 1
_EM_STEPS = 100
_TINY = 1e-12


class Ilfs(OfLabelled[Floats]):
    """Ranks features by how often they put a case near its own class's mean.

    Sites bin each case's relative distance into tokens, and count the tokens of each feature.
    """

    kind = "ilfs"

    means: Floats  # (classes, features)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, classes, standardised = self.rows(site)
        to_own_class = (standardised - self.means[classes]) ** 2
        to_average_class = (standardised - self.means.mean(axis=0)) ** 2 + self.means.var(axis=0)
        # A constant feature comes out as 1: it is uninformative.
        tokens = np.digitize((to_own_class + _TINY) / (to_average_class + _TINY), _EDGES)
        cases, features = np.indices(standardised.shape).reshape(2, -1)
        return [
            Tally(patients[cases], (features, tokens.ravel()), (standardised.shape[1], _TOKENS))
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return relevance(totals[0])


def relevance(counts: Floats) -> Floats:
    """Each feature's share p of the "relevant" topic, by a two-topic PLSA.

    `counts` is `(features, tokens)`, and the result is `(features,)`.

    The method goes on to sum all paths through the graph p pᵀ. That graph has rank one, so the
    sums are a multiple of p and the ranking is the same.
    """
    ramp = np.arange(_TOKENS, 0, -1.0)
    topics = np.stack([ramp, ramp[::-1]]) / ramp.sum()  # the relevant one starts on near cases
    shares = np.full((len(counts), 2), 0.5)
    for _ in range(_EM_STEPS):
        expected = shares[:, :, None] * topics * (counts / (shares @ topics + _TINY))[:, None]
        shares = expected.sum(axis=2) / counts.sum(axis=1, keepdims=True)
        topics = expected.sum(axis=0) / expected.sum(axis=(0, 2))[:, None]
    return shares[:, (topics @ ramp).argmax()]
