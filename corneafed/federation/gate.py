"""The one way out of a hospital: check the rules, sum, mask."""

import hashlib
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from corneafed.federation import secure_aggregation
from corneafed.federation.dp.accounting import NoisePlan
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.messages import Refusal, RefusedError, Request, Share
from corneafed.federation.release_policy import DPPolicy, ExactPolicy, ReleasePolicy
from corneafed.federation.site_context import SiteContext


class Gate:
    """Serves one run, whose cohort (this site and `peers`) never changes.

    With a `plan`, the run is private.
    """

    def __init__(
        self,
        site: SiteContext,
        *,
        key: X25519PrivateKey,
        peers: Sequence[bytes],
        plan: NoisePlan | None,
        release_cache: ReleaseCache,
    ) -> None:
        self._site = site
        self._key = key
        self._peers = peers
        own = key.public_key().public_bytes_raw()
        self._cohort = hashlib.sha256(b"".join(sorted([own, *peers]))).digest()
        sites = len(peers) + 1
        self._rules: ReleasePolicy = (
            DPPolicy(site, plan, release_cache, sites=sites)
            if plan
            else ExactPolicy(site, sites=sites)
        )
        self._release_cache = release_cache
        self._answered: bytes | None = None  # the digest of the last request
        self._last: tuple[int, Share] | None = None

    def release(self, request: Request, *, digest: bytes) -> Share:
        """`digest` is of the request as received: masks cancel only if all sites got the same."""
        # A mask hides one answer only. The last request, sent again, gets the very same bytes.
        if digest != self._answered and not self._release_cache.first_sight(request.attempt):
            raise RefusedError(Refusal.REPEATED)
        # A retry gets the stored answer, under a new mask.
        if self._last is None or self._last[0] != request.step:
            self._last = request.step, self._answer(request)
        self._answered, plain = digest, self._last[1]
        words = plain.words.copy()
        secure_aggregation.mask(
            words, key=self._key, peers=self._peers, context=digest + self._cohort
        )
        return Share(shapes=plain.shapes, words=words)

    def _answer(self, request: Request) -> Share:
        for notice in request.notices:
            self._rules.apply(notice)
        answers = [self._rules.answer(query) for query in request.queries]
        words = [array.ravel() for answer in answers for array in answer]
        return Share(
            shapes=tuple(tuple(array.shape for array in answer) for answer in answers),
            words=np.concatenate([*words, secure_aggregation.encode(np.ones(1), sites=1)]),
        )
