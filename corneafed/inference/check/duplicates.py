"""Finds exams that appear twice: identical files, re-saved images, or identical numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.data.cases import Case
from corneafed.data.exports.export import Finding

_DECODED_SIZE, _THUMBNAIL_SIZE = 96, 12  # pixels per side
_TOLERANCE = 8  # the largest difference, out of 255, between pixels of matching thumbnails
_TREE_DIMENSIONS = 12  # dimensions of the k-d tree, which is slow with more
_ENOUGH_NUMBERS = 5  # fewer often agree by chance


@dataclass(frozen=True)
class ImageHashes:
    """Exact and perceptual hashes of one case's images."""

    digests: dict[str, str]  # by input
    thumbnail: Pixels  # (values,): the thumbnails of all the images, flattened


def hash_images(case: Case) -> ImageHashes:
    """Hash a case's images. Raises an `ExceptionGroup` with an error for each unreadable one."""
    digests, parts, faults = {}, [np.empty(0)], []
    block = _DECODED_SIZE // _THUMBNAIL_SIZE
    for name, image in sorted(case.images.items()):
        if name in case.derived:
            continue
        try:
            digests[name] = image.digest()
            blocks = image.pixels(_DECODED_SIZE).reshape(
                _THUMBNAIL_SIZE, block, _THUMBNAIL_SIZE, block, -1
            )
            parts.append(blocks.sum(axis=1).sum(axis=2).ravel() / block**2)
        except InputError as fault:
            faults.append(fault)
    if faults:
        raise ExceptionGroup(case.origin, faults)
    return ImageHashes(digests, np.concatenate(parts).round().astype(np.uint8))


def duplicates(
    hashed: Sequence[tuple[Case, ImageHashes]], *, patients_known: bool, two_eyed: bool
) -> tuple[list[Finding], list[Finding]]:
    """Return the conflicts and the repeats among the cases.

    A conflict is an identical file with a different patient or label. Any other match is a repeat.
    With `two_eyed`, a patient's two eyes may share one image.
    """
    conflicts, repeats = [], []
    all_hashes = [hashes for _, hashes in hashed]
    same = _same_files(all_hashes)
    alike = [pair for pair in _lookalikes(all_hashes) if pair not in same]
    alike += _same_numbers([case for case, _ in hashed])
    for pair in [*same, *alike]:
        first, second = (hashed[index][0] for index in pair)
        fellow_eyes = {first.eye, second.eye} == {"OD", "OS"}
        if two_eyed and fellow_eyes and (first.patient == second.patient or not patients_known):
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


def _same_files(all_hashes: Sequence[ImageHashes]) -> dict[tuple[int, int], list[str]]:
    """Map each (earlier, later) pair of cases to the later one's inputs that are identical."""
    first_seen: dict[str, int] = {}
    pairs = defaultdict(list)
    for index, hashes in enumerate(all_hashes):
        for name, digest in hashes.digests.items():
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


def _lookalikes(all_hashes: Sequence[ImageHashes]) -> Iterator[tuple[int, int]]:
    """Yield pairs with matching thumbnails. A neighbour search keeps the work near linear."""
    from scipy.spatial import KDTree

    groups = defaultdict(list)
    for index, hashes in enumerate(all_hashes):
        if hashes.digests:
            groups[(*hashes.digests, len(hashes.thumbnail))].append(index)
    for indices in groups.values():
        rows = np.stack([all_hashes[index].thumbnail for index in indices])
        varied = np.argsort(rows[:1000].std(axis=0))[-rows.shape[1] // 4 :]
        keys = rows[:, np.sort(varied)[:: max(1, len(varied) // _TREE_DIMENSIONS)]]
        _, near = KDTree(keys).query(keys, k=8, p=np.inf, distance_upper_bound=_TOLERANCE + 0.5)
        for row, candidates in enumerate(near):
            for other in np.sort(candidates[candidates < row]):
                if np.abs(rows[row].astype(int) - rows[other]).max() <= _TOLERANCE:
                    yield indices[other], indices[row]
                    break
