"""Refuses inputs that come from more than one exam."""

from collections.abc import Mapping
from itertools import combinations, product
from pathlib import PurePath

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.quantities import INDICES
from corneafed.data.form import EYE, NAME
from corneafed.devices.pentacam.file_names import exam_named, eye_named, same_exam
from corneafed.devices.pentacam.matrices import KIND
from corneafed.devices.pentacam.reader import MATRICES, SCREEN
from corneafed.inference.exam import Exam, File, picture

# How far a typed index may be from the device's own. Repeat exams of one eye differ by less.
_APART: dict[str, float] = {
    "k1": 1,
    "k2": 1,
    "kmean": 1,
    "kmax": 1.5,
    "thinnest": 15,
    "pachy_apex": 15,
}
# A cropped map's colours run out at a cone, so only its least thickness is compared, and loosely.
_APART_ON_A_CROP: dict[str, float] = {"thinnest": 50}
_PENTACAM = (SCREEN, MATRICES, *MAPS)


def two_exams(cause: str) -> InputError:
    return InputError(f"These inputs are from more than one exam: {cause}. Give one at a time.")


def check_names(exam: Exam) -> None:
    """Raise `InputError` if the files' names are of two exams, or do not tie two sources together.

    A screen, the matrices and the cropped maps each hold a whole exam. Their values cannot tell a
    second reading of one cornea from another healthy cornea, so only names can join them.
    """
    for files in exam.files.values():
        for one, other in combinations(files, 2):
            if _stem(one) != _stem(other):
                raise two_exams(f"{quote(one.name)} and {quote(other.name)} are named differently")
    for first, second in combinations([c for c in _PENTACAM if exam.files.get(c)], 2):
        for one, other in product(exam.files[first], exam.files[second]):
            same, both = (
                same_exam(one.name, other.name),
                f"{quote(one.name)} and {quote(other.name)}",
            )
            if same is False:
                raise two_exams(f"the names {both} say so")
            if not same and first not in MAPS:
                raise InputError(
                    f"These inputs may be from more than one exam: nothing shows that {both} "
                    "belong together. Give the screen, the matrices or the cropped maps alone."
                )


def stated_eye(exam: Exam) -> str | None:
    """The eye that the cropped maps print or are named for. Raises `InputError` if they differ."""
    claims: dict[str, str] = {}
    for file in (file for column in MAPS for file in exam.files.get(column, ())):
        from corneafed.devices.pentacam.recognition import printed_eye  # OpenCV is slow to import

        if (image := picture(file)) and (printed := printed_eye(image)):
            claims[printed] = f"{quote(file.name)} is marked {printed}"
        if named := eye_named(file.name):
            claims.setdefault(named, f"{quote(file.name)} is named {named}")
    if claims and (typed := str(exam.cells.get(EYE.column, "")).strip().upper()) in EYE.options:
        claims.setdefault(typed, f"the eye is given as {typed}")
    if len(claims) > 1:
        raise two_exams(", but ".join(claims.values()))
    return next(iter(claims), None)


def comparable(exam: Exam) -> Mapping[str, float]:
    """The typed indices that the files also give, with how far apart the two may be."""
    if exam.files.get(SCREEN) or exam.files.get(MATRICES):
        limits = _APART
    else:
        limits = _APART_ON_A_CROP if exam.files.get("thickness") else {}
    return {name: limit for name, limit in limits.items() if exam.typed(name)}


def check_numbers(
    typed: Mapping[str, float], in_files: Mapping[str, float], limits: Mapping[str, float]
) -> None:
    """Raise `InputError` if a typed index is not that of the eye in the files."""
    if differing := [
        f"{INDICES[name].label} is given as {typed[name]:g} {INDICES[name].unit}, "
        f"but the files show {round(in_files[name], 1):g}"
        for name, limit in limits.items()
        if name in typed and name in in_files and abs(typed[name] - in_files[name]) > limit
    ]:
        raise two_exams("; ".join(differing))


def name_of(exam: Exam) -> str | None:
    """What the exam is called: as typed, or else what its files' names have in common."""
    names = {
        exam_named(file.name) if column in _PENTACAM else PurePath(file.name).stem
        for column, files in exam.files.items()
        for file in files
    }
    return exam.typed(NAME.column) or (names.pop() or None if len(names) == 1 else None)


def _stem(file: File) -> str:
    return fold(PurePath(KIND.sub("", file.name)).stem)
