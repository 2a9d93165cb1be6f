"""The interface through which long-running work reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""`with progress("Reading maps", total) as advance: ... advance(done_since_last_call)`"""


@contextmanager
def silent(description: str, total: int | None) -> Iterator[Advance]:
    """A `Progress` that shows nothing."""
    yield lambda done: None
