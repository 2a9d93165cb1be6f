import numpy as np

from corneafed.cornea.drawing import DisplayScale, draw
from corneafed.cornea.topography import X, Y

GREY = (240, 240, 240)


def test_superior_is_at_the_top_and_steep_is_red():
    image = draw("sagittal", np.where(Y > 0, 70.0, 20.0), size=64)
    assert (image.mode, image.size) == ("RGB", (64, 64))
    assert image.getpixel((32, 10)) == (240, 0, 0)
    assert image.getpixel((32, 54)) == (0, 0, 224)


def test_corners_and_unmeasured_parts_are_grey():
    image = draw("thickness", np.where(X > 2, np.nan, 550), DisplayScale(numbers=True))
    assert image.getpixel((0, 0)) == image.getpixel((200, 112)) == GREY
    assert image.getpixel((24, 112)) != GREY


def test_a_doubled_range_gives_doubled_elevations_the_same_colours():
    wide = DisplayScale(elevation_range=150)
    assert draw("back_elevation", 20 * X, wide) == draw("back_elevation", 10 * X)
    assert draw("back_elevation", 10 * X, wide) != draw("back_elevation", 10 * X)


def test_only_a_relative_scale_hides_overall_power():
    relative = DisplayScale(relative=True)
    power = 42 + Y.round()
    assert draw("sagittal", power, relative) == draw("sagittal", power + 4, relative)
    assert draw("sagittal", power) != draw("sagittal", power + 4)
