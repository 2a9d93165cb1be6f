"""Sorts the files that were dropped together into the boxes of a task's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from PIL import Image

from corneafed.common.text import quote
from corneafed.cornea.topography import MAPS
from corneafed.data.form import Field, Files
from corneafed.devices.casia2.device import SUFFIX
from corneafed.devices.pentacam.file_names import maps_named
from corneafed.devices.pentacam.matrices import KIND
from corneafed.devices.pentacam.placement import shows_screen
from corneafed.devices.pentacam.reader import MATRICES, SCREEN
from corneafed.devices.pentacam.recognition import ELEVATIONS, first_is_front, recognise
from corneafed.inference.exam import File, picture_or_cause
from corneafed.inference.one_exam import two_exams

MOST_FILES = 12
_NOT_SAID = "it was not said which picture it is"


@dataclass(frozen=True)
class Place:
    """Where one file goes: in a box, in one that the user must choose, or aside for a cause."""

    column: str | None = None
    options: tuple[str, ...] = ()
    cause: str = ""


def sort_files(files: Sequence[File], form: Sequence[Field]) -> list[Place]:
    """A place for each file. Raises `InputError` if they are too many for one exam."""
    if len(files) > MOST_FILES:
        raise two_exams(f"there are {len(files)} files")
    boxes = {field.column: field for field in form if isinstance(field, Files)}
    if SCREEN in boxes:
        places = _pentacam(files, boxes)
    else:
        places = [_by_kind(file, boxes) for file in files]
    for column, box in boxes.items():
        names = [f.name for f, place in zip(files, places, strict=True) if place.column == column]
        if len(names) > box.most:
            raise two_exams(f"{', '.join(map(quote, names))} all belong in “{box.label}”")
    return places


def _by_kind(file: File, boxes: Mapping[str, Files]) -> Place:
    scans = [column for column, box in boxes.items() if box.named == SUFFIX]
    if scans and file.name.lower().endswith((SUFFIX, ".xpf")):
        return Place(scans[0])
    if not (pictures := tuple(column for column in boxes if column not in scans)):
        return Place(cause="it is not a scan or its .xpf" if scans else "this model reads no file")
    if isinstance(cause := picture_or_cause(file), str):
        return Place(cause=cause)
    if len(pictures) == 1:
        return Place(pictures[0])
    return Place(options=pictures, cause=_NOT_SAID)


def _pentacam(files: Sequence[File], boxes: Mapping[str, Files]) -> list[Place]:
    places, crops, options = {}, {}, {}
    added = tuple(column for column in boxes if column not in (SCREEN, MATRICES, *MAPS))
    for n, file in enumerate(files):
        named = maps_named(file.name)
        if KIND.search(file.name):
            places[n] = Place(MATRICES)
        elif file.name.lower().endswith(".csv"):
            places[n] = Place(cause="it is not named _CUR.CSV, _ELE.CSV or _PAC.CSV")
        elif isinstance(image := picture_or_cause(file, shows_screen), str):
            places[n] = Place(cause=image)
        elif (seen := recognise(image)).screen:
            places[n] = Place(SCREEN)
        elif added and len(named) == len(MAPS):  # a job's own picture may look like a map
            places[n] = Place(
                options=(*added, *(m for m in seen.maps if m in boxes)), cause=_NOT_SAID
            )
        elif seen.maps:
            crops[n] = image
            options[n] = tuple(each for each in seen.maps if each in named) or seen.maps
        elif len(named) == 1:
            options[n] = named  # the model's guards will say what is wrong with it
        else:
            places[n] = Place(cause="it is not a “4 Maps Refractive” screen or one colour map")
    _by_elimination(options)
    _front_from_back(options, crops)
    for n, maps in options.items():
        if not (wanted := tuple(each for each in maps if each in boxes)):
            places[n] = Place(
                cause=f"this model reads no {' or '.join(maps)} map".replace("_", " ")
            )
        elif len(maps) == 1:
            places[n] = Place(wanted[0])
        else:
            places[n] = Place(options=wanted, cause="it was not said which map it is")
    return [places[n] for n in range(len(files))]


def _by_elimination(options: dict[int, tuple[str, ...]]) -> None:
    """In a full set of four maps, none can be what the others already account for."""
    if len(options) != len(MAPS):
        return
    for group in (("sagittal",), ("thickness",), ELEVATIONS) * 2:
        within = [n for n, maps in options.items() if set(maps) <= set(group)]
        if len(within) == len(group):
            for n in options.keys() - within:
                options[n] = tuple(m for m in options[n] if m not in group) or options[n]


def _front_from_back(options: dict[int, tuple[str, ...]], crops: Mapping[int, Image.Image]) -> None:
    """Settles a pair of elevation maps, unless a name says otherwise."""
    pair = [n for n in crops if set(options[n]) <= set(ELEVATIONS)]
    if len(pair) != 2 or all(len(options[n]) == 1 for n in pair):
        return
    if (in_order := first_is_front(*(crops[n] for n in pair))) is not None:
        found = dict(zip(pair, ELEVATIONS if in_order else ELEVATIONS[::-1], strict=True))
        if all(name in options[n] for n, name in found.items()):
            options |= {n: (name,) for n, name in found.items()}
