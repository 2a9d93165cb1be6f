"""What a site remembers from one query of a run to the next.

The layers above this one each declare their own `StateKey`, so the state is typed without this
package knowing of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class MissingStateError(LookupError):
    """A query needs something that no earlier step of the run has stored."""


@dataclass(frozen=True, eq=False)
class StateKey(Generic[T]):
    """Names one entry of a `RunState`, and gives its type.

    Only a cache or a running collection has an `initial` value. Any other entry must be stored
    before it is read.
    """

    name: str
    initial: Callable[[], T] | None = None


class RunState:
    """A mapping from `StateKey` to values of that key's type.

    Reading an entry that was never stored, and has no initial value, raises `MissingStateError`.
    """

    def __init__(self) -> None:
        self._entries: dict[StateKey[Any], Any] = {}

    def __getitem__(self, key: StateKey[T]) -> T:
        if key not in self._entries:
            if key.initial is None:
                raise MissingStateError(f"This run has no {key.name} yet.")
            self._entries[key] = key.initial()
        return self._entries[key]

    def get(self, key: StateKey[T]) -> T | None:
        """Return the entry if it has been stored, or else None."""
        return self._entries.get(key)

    def __setitem__(self, key: StateKey[T], value: T) -> None:
        self._entries[key] = value

    def __contains__(self, key: StateKey[Any]) -> bool:
        return key in self._entries

    def stored(self) -> frozenset[StateKey[Any]]:
        """Return the keys of the entries that exist."""
        return frozenset(self._entries)

    def discard(self, key: StateKey[Any]) -> None:
        self._entries.pop(key, None)
