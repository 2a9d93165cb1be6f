"""Exams that appear twice: the same file, the same pictures saved again, or the same numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.data.cases import Case
from corneafed.data.exports.export import Finding

_DECODED, _KEPT = 96, 12  # pixels a side
_ALIKE = 4  # levels of 255 by which no part of two thumbnails may differ
_SEARCHED = 12  # of the thumbnails' values; a tree is slow on more
_ENOUGH_NUMBERS = 5  # fewer often agree by chance


@dataclass(frozen=True)
class ImageHashes:
    digests: dict[str, str]
    thumbnail: Pixels  # of all the case's pictures, in one row


def fingerprint(case: Case) -> ImageHashes:
    """Raises a group of errors, one for each picture that cannot be read."""
    digests, parts, faults = {}, [np.empty(0)], []
    block = _DECODED // _KEPT
    for name, picture in sorted(case.images.items()):
        try:
            digests[name] = picture.digest()
            blocks = picture.pixels(_DECODED).reshape(_KEPT, block, _KEPT, block, -1)
            parts.append(blocks.sum(axis=1).sum(axis=2).ravel() / block**2)
        except InputError as fault:
            faults.append(fault)
    if faults:
        raise ExceptionGroup(case.origin, faults)
    return ImageHashes(digests, np.concatenate(parts).round().astype(np.uint8))


def duplicates(
    marked: Sequence[tuple[Case, ImageHashes]], *, patients_known: bool, two_eyed: bool
) -> tuple[list[Finding], list[Finding]]:
    """Those that contradict each other, and those that only repeat or resemble each other."""
    conflicts, repeats = [], []
    marks = [mark for _, mark in marked]
    same = _same_files(marks)
    alike = [pair for pair in _lookalikes(marks) if pair not in same]
    alike += _same_numbers([case for case, _ in marked])
    for pair in [*same, *alike]:
        first, second = (marked[index][0] for index in pair)
        fellows = {first.eye, second.eye} == {"OD", "OS"}
        if two_eyed and fellows and (first.patient == second.patient or not patients_known):
            continue
        what = f"has the same {', '.join(same[pair])} as" if pair in same else "looks the same as"
        differences = list(_differences(first, second, patients_known))
        cause = f"possible duplicate: it {what} {first.origin}"
        if differences:
            cause += f", but {' and '.join(differences)}"
        if differences and pair in same:
            conflicts.append(Finding(second.origin, f"{cause}; correct or exclude one"))
        else:
            repeats.append(Finding(second.origin, cause))
    return conflicts, repeats


def _differences(first: Case, second: Case, patients_known: bool) -> Iterator[str]:
    if patients_known and first.patient != second.patient:
        yield f"the patients conflict ({quote(second.patient)}, {quote(first.patient)})"
    elif {first.eye, second.eye} == {"OD", "OS"}:
        return  # one photo can show both eyes
    for target, label in second.labels.items():
        if (other := first.labels.get(target, label)) != label:
            yield f"the {target} labels conflict ({label}, {other})"


def _same_files(marks: Sequence[ImageHashes]) -> dict[tuple[int, int], list[str]]:
    """By pair of cases, the pictures of the second that were first seen in the first."""
    first_seen: dict[str, int] = {}
    pairs = defaultdict(list)
    for index, mark in enumerate(marks):
        for name, digest in mark.digests.items():
            if (first := first_seen.setdefault(digest, index)) != index:
                pairs[first, index].append(name)
    return dict(pairs)


def _same_numbers(cases: Sequence[Case]) -> Iterator[tuple[int, int]]:
    first_seen: dict[object, int] = {}
    for index, case in enumerate(cases):
        if len(case.numbers) >= _ENOUGH_NUMBERS and not case.images:
            first = first_seen.setdefault(frozenset(case.numbers.items()), index)
            if first != index:
                yield first, index


def _lookalikes(marks: Sequence[ImageHashes]) -> Iterator[tuple[int, int]]:
    """Each case with an earlier one among its nearest neighbours, so the work stays near linear."""
    from scipy.spatial import KDTree

    groups = defaultdict(list)
    for index, mark in enumerate(marks):
        if mark.digests:
            groups[(*mark.digests, len(mark.thumbnail))].append(index)
    for indices in groups.values():
        rows = np.stack([marks[index].thumbnail for index in indices])
        varied = np.argsort(rows[:1000].std(axis=0))[-rows.shape[1] // 4 :]
        keys = rows[:, np.sort(varied)[:: max(1, len(varied) // _SEARCHED)]]
        _, near = KDTree(keys).query(keys, k=8, p=np.inf, distance_upper_bound=_ALIKE + 0.5)
        for row, candidates in enumerate(near):
            for other in np.sort(candidates[candidates < row]):
                if np.abs(rows[row].astype(int) - rows[other]).max() <= _ALIKE:
                    yield indices[other], indices[row]
                    break
