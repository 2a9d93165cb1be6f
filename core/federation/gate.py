"""The one way out of a hospital: check the rules, sum, mask."""

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from core.arrays import Floats
from core.federation import secure_sum
from core.federation.messages import Refusal, RefusedError, Request, Share
from core.federation.query import Query
from core.federation.site import PATIENTS, Site


class Gate:
    """Serves one run, whose cohort (this site and `peers`) never changes."""

    def __init__(self, site: Site, *, key: X25519PrivateKey, peers: Sequence[bytes]) -> None:
        self._site = site
        self._key = key
        self._peers = peers
        self._attempts: set[str] = set()
        self._given_once: set[str] = set()
        self._last: tuple[int, Share] | None = None

    def release(self, request: Request, *, digest: bytes) -> Share:
        """`digest` is of the request as received: masks cancel only if all sites got the same."""
        if request.attempt in self._attempts:
            raise RefusedError(Refusal.REPEATED)
        self._attempts.add(request.attempt)
        # A retry gets the stored answer, under a new mask.
        if self._last is None or self._last[0] != request.step:
            self._last = request.step, self._answer(request)
        plain = self._last[1]
        words = plain.words.copy()
        secure_sum.mask(words, key=self._key, peers=self._peers, context=digest)
        return Share(shapes=plain.shapes, words=words)

    def _answer(self, request: Request) -> Share:
        for notice in request.notices:
            notice.apply(self._site)
        answers = [self._sum(query) for query in request.queries]
        arrays = [array for answer in answers for array in answer] + [np.ones(1)]
        try:
            words = [secure_sum.encode(a.ravel(), sites=len(self._peers) + 1) for a in arrays]
        except FloatingPointError as error:
            raise RefusedError(Refusal.NOT_FINITE) from error
        except OverflowError as error:
            raise RefusedError(Refusal.OVERFLOW) from error
        shapes = tuple(tuple(array.shape for array in answer) for answer in answers)
        return Share(shapes=shapes, words=np.concatenate(words))

    def _sum(self, query: Query[object]) -> Sequence[Floats]:
        if not query.counts_only:
            inputs = {PATIENTS, *query.inputs()}
            if not inputs <= self._site.cleared:
                raise RefusedError(Refusal.MINIMUM)
            self._site.summed |= inputs
        if (key := query.once()) is not None:
            if key in self._given_once:
                raise RefusedError(Refusal.REPEATED)
            self._given_once.add(key)
        arrays = query.answer(self._site)
        return [secure_sum.widen(array) for array in arrays] if query.wide else arrays
