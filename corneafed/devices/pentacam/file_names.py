"""What the names of an exam's loose files say: which map each is, and whose."""

import re
from pathlib import PurePath

from corneafed.common.text import fold
from corneafed.cornea.topography import MAPS

_SAGITTAL = {"sagittal", "sagital", "sag", "axial", "curvature", "curv", "cur", "power"}
_THICKNESS = {"thickness", "thick", "pachymetry", "pachy", "pac", "ct"}
_ELEVATION = {"elevation", "elev", "elv", "ele"}
_FRONT, _BACK = {"front", "anterior", "ant"}, {"back", "posterior", "post"}
_SCREEN = {"screen", "maps", "refr", "refractive"}
_FILLER = {"map", "corneal", "cornea", "pentacam", "crop", "cropped", "copy", "a", "p"}
_KINDS = _SAGITTAL | _THICKNESS | _ELEVATION | _FRONT | _BACK | _SCREEN
_DEVICE_STAMP = re.compile(r"(.*)_(OD|OS)_(\d{8})_(\d{4})(?:\d\d)?_", re.IGNORECASE)


def maps_named(name: str) -> tuple[str, ...]:
    """The cropped maps that a file of this name could be: all four, if it does not say."""
    words = set(_words(name))
    if words & _SAGITTAL:  # the device calls it "Sagittal Curvature (Front)"
        return ("sagittal",)
    if words & _THICKNESS:
        return ("thickness",)
    front, back = (
        words & side or (words & _ELEVATION and _words(name)[-1] == letter)
        for side, letter in ((_FRONT, "a"), (_BACK, "p"))
    )
    if bool(front) != bool(back):
        return ("front_elevation" if front else "back_elevation",)
    return ("front_elevation", "back_elevation") if words & _ELEVATION else tuple(MAPS)


def eye_named(name: str) -> str | None:
    eyes = {"od", "os"}.intersection(_words(name))
    return eyes.pop().upper() if len(eyes) == 1 else None


def exam_named(name: str) -> str:
    """The part of the name that is not about the kind of file, as in `p17` of `p17_pachy.png`."""
    if stamp := _DEVICE_STAMP.match(name):
        return "_".join(stamp.groups())  # without the seconds, which matrices lack
    stem = PurePath(name).stem
    ours = _KINDS | _FILLER if _KINDS.intersection(_words(name)) else set()
    parts = re.split(r"([\W_]+)", re.sub(r"(?i)4.?maps", "maps", stem))
    kept = [
        a + b for a, b in zip(parts[::2], [*parts[1::2], ""], strict=True) if fold(a) not in ours
    ]
    return "".join(kept).strip(" _-.(")


def same_exam(first: str, second: str) -> bool | None:
    """Whether two file names are of one exam. None if, like `IMG_1.png`, they do not say."""
    stamps = [_DEVICE_STAMP.match(each) for each in (first, second)]
    if stamps[0] and stamps[1]:
        return [*map(fold, stamps[0].groups())] == [*map(fold, stamps[1].groups())]
    if fold(exam_named(first)) == fold(exam_named(second)):
        return bool(exam_named(first)) or None
    if not all(_KINDS.intersection(_words(each)) for each in (first, second)):
        return None
    one, other = ({*_words(exam_named(each) + ".")} for each in (first, second))
    if all(len(words) == 1 and words <= {*"1234"} for words in (one, other)):
        return None  # the maps are numbered
    ids = [{word for word in words if not word.isalpha()} for words in (one, other)]
    if not (one and other) or bool(ids[0]) != bool(ids[1]):
        return None
    return None if one <= other or other <= one else False


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(name.rpartition(".")[0] or name))
