import io
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw

from corneafed.cornea.topography import MAPS, RADIUS
from corneafed.devices import ocr
from corneafed.devices.pentacam import colour_bar
from corneafed.devices.pentacam.bar_numbers import restored
from corneafed.devices.pentacam.index_boxes import find_boxes
from corneafed.devices.pentacam.layout import cut, locate
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.devices.pentacam.printed_indices import PRINTED, checked
from corneafed.devices.pentacam.screen_reading import read_screen
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES
from tests.devices.pentacam import device

ERRORS = dict(zip(MAPS, (0.3, 5, 2, 2), strict=True))
ABSOLUTE = [90, 80, 70, 60, 50, 46, 44, 42, 40, 38, 36, 34, 32, 30, 20, 10]
# Kmax and the thinnest point on each public screen, model-read from the pictures.
PUBLIC = {
    **{"p207": (44.5, 575), "p210": (45.4, 532), "p214": (46.8, 536), "p53": (86.9, 340)},
    **{"p57": (73.7, 414), "p62": (70.6, 397), "p67": (75.7, 384), "s00": (46.4, 482)},
    **{"s01": (50.1, 517), "s02": (46.3, 498), "s03": (46.7, 568), "s04": (47.2, 547)},
    **{"s05": (47.0, 503), "s06": (46.9, 455), "s07": (45.8, 535), "s08": (45.7, 490)},
    **{"s09": (44.3, 568), "s10": (45.1, 508), "s11": (44.4, 581), "s12": (45.0, 551)},
}


def read(image, **scales):
    return read_screen(image, locate(np.asarray(image)), scales)


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


@cache
def printed(severity=0.5):
    return print_screen(device.topography(severity), STYLES[0])


def overprint(image, box, text, size=12):
    pen = ImageDraw.Draw(image)
    pen.rectangle(box, "white")
    pen.text((box[0] + 2, (box[1] + box[3]) / 2), text, "black", anchor="lm", font_size=size)


@pytest.mark.parametrize(
    ("style", "size", "eye", "quality"),
    [(1, (1200, 910), "OS", "Blink"), (2, (1519, 982), "OD", "OK")],
)
def test_a_compressed_screen_gives_back_what_was_printed(style, size, eye, quality):
    exam = device.topography(0.5)
    reading = read(as_jpeg(print_screen(exam, STYLES[style], eye=eye, quality=quality, size=size)))
    assert reading.failures == {}
    assert (reading.eye, reading.failed_quality or "OK") == (eye, quality)
    for name, truth in exam.maps().items():
        errors = np.abs(reading.maps[name] - truth)[RADIUS < 4]
        assert np.median(errors) < ERRORS[name]
        assert errors.max() < 6 * ERRORS[name]  # so no print became a value
    for name in PRINTED:
        rounding = {"thinnest": 0.5, "pachy_apex": 0.5, "acd": 0.01, "eccentricity": 0.02}
        assert abs(reading.indices[name] - exam.indices()[name]) <= rounding.get(name, 0.1)


@pytest.mark.parametrize("size", [(1200, 910), (1519, 982), (700, 531)])
def test_the_patient_box_never_reaches_the_recogniser(monkeypatch, size):
    image = print_screen(device.topography(0.5), STYLES[0], size=size)
    filled, unit = np.array(image), size[1] / 910
    box = filled[round(42 * unit) : round(190 * unit), : round(330 * unit)]
    box[:] = np.random.default_rng(0).integers(0, 2, (*box.shape[:2], 1)) * 255
    panels, seen = locate(np.asarray(image)), []

    def record(lines, alphabet, *, width):
        seen[-1] += [line.tobytes() for line in lines]
        return ["3.00" if "µ" in alphabet else ""] * len(lines)  # so that captions are read too

    monkeypatch.setattr(ocr, "read_lines", record)
    for each in (image, Image.fromarray(filled)):
        seen.append([])
        read_screen(each, panels)
    assert seen[0] == seen[1]
    assert len(seen[0]) > 150


def test_numbers_that_the_rest_of_the_screen_contradicts_are_absent():
    image = printed().copy()
    boxes = find_boxes(image, locate(np.asarray(image)))
    for name, text in {"kmax": "61.5 D", "thinnest": "312 um"}.items():
        overprint(image, tuple(vars(boxes[name]).values()), text)
    reading = read(image)
    assert reading.failures.keys() == {"kmax", "thinnest"}
    assert "radius" in reading.failures["kmax"]
    assert "printed as 312" in reading.failures["thinnest"]
    assert reading.indices.keys() == set(PRINTED) - {"kmax", "thinnest"}


