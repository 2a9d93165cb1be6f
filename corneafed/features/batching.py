"""Cases are measured a few at a time, by every member in turn.

A device's file holds several pictures, which several members read. Member by member over a whole
export, each would decode it again; and no machine can hold a whole export decoded.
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
    """There is one turn even with no case, so that the shape of the result is known."""
    results, quiet = [], replace(resources, progress=silent)
    with resources.progress("Measuring the cases", len(cases)) as advance:
        for turn in list(batched(cases, BATCH_SIZE)) or [[]]:
            outside = _decoded.set({})
            try:
                results.append(work(turn, quiet))
            finally:
                _decoded.reset(outside)
            advance(len(turn))
    return results


def cached_per_batch(decode: Callable[P, T]) -> Callable[P, T]:
    """Outside a turn, nothing is remembered."""

    @wraps(decode)
    def remembered(*given: P.args, **named: P.kwargs) -> T:
        known, key = _decoded.get({}), (decode, given, *named.items())
        if key not in known:
            known[key] = decode(*given, **named)
        return known[key]

    return remembered
