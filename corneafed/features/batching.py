"""Processing cases in batches, with every member run on one batch before the next is read.

A device's file holds several images, which several members read. If each member went through the
whole export separately, each would decode the file again; and a whole decoded export does not fit
in memory.
"""

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from corneafed.common.batches import batched
from corneafed.common.progress import silent
from corneafed.common.resources import Resources
from corneafed.data.cases import Case

T = TypeVar("T")
P = ParamSpec("P")

BATCH_SIZE = 64  # cases

_decoded: ContextVar[dict[Hashable, Any]] = ContextVar("decoded")


def map_batches(
    cases: Sequence[Case], resources: Resources, work: Callable[[Sequence[Case], Resources], T]
) -> list[T]:
    """Call `work` on each batch of cases, and return the results in order.

    With no cases there is one empty batch, so that the shape of the result is known.
    """
    results, quiet = [], replace(resources, progress=silent)
    with resources.progress("Measuring the cases", len(cases)) as advance:
        for batch in list(batched(cases, BATCH_SIZE)) or [[]]:
            token = _decoded.set({})
            try:
                results.append(work(batch, quiet))
            finally:
                _decoded.reset(token)
            advance(len(batch))
    return results


def cached_per_batch(decode: Callable[P, T]) -> Callable[P, T]:
    """Cache `decode` until the current batch of `map_batches` ends, and never outside one."""

    @wraps(decode)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        cache, key = _decoded.get({}), (decode, args, *kwargs.items())
        if key not in cache:
            cache[key] = decode(*args, **kwargs)
        return cache[key]

    return cached