def test_another_kind_of_map_is_absent_and_a_stated_scale_replaces_the_bar():
    image = printed().copy()
    overprint(image, (490, 97, 680, 114), "Tangential Curvature (Front)")
    overprint(image, (900, 97, 1020, 114), "Elevation (Back)")
    reading = read(image, thickness=(600, 1200), back_elevation=(-150, 150))
    assert "Tangential" in reading.failures["sagittal"]
    assert "Elevation (Back)" in reading.failures["front_elevation"]
    assert "on the map" in reading.failures["thickness"]
    assert reading.maps.keys() == {"back_elevation"}
    errors = reading.maps["back_elevation"] - 2 * device.topography(0.5).back_elevation
    assert np.median(np.abs(errors[RADIUS < 4])) < 2


def test_a_screen_with_no_legible_print_gives_causes():
    reading = read(device.screen().resize((420, 318)))
    assert reading.failures.keys() == {*MAPS, *PRINTED}
    assert (reading.maps, reading.indices) == ({}, {})


@pytest.mark.parametrize(
    ("name", "texts", "numbers"),
    [
        (
            "front_elevation",
            "-75 65 -55 45 -35 25 15 5 5 +15 25 +35 45 +55 465 75",
            range(-75, 76, 10),
        ),
        (
            "sagittal",
            "52.5 515 50.5 495 48.5 41.5 46.5 455 44.5 43.5 . 41.5 405 39.5 38.5 37.5",
            np.linspace(52.5, 37.5, 16),
        ),
        ("sagittal", " ".join(f"{n}.0" for n in ABSOLUTE).replace("46.0", "48.0"), ABSOLUTE),
        (
            "sagittal",
            "60 55 50 49 48 47 46 45 44 43 42 41 40 39 35 30",
            [60, 55, *range(50, 38, -1), 35, 30],
        ),
    ],
)
def test_a_bar_is_restored_from_its_order(name, texts, numbers):
    assert restored(texts.split(), name) == pytest.approx(list(numbers))


@pytest.mark.parametrize(
    ("name", "numbers", "cause"),
    [
        ("sagittal", np.linspace(6, 9, 16), "not in dioptres"),
        ("sagittal", np.linspace(-8, -5, 16), "not in dioptres"),
        ("thickness", np.linspace(-7.5, 7.5, 16), "not in µm of thickness"),
        ("back_elevation", np.linspace(300, 900, 16), "not in µm of elevation"),
        ("sagittal", np.random.default_rng(0).permutation(ABSOLUTE), "not in order"),
    ],
)
def test_a_bar_of_something_else_is_unreadable(name, numbers, cause):
    with pytest.raises(UnreadableError, match=cause):
        restored([f"{n:.2f}" for n in numbers], name)


@pytest.mark.parametrize(
    ("misread", "absent"),
    [
        ({}, set()),
        ({"k1": [48.0]}, {"k1", "kmean", "astigmatism"}),
        ({"k1": [48.0, 43.0]}, set()),
        ({"kmean": [43.8], "astigmatism": [6.0]}, {"kmean", "astigmatism"}),
        ({"thinnest": [575, 573]}, {"thinnest"}),
        ({"thinnest": [595, 595]}, {"thinnest", "pachy_apex"}),
    ],
)
def test_indices_are_checked_against_each_other(misread, absent):
    once = {"k1": 43.0, "k2": 43.6, "kmean": 43.3, "astigmatism": 0.6}
    once |= {"flat_radius": 7.85, "steep_radius": 7.74, "least_radius": 7.5}
    twice = {"kmax": 45.0, "thinnest": 570, "pachy_apex": 579, "acd": 3.1, "eccentricity": -0.2}
    readings = {k: [v] for k, v in once.items()} | {k: [v, v] for k, v in twice.items()}
    indices, failures = checked(readings | misread)
    assert failures.keys() == absent
    assert indices == {name: (once | twice)[name] for name in PRINTED if name not in absent}


def test_a_cropped_map_is_read_through_the_bar_of_another_screen():
    example, panel = printed(), locate(np.asarray(printed()))["thickness"]
    disc = np.asarray(Image.fromarray(cut(printed(0), panel.disc)).resize((206, 206)))
    values = colour_bar.values_through_bar(disc, 9, example, panel, (300, 900))
    assert np.median(np.abs(values - device.topography(0).thickness)[RADIUS < 4]) < 5
    with pytest.raises(UnreadableError, match="not those of its colour bar"):
        colour_bar.values_through_bar(disc // 3 + 60, 9, example, panel, (300, 900))


def test_print_on_a_public_map_does_not_become_elevation(public_data):
    reading = read(Image.open(public_data / "pentacam-screens" / "p207.jpg"))
    for name, peak in {"front_elevation": 4, "back_elevation": 11}.items():
        assert reading.maps[name][RADIUS < 2].max() == pytest.approx(peak, abs=2.5)
    assert (reading.eye, reading.indices["acd"]) == ("OD", 3.15)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "expected"), PUBLIC.items())
def test_the_public_screens_are_read_whole(public_data, name, expected):
    (path,) = (public_data / "pentacam-screens").glob(f"{name}.*")
    reading = read(Image.open(path).convert("RGB"))
    assert reading.failures == {}
    assert (reading.indices["kmax"], reading.indices["thinnest"]) == expected
