"""A backport of Python 3.12's `itertools.batched` that yields lists."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], count: int) -> Iterator[list[T]]:
    source = iter(items)
    return iter(lambda: list(itertools.islice(source, count)), [])
