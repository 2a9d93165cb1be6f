"""The only path by which sums leave a site: apply the release policy, sum, then mask."""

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
    """Answers the requests of one run, whose sites (this one and `peers`) never change.

    `peers` holds the other sites' public mask keys. With a `plan`, the run is private.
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
        public_key = key.public_key().public_bytes_raw()
        self._sites_digest = hashlib.sha256(b"".join(sorted([public_key, *peers]))).digest()
        sites = len(peers) + 1
        self._policy: ReleasePolicy = (
            DPPolicy(site, plan, release_cache, sites=sites)
            if plan
            else ExactPolicy(site, sites=sites)
        )
        self._release_cache = release_cache
        self._last_digest: bytes | None = None
        self._last: tuple[int, Share] | None = None  # a step and its unmasked answer

    def release(self, request: Request, *, digest: bytes) -> Share:
        """Return this site's masked answer to `request`.

        `digest` is the hash of the request as received, so the masks cancel only if every site
        received the same bytes.
        """
        # A mask may hide only one answer. Resending the last request gives identical bytes.
        if digest != self._last_digest and not self._release_cache.claim_attempt(request.attempt):
            raise RefusedError(Refusal.REPEATED)
        # A retry gets the stored answer, under a new mask.
        if self._last is None or self._last[0] != request.step:
            self._last = request.step, self._answer(request)
        self._last_digest, unmasked = digest, self._last[1]
        words = unmasked.words.copy()
        secure_aggregation.mask(
            words, key=self._key, peers=self._peers, context=digest + self._sites_digest
        )
        return Share(shapes=unmasked.shapes, words=words)

    def _answer(self, request: Request) -> Share:
        for notice in request.notices:
            self._policy.apply(notice)
        answers = [self._policy.answer(query) for query in request.queries]
        words = [array.ravel() for answer in answers for array in answer]
        return Share(
            shapes=tuple(tuple(array.shape for array in answer) for answer in answers),
            words=np.concatenate([*words, secure_aggregation.encode(np.ones(1), sites=1)]),
        )
