"""The coordinator's side of a run: sends queries to the sites, and adds up their shares."""

import math
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.errors import CorneafedError
from corneafed.common.spec import pack, unpack
from corneafed.federation import secure_aggregation
from corneafed.federation.messages import (
    Envelope,
    Greet,
    Greeting,
    Message,
    Refusal,
    RefusedError,
    Reply,
    Request,
    Share,
)
from corneafed.federation.query import Notice, Query
from corneafed.federation.transport import Broadcast

T = TypeVar("T")
K = TypeVar("K")


def exchange(
    broadcast: Broadcast,
    message: Message,
    nodes: Collection[int] | None,
    *,
    expected: Collection[Refusal] = (),
) -> Iterator[tuple[int, Reply]]:
    """Send a message to `nodes` (None for all), and yield each node with its reply.

    Raises `RefusedError` for any refusal that is not `expected`.
    """
    for node, payload in broadcast(pack(Envelope(message=message)), nodes):
        reply = unpack(Reply, payload)
        if reply.refusal is not None and reply.refusal not in expected:
            raise RefusedError(reply.refusal, reply.site, reply.reason, reply.plugin)
        yield node, reply


class FederatedAggregator:
    """The `Aggregator` of one run, which sums over its sites by secure aggregation."""

    def __init__(self, broadcast: Broadcast, *, run: str, nodes: Collection[int]) -> None:
        self._broadcast = broadcast
        self._run = run
        self._nodes = nodes
        self._notices: list[Notice] = []
        self._step = 0

    def sum(self, query: Query[T], /) -> T:
        return self.sum_many({None: query})[None]

    def sum_many(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        if not queries:
            return {}
        self._step += 1
        request = Request(
            run=self._run,
            step=self._step,
            attempt=secrets.token_hex(16),
            keys={site: greeting.key for site, greeting in self._greetings},
            earlier=tuple(
                dict.fromkeys(run for _, each in self._greetings for run in each.earlier)
            ),
            notices=tuple(self._notices),
            queries=tuple(queries.values()),
        )
        totals = _unmasked(self._add_shares(request), sites=len(self._nodes))
        self._notices.clear()
        return {
            key: query.read(
                [secure_aggregation.narrow(a) for a in arrays] if query.wide else arrays
            )
            for (key, query), arrays in zip(queries.items(), totals, strict=True)
        }

    def notify(self, notice: Notice, /) -> None:
        self._notices.append(notice)

    @cached_property
    def _greetings(self) -> list[tuple[str, Greeting]]:
        """Each site's name and greeting, from the longest history to the shortest."""
        replies = exchange(self._broadcast, Greet(run=self._run), self._nodes)
        greetings = [(reply.site, reply.greeting) for _, reply in replies if reply.greeting]
        return sorted(greetings, key=lambda each: (-len(each[1].earlier), each[0]))

    def _add_shares(self, request: Request) -> Share:
        total: Share | None = None
        for _, reply in exchange(self._broadcast, request, self._nodes):
            if reply.share is None or (total is not None and reply.share.shapes != total.shapes):
                raise CorneafedError(f"The answer of {reply.site} does not fit the other sites'.")
            if total is None:
                total = reply.share
            else:
                np.add(total.words, reply.share.words, out=total.words)
        if total is None:
            raise CorneafedError("No site answered.")
        return total


def _unmasked(total: Share, *, sites: int) -> Iterator[Sequence[Floats]]:
    values = secure_aggregation.decode(total.words)
    if values[-1] != sites:
        raise CorneafedError("The masks did not cancel: the sites do not hold the same roster.")
    start = 0
    for shapes in total.shapes:
        arrays = []
        for shape in shapes:
            arrays.append(values[start : (start := start + math.prod(shape))].reshape(shape))
        yield arrays
