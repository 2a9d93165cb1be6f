"""Reads a whole "4 Maps Refractive" screen, and checks its maps and print against each other."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats
from corneafed.cornea.topography import RADIUS
from corneafed.devices.pentacam import colour_bar
from corneafed.devices.pentacam.bar_numbers import read_numbers
from corneafed.devices.pentacam.headings import check_title, read_eye
from corneafed.devices.pentacam.index_boxes import find_boxes
from corneafed.devices.pentacam.layout import Panel, cut
from corneafed.devices.pentacam.map_reading import Reading, UnreadableError
from corneafed.devices.pentacam.printed_indices import PRINTED, failed_quality, read_indices

# By index: its map, where on the map it is found, how it is taken from there, and the difference
# allowed, as a share of its value. Colour steps and the print that hides a peak account for that.
_ON_MAP: dict[str, tuple[str, Bools, Callable[[Floats], float], float]] = {
    "kmean": ("sagittal", np.abs(RADIUS - 1.5) <= 0.1, np.mean, 0.04),
    "kmax": ("sagittal", RADIUS <= 4, np.max, 0.08),
    "pachy_apex": ("thickness", RADIUS <= 0.2, np.mean, 0.07),
    "thinnest": ("thickness", RADIUS <= 4, np.min, 0.07),
}


def read_screen(
    image: Image.Image, panels: Mapping[str, Panel], scales: Mapping[str, Sequence[float]] = {}
) -> Reading:
    """Everything that can be trusted on a screen whose `panels` were located.

    `scales` gives the numbers of any bars that are not to be read. The patient box is never read.
    """
    image = image if image.mode == "RGB" else image.convert("RGB")
    maps, bars, failures = {}, {}, {}
    indices: dict[str, float] = {}
    for name, panel in panels.items():
        try:
            check_title(image, panel, name)
            bars[name] = list(
                scales[name] if name in scales else read_numbers(image, panel.bar, name)
            )
            disc = cut(image, panel.disc)
            maps[name] = colour_bar.values_through_bar(
                disc, panel.diameter, image, panel, bars[name]
            )
        except UnreadableError as error:
            failures[name] = str(error)
    try:
        boxes = find_boxes(image, panels)
    except UnreadableError as error:
        status = None
        failures |= dict.fromkeys(PRINTED, str(error))
    else:
        indices, causes = read_indices(image, boxes)
        status = failed_quality(image, boxes)
        failures |= causes
    for name, values in maps.items():
        failures |= _disagreements(name, values, bars[name], indices)
    return Reading(
        maps={name: values for name, values in maps.items() if name not in failures},
        indices={name: indices[name] for name in PRINTED if name not in failures},
        eye=read_eye(image, panels.values()),
        failed_quality=status,
        failures=failures,
    )


def _disagreements(
    name: str, values: Floats, bar: Sequence[float], indices: Mapping[str, float]
) -> dict[str, str]:
    """What a map and the indices printed for it disagree on: the map, or one of the indices."""
    agreeing, differing = [], {}
    for index, (on, zone, take, share) in _ON_MAP.items():
        known = values[zone & np.isfinite(values)]
        if on != name or index not in indices or len(known) < zone.sum() / 2:
            continue
        # A map cannot show what is beyond its bar, and an extreme can lie outside the zone.
        printed, shown = np.clip(indices[index], min(bar), max(bar)), take(known)
        farthest = shown if take is np.mean else take(values[np.isfinite(values)])
        low, high = sorted((shown, farthest))
        if low - share * printed <= printed <= high + share * printed:
            agreeing.append(index)
        else:
            differing[index] = (
                f"{index} is printed as {indices[index]:g}, but is {shown:.1f} on the map"
            )
    if agreeing or not differing:
        return differing
    cause = next(iter(differing.values()))
    # Powers were checked against their radii, so the map is at fault. A lone thickness may be too.
    return {name: cause} | (differing if name == "thickness" and len(differing) == 1 else {})
