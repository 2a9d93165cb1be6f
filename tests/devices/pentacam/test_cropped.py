import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from corneafed.cornea.topography import MAPS, RADIUS
from corneafed.devices.pentacam.cropped.disc import locate_disc
from corneafed.devices.pentacam.cropped.reader import NoNumbersError, read_cropped_map
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.styles import STYLES
from tests.devices.pentacam.device import topography

TOLERANCE = {"sagittal": 0.3, "thickness": 5, "front_elevation": 2, "back_elevation": 2}


def printed(name, style=STYLES[1], severity=0.5, **changes):
    return print_map(name, topography(severity).maps()[name], replace(style, **changes))


def error(image, name):
    misses = np.abs(read_cropped_map(image, name) - topography(0.5).maps()[name])
    return np.median(np.nan_to_num(misses[RADIUS <= 4], nan=np.inf))


@pytest.mark.parametrize("name", MAPS)
def test_maps_saved_as_jpeg_read_back_from_their_own_numbers(name):
    errors = []
    for style in STYLES[:3]:
        printed(name, style).save(file := io.BytesIO(), "JPEG", quality=75)
        errors.append(error(Image.open(file).convert("RGB"), name))
    assert np.median(errors) <= TOLERANCE[name]
    assert max(errors) <= 1.5 * TOLERANCE[name]


def test_a_map_that_is_enlarged_and_off_centre_reads_the_same():
    image = printed("sagittal")
    loose = ImageOps.expand(image, (25, 5, 0, 20), image.getpixel((0, 0))).resize((600, 560))
    assert error(loose, "sagittal") <= TOLERANCE["sagittal"]


@pytest.mark.parametrize("diameter", [9, 12])
def test_the_corner_marks_tell_how_much_is_shown_whatever_of_the_panel_is_in_the_crop(diameter):
    image = printed("front_elevation", diameter=diameter)
    loose = ImageOps.expand(image, 20, image.getpixel((0, 0)))
    ImageDraw.Draw(loose).line([(8, 264), (8, 14), (264, 14)], "black", 2)  # ruler and title's line
    assert locate_disc(image).diameter == locate_disc(loose).diameter == diameter


def test_a_map_with_no_numbers_is_not_guessed_at():
    with pytest.raises(NoNumbersError):
        read_cropped_map(printed("sagittal", numbers="none"), "sagittal")


def test_numbers_that_belong_to_other_colours_are_refused():
    numbered, bare = (np.asarray(printed("sagittal", numbers=n)) for n in ("rings", "none"))
    ink = (numbered != bare).any(axis=2, keepdims=True)
    mixed = Image.fromarray(np.where(ink, numbered, np.rot90(bare, 2)))
    with pytest.raises(UnreadableError, match="do not agree"):
        read_cropped_map(mixed, "sagittal")


def test_an_elevation_that_no_best_fit_sphere_could_give_is_refused():
    sunken = topography(0.5).back_elevation - 35
    with pytest.raises(UnreadableError, match="best-fit sphere"):
        read_cropped_map(print_map("back_elevation", sunken, STYLES[1]), "back_elevation")


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.new("RGB", (224, 224), "white"), "not a colour map"),
        (printed("sagittal").convert("L").convert("RGB"), "not a colour map"),
        (Image.new("RGB", (1, 1), "red"), "one round map"),
    ],
)
def test_what_is_no_map_says_so(image, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_cropped_map(image, "sagittal")
