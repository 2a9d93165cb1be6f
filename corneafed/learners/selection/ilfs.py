"""Infinite latent feature selection (Roffo et al.)."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.site_context import SiteContext
from corneafed.learners.selection.profile import OfLabelled

_EDGES = (0.5, 1.0, 1.5)  # 1 is a case as far from its own class as from the average class
_TOKENS = len(_EDGES) + 1
_EM_STEPS = 100
_TINY = 1e-12


class Ilfs(OfLabelled[Floats]):
    """Counts, for each feature, the cases that it puts near their own class's mean or far off."""

    kind = "ilfs"

    means: Floats  # by class and feature

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, classes, standardised = self.rows(site)
        own = (standardised - self.means[classes]) ** 2
        average = (standardised - self.means.mean(axis=0)) ** 2 + self.means.var(axis=0)
        # A constant feature comes out as 1: it tells nothing.
        tokens = np.digitize((own + _TINY) / (average + _TINY), _EDGES)
        cases, features = np.indices(standardised.shape).reshape(2, -1)
        return [
            Tally(patients[cases], (features, tokens.ravel()), (standardised.shape[1], _TOKENS))
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return relevance(totals[0])


def relevance(counts: Floats) -> Floats:
    """Each feature's share p of the "relevant" topic, by a two-topic PLSA of its token counts.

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
