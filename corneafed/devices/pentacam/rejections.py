"""Which maps and indices of an exam cannot be what their columns say they are."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.cornea.model import KERATOMETRIC
from corneafed.cornea.topography import CENTRE, MAPS, STEP
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case, ImageInput
from corneafed.data.contradictions import contradictions
from corneafed.data.exports.images import ImageFile, upright_size
from corneafed.data.pictures import CertainFault, picture_fault, remembered
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.devices.pentacam.measuring import crop_values

_METHOD = "map faults 3"  # increment when a rule changes, to invalidate cached faults
_FRONT, _BACK = _ELEVATIONS = "front_elevation", "back_elevation"
_KINDS = {"sagittal": "a curvature map", "thickness": "a thickness map", _BACK: "an elevation map"}
_LEGIBLE = 150  # pixels across; it is not worth seeking numbers on a smaller map
# Samples along meridians, (radii, angles), out to 3.4 mm.
_R, _ANGLES = (np.arange(34)[:, None] + 0.5) * STEP, np.linspace(0, 2 * np.pi, 36, endpoint=False)
_ROWS = np.rint(CENTRE - _R * np.sin(_ANGLES) / STEP).astype(int)
_COLUMNS = np.rint(CENTRE + _R * np.cos(_ANGLES) / STEP).astype(int)
# How much worse the front's map must fit than the back's: a ratio, and a reading's error in µm.
_EXCHANGED_RATIO, _EXCHANGED_MARGIN = 1.2, 0.3


def exam_rejections(
    case: Case,
    resources: Resources,
    *,
    original: Callable[[ImageInput], ImageInput] = lambda image: image,
) -> dict[str, str]:
    """As `Task.rejections`. `original` is as in `measure_exams`.

    Maps from a whole screen or from matrices are named by the device, so only crops are judged.
    """
    images = {name: original(case.images[name]) for name in MAPS if name in case.images}
    crops = {name: image for name, image in images.items() if isinstance(image, ImageFile)}
    rejected = {
        name: fault
        for name, file in crops.items()
        if (fault := picture_fault(file, _METHOD, _not_a_map, resources.cache))
    }
    with suppress(InputError):  # whatever reads the file reports that it cannot be opened
        rejected = _repeated(crops) | rejected
        usable = {name: file for name, file in crops.items() if name not in rejected}
        rejected |= _misplaced(case, usable, resources)
    return rejected | contradictions(case.numbers)


def unread_maps(case: Case, read: Collection[str]) -> str | None:
    """As `Task.why_unanswered`, for a case whose maps have none of the values among `read`."""
    wanted = [values for name, values in VALUE_INPUTS.items() if values in read and case.has(name)]
    if not wanted or any(map(case.has, wanted)):
        return None
    return (
        "No values could be read from the maps, and the model cannot vouch for their colours. If "
        "they are Pentacam maps that print no numbers, give their `scales` in the site file."
    )


def _not_a_map(pixels: Pixels) -> str | None:
    from corneafed.devices.pentacam.cropped.disc import RADII, locate_disc  # OpenCV is slow

    try:
        disc = locate_disc(Image.fromarray(pixels)).pixels[::4, ::4]
    except UnreadableError as error:
        return str(error)
    disc = disc[RADII[::4, ::4] < 0.8].astype(float)
    # A palette's colours are pure, and skin's are not.
    saturation = np.ptp(disc, axis=1) / np.maximum(disc.max(axis=1), 1)
    # An eye in blue light is round and pure too, but it is mostly blue or dim, in the dark.
    in_the_dark = np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]].max(axis=1)) < 60
    blue_or_dim = (disc.argmax(axis=1) == 2) | (disc.max(axis=1) < 100)
    if np.quantile(saturation, 0.75) < 0.6 or (in_the_dark and blue_or_dim.mean() > 0.5):
        return "it is not a colour map"
    return None


def _repeated(crops: Mapping[str, ImageFile]) -> dict[str, str]:
    by_content = defaultdict(list)
    for name, file in crops.items():
        by_content[file.digest()].append(name)
    return {
        name: CertainFault(f"the same picture is given as {' and '.join(names)}")
        for names in by_content.values()
        for name in names
        if len(names) > 1
    }


def _misplaced(case: Case, crops: Mapping[str, ImageFile], resources: Resources) -> dict[str, str]:
    """Maps whose own numbers show that they belong in another column."""
    values, rejected = {}, {}
    for name, file in crops.items():
        if (
            not case.has(VALUE_INPUTS[name])
            and min(upright_size(file.path, file.origin)) < _LEGIBLE
        ):
            continue
        # A model that reads only pixels has not had its maps measured.
        read = case.images.get(VALUE_INPUTS[name]) or crop_values(file, name, resources)
        if read is not None and (fault := _wrong_profile(name, cast(ValueMap, read).values)):
            rejected[name] = fault
        elif read is not None:
            values[name] = cast(ValueMap, read).values
        else:
            find = partial(_other_kind, file, name, resources)
            if fault := remembered(file, f"{_METHOD} as {name}", find, resources.cache):
                rejected[name] = fault
    if values.keys() >= {*_ELEVATIONS} and _exchanged(values):
        cause = "the front and back elevation maps look exchanged, or one was misread"
        rejected |= dict.fromkeys(_ELEVATIONS, cause)
    return rejected


def _wrong_profile(name: str, values: Floats) -> str | None:
    """43.2 D can be misread as 432 µm or as 43 µm, but the map's profile gives it away."""
    samples = values[_ROWS, _COLUMNS]
    centre, rim = samples[:10], samples[-5:]
    if np.isnan(centre).all() or np.isnan(rim).all():
        return None
    inner, outer = np.nanmedian(centre), np.nanmedian(rim)
    if name == "thickness" and outer < inner + 5:
        return "it does not thicken towards the rim, so it looks like another map"
    # Laser surgery flattens the centre, but leaves the rim no steeper than it was.
    if name == "sagittal" and outer > max(inner + 2.5, 52):
        return "it rises towards the rim, as a thickness map does"
    if name in _ELEVATIONS and np.nanmin(samples) > 20:
        return "it is nowhere near its reference surface, so it looks like another map"
    return None


