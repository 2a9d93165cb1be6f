"""What a reader computes from a large file, cached so that the next read can skip the work.

A reader only looks summaries up, since it also meets the files of patients who have withdrawn.
`Task.measure`, which never does, saves them.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from corneafed.common.cache import Cache
from corneafed.common.spec import Spec, pack, unpack

S = TypeVar("S", bound=Spec)

_COARSEST_CLOCK = 2  # seconds: FAT's
_cache: ContextVar[Cache | None] = ContextVar("summaries", default=None)


@dataclass(frozen=True)
class Summary(Generic[S]):
    value: S
    method: str = ""
    unsaved_key: str | None = None


@contextmanager
def summaries_from(cache: Cache) -> Iterator[None]:
    """Let the readers inside the block look in `cache`."""
    token = _cache.set(cache)
    try:
        yield
    finally:
        _cache.reset(token)


def summary_of(kind: type[S], method: str, key: str | None, compute: Callable[[], S]) -> Summary[S]:
    """The cached summary, or else a new one. Without a `key` it is neither sought nor saved."""
    if key and (cache := _cache.get()) and (packed := cache.get(method, [key]).get(key)):
        return Summary(unpack(kind, packed))
    return Summary(compute(), method, key)


def save_summaries(summaries: Iterable[Summary[S]], cache: Cache) -> None:
    fresh: dict[str, dict[str, bytes]] = defaultdict(dict)
    for each in summaries:
        if each.unsaved_key and each.unsaved_key not in fresh[each.method]:
            fresh[each.method][each.unsaved_key] = pack(each.value)
    for method, values in fresh.items():
        cache.put(method, values)


def file_stamp(path: Path) -> str | None:
    """Stands for the content of a file that is too large to hash at every read, as in git's index.

    None for a file so new that another change could leave its times as they are.
    """
    try:
        stat = path.stat()
    except OSError:  # whatever opens it reports that
        return None
    if time.time() - stat.st_mtime < _COARSEST_CLOCK:
        return None
    facts = path.absolute(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return hashlib.sha256(ascii(facts).encode()).hexdigest()  # a path may name the patient
