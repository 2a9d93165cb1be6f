"""How long work says where it is, without knowing who is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""`with progress("Reading maps", total) as advance: ... advance(done_since_last_call)`"""


@contextmanager
def silent(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda done: None
