"""Finds exams that appear twice: identical files, pictures saved again, or identical numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.text import quote
from corneafed.data.cases import Case
from corneafed.data.exports.export import Finding
from corneafed.devices.pentacam.reader import SCREEN
from corneafed.inference.check.fingerprints import Fingerprints

# The root mean square difference of two thumbnails, out of 255. A map that is halved in size and
# saved as JPEG moves by up to 1.3, while the closest maps of two real eyes were 4.6 apart.
_TOLERANCE = 1.5
# Where different pictures are closer than that, as plain ones are, a copy must be this many times
# closer than its fifth neighbour. The nearer ones may be copies themselves.
_CLOSER, _NEIGHBOUR = 4, 5
_CHUNK = 512  # pictures compared with all the others at a time
# Keratometry's five indices follow from three, so that many often agree by chance.
_SUSPICIOUS_NUMBERS, _CONCLUSIVE_NUMBERS = 5, 8

Pairs = dict[tuple[int, int], list[str]]  # by (earlier, later) case, the later one's inputs


def duplicates(
    cases: Sequence[Case], prints: Sequence[Fingerprints], *, patients_known: bool, two_eyed: bool
) -> tuple[list[Finding], list[Finding]]:
    """Return the conflicts and the repeats among the cases.

    A conflict is the same exam with a different patient or label. Any other match is a repeat.
    With `two_eyed`, a patient's two eyes may share one image.
    """
    conflicts: list[Finding] = []
    repeats: list[Finding] = []
    matches = {pair: ("the same numbers as", sure) for pair, sure in _same_numbers(cases)}
    matches |= {
        pair: (f"the same {', '.join(names)}, saved again, as", _mostly_alike(prints, pair, names))
        for pair, names in _lookalikes(prints).items()
    }
    matches |= {
        pair: (f"the same {', '.join(names)} as", True)
        for pair, names in _same_files(prints).items()
    }
    for pair, (what, sure) in matches.items():
        first, second = (cases[index] for index in pair)
        fellow_eyes = {first.eye, second.eye} == {"OD", "OS"}
        if two_eyed and fellow_eyes and (first.patient == second.patient or not patients_known):
            continue
        differences = " and ".join(_differences(first, second, patients_known))
        cause = f"it has {what} {first.origin}{differences and f', but {differences}'}"
        if differences and sure:
            advice = "correct one, or write 'duplicate' in its `exclude` column"
            conflicts.append(Finding(second.origin, f"{cause}; {advice}", other=first.origin))
        else:
            cause = f"possible duplicate: {cause}"
            repeats.append(Finding(second.origin, cause, other=first.origin))
    return conflicts, repeats


def _differences(first: Case, second: Case, patients_known: bool) -> Iterator[str]:
    if patients_known and first.patient != second.patient:
        yield f"the patients conflict ({quote(second.patient)}, {quote(first.patient)})"
    elif {first.eye, second.eye} == {"OD", "OS"}:
        return  # one photo can show both eyes
    for target, label in second.labels.items():
        if (other := first.labels.get(target, label)) != label:
            yield f"the {target} labels conflict ({label}, {other})"


def _same_files(prints: Sequence[Fingerprints]) -> Pairs:
    first_seen: dict[str, int] = {}
    pairs = defaultdict(list)
    for index, own in enumerate(prints):
        for name, digest in own.digests.items():
            if (first := first_seen.setdefault(digest, index)) != index:
                pairs[first, index].append(name)
    return pairs


def _same_numbers(cases: Sequence[Case]) -> Iterator[tuple[tuple[int, int], bool]]:
    """Yield each pair, and whether its numbers are too many to agree by chance."""
    first_seen: dict[object, int] = {}
    for index, case in enumerate(cases):
        # A job's own columns may be grades or categories, in which many patients agree.
        measured = len(case.numbers.keys() - case.declared)
        if measured >= _SUSPICIOUS_NUMBERS:
            first = first_seen.setdefault(frozenset(case.numbers.items()), index)
            if first != index:
                yield (first, index), measured >= _CONCLUSIVE_NUMBERS


def _lookalikes(prints: Sequence[Fingerprints]) -> Pairs:
    by_input: dict[str, dict[str, int]] = defaultdict(dict)  # the first case with each file
    for index, own in enumerate(prints):
        for name in own.thumbnails:
            by_input[name].setdefault(own.digests[name], index)
    pairs = defaultdict(list)
    for name, first_with in by_input.items():
        indices = list(first_with.values())
        for earlier, later in _near(np.stack([prints[n].thumbnails[name] for n in indices])):
            pairs[indices[earlier], indices[later]].append(name)
    return pairs


def _mostly_alike(prints: Sequence[Fingerprints], pair: tuple[int, int], names: list[str]) -> bool:
    """Two healthy eyes can look the same in one plain map, while their other maps differ."""
    first, second = (prints[index].thumbnails for index in pair)
    return SCREEN in names or 2 * len(names) >= len(first.keys() & second.keys())


def _near(thumbnails: Pixels) -> Iterator[tuple[int, int]]:
    """Pair each of `(pictures, values)` with the nearest earlier one, if it is a copy of that."""
    rows = thumbnails.astype(np.float32)
    rows -= rows.mean(axis=0)  # for precision
    for start in range(1, len(rows), _CHUNK):
        for later, distances in enumerate(_distances(rows[start : start + _CHUNK], rows), start):
            earlier = int(distances[:later].argmin())
            if distances[earlier] > _TOLERANCE:
                continue
            crowd = np.sort(distances)[_NEIGHBOUR] if len(rows) > 2 * _NEIGHBOUR else np.inf
            if _CLOSER * distances[earlier] <= crowd or (rows[earlier] == rows[later]).all():
                yield earlier, later


def _distances(some: Floats, others: Floats) -> Floats:
    """The root mean square differences, `(some, others)`."""
    squares = np.square(some).sum(axis=1)[:, None] + np.square(others).sum(axis=1)
    return np.sqrt((squares - 2 * some @ others.T).clip(0) / some.shape[1])