def _other_kind(file: ImageFile, name: str, resources: Resources) -> str | None:
    for other, kind in _KINDS.items():
        read = other != name.replace(_FRONT, _BACK) and crop_values(file, other, resources)
        if not read or _wrong_profile(other, read.values):
            continue
        if other != _BACK or np.nanmin(read.values) < 0 < np.nanmax(read.values):
            return f"its numbers are those of {kind}"
    return None


def _exchanged(values: Mapping[str, Floats]) -> bool:
    """Whether the map given as the back's elevation is the better one of the front surface.

    The front is the nearer to a sphere, and its shape follows from the curvature map. Any one map
    may have been misread, so where both tests can be made, both must agree.
    """
    heights = np.stack([values[name][_ROWS, _COLUMNS] for name in _ELEVATIONS], axis=-1)
    of_front, of_back = _departures(heights)
    if "sagittal" in values and of_front > of_back:
        radius = KERATOMETRIC / values["sagittal"][_ROWS, _COLUMNS].clip(20, 90)
        rise = 1000 * STEP * _R / np.sqrt(radius**2 - _R**2)  # µm, over one step
        of_front, of_back = _departures(heights - (rise / 2 - rise.cumsum(axis=0))[..., None])
    return bool(of_front > _EXCHANGED_RATIO * of_back + _EXCHANGED_MARGIN)


def _departures(heights: Floats) -> Floats:
    """How far each of two surfaces, `(radii, angles, 2)`, is from being round. 0 if unknown."""
    if (shown := np.isfinite(heights).all(axis=-1)).mean() < 0.5:
        return np.zeros(2)
    x, y = (_R * np.cos(_ANGLES))[shown], (_R * np.sin(_ANGLES))[shown]
    terms = np.column_stack([np.ones(len(x)), x, y, x**2 + y**2, (x**2 + y**2) ** 2])
    return np.std(heights[shown] - terms @ np.linalg.lstsq(terms, heights[shown])[0], axis=0)
