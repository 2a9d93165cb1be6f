"""Short names for paths."""

from collections.abc import Collection
from pathlib import Path


def distinct_name(path: Path, among: Collection[Path]) -> str:
    """Return the shortest ending of an absolute `path` that no other of `among` has."""
    parts = 1
    while any(each != path and each.parts[-parts:] == path.parts[-parts:] for each in among):
        parts += 1
    return Path(*path.parts[-parts:]).as_posix()
