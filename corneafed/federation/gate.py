"""The only path by which sums leave a site: check the plan and the policy, sum, then mask."""

import numpy as np

from corneafed.federation import secure_aggregation
from corneafed.federation.dp.accounting import NoisePlan
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.messages import Greeting, Refusal, RefusedError, Request, Share
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.query_plan import QueryJournal, Step
from corneafed.federation.release_policy import DPPolicy, ExactPolicy, ReleasePolicy
from corneafed.federation.shared_files import SITE_SECRET
from corneafed.federation.site_context import SiteContext


class Gate:
    """Answers the requests of one run, whose sites never change. With a `plan`, it is private."""

    def __init__(
        self,
        site: SiteContext,
        *,
        keys: secure_aggregation.MaskKeys,
        plan: NoisePlan | None,
        release_cache: ReleaseCache,
        journal: QueryJournal | None,
    ) -> None:
        self._site = site
        self._journal = journal
        self._keys = keys
        self._history = site.state.get(HISTORY)
        site.state[SITE_SECRET] = keys.own_secret()
        sites = len(keys.peers) + 1
        self._policy: ReleasePolicy = (
            DPPolicy(site, plan, release_cache, sites=sites)
            if plan
            else ExactPolicy(site, sites=sites, journal=journal)
        )
        self._release_cache = release_cache
        self._last_digest: bytes | None = None
        self._last: tuple[int, Share] | None = None  # a step and its unmasked answer

    def greeting(self) -> Greeting:
        earlier = self._history.names if self._history else ()
        return Greeting(key=self._keys.public.hex(), earlier=earlier)

    def release(self, request: Request, *, digest: bytes) -> Share:
        """Return this site's masked answer to `request`.

        `digest` is the hash of the request as received, so the masks cancel only if every site
        received the same bytes.
        """
        run_keys = {name: bytes.fromhex(key) for name, key in request.keys.items()}
        if not self._keys.peers.keys() <= run_keys.keys():
            raise RefusedError(Refusal.SITES)
        if self._keys.peers and self._keys.public not in run_keys.values():
            raise RefusedError(Refusal.UNKNOWN_RUN)  # it was opened again, with a new key
        if self._history:
            self._history.align(request.earlier)
        # A mask may hide only one answer. Resending the last request gives identical bytes.
        if digest != self._last_digest and not self._release_cache.claim_attempt(request.attempt):
            raise RefusedError(Refusal.REPEATED)
        # A retry gets the stored answer, under a new mask.
        if self._last is None or self._last[0] != request.step:
            self._last = request.step, self._answer(request)
        self._last_digest, unmasked = digest, self._last[1]
        words = unmasked.words.copy()
        self._keys.mask(words, run_keys=run_keys, context=digest)
        return Share(shapes=unmasked.shapes, words=words)

    def _admit(self, step: Step) -> None:
        if self._journal:
            self._journal.admit(step, self._site)

    def _answer(self, request: Request) -> Share:
        for notice in request.notices:
            self._admit(notice)
            self._policy.apply(notice)
        answers = []
        for query in request.queries:
            self._admit(query)
            answers.append(self._policy.answer(query))
        if self._journal:
            self._journal.save()
        words = [array.ravel() for answer in answers for array in answer]
        return Share(
            shapes=tuple(tuple(array.shape for array in answer) for answer in answers),
            words=np.concatenate([*words, secure_aggregation.encode(np.ones(1), sites=1)]),
        )
