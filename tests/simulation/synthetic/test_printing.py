from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from corneafed.cornea.model import KERATOMETRIC, Cornea, Surface, sample_eyes
from corneafed.cornea.topography import MAPS, RADIUS, Topography, X, Y
from corneafed.devices.pentacam.layout import locate
from corneafed.simulation.synthetic.index_boxes import box_texts
from corneafed.simulation.synthetic.lettering import Font
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.screens import WIDE, WITH_FOOTER, print_screen
from corneafed.simulation.synthetic.styles import STEPS, STYLES, PrintStyle

EXAM = Topography.of(sample_eyes(np.random.default_rng(0), right=0.6, left=0)["OD"])


@pytest.fixture
def written(monkeypatch):
    """Each text that is printed, with where."""
    texts, write = [], Font.write

    def record(font, image, at, text, *rest, **options):
        texts.append((text, at))
        write(font, image, at, text, *rest, **options)

    monkeypatch.setattr(Font, "write", record)
    return texts


@pytest.mark.parametrize(("style", "size"), list(zip(STYLES, cycle([WITH_FOOTER, WIDE]))))
def test_a_screen_is_located_and_its_colours_mean_what_its_bars_say(style, size):
    pixels = np.asarray(print_screen(EXAM, replace(style, numbers="none"), size=size))
    for name, panel in locate(pixels).items():
        assert panel.diameter == style.diameter
        bar, true = panel.bar, EXAM.maps()[name]
        boxes = np.linspace(bar.top, bar.bottom, 33)[1::2].astype(int)
        assert (pixels[boxes, int(bar.left) + 2] == style.colours(name)[::4]).all()

        left, top, right, bottom = panel.central(8)
        zone = RADIUS <= 4
        x, y = left + (X[zone] + 4) / 8 * (right - left), top + (4 - Y[zone]) / 8 * (bottom - top)
        colours = pixels[y.astype(int), x.astype(int), None].astype(int)
        steps = np.abs(colours - style.colours(name)).sum(axis=2).argmin(axis=1)
        read = np.interp(steps, np.linspace(0, STEPS - 1, 16), style.labels(name, true))
        assert np.median(np.abs(read - true[zone])) < {"sagittal": 0.2, "thickness": 4}.get(name, 2)


@pytest.mark.parametrize("diameter", [9, 12])
def test_each_number_is_the_value_at_its_place(written, diameter):
    slope = 44 + X + 0.3 * Y
    print_map("sagittal", slope, PrintStyle(diameter=diameter))
    numbers = [(float(text), at) for text, at in written if "." in text]
    assert len(numbers) == 17
    per_mm = 0.88 * 224 / diameter
    for value, (x, y) in numbers:
        assert value == pytest.approx(44 + ((x - 112) + 0.3 * (112 - y)) / per_mm, abs=0.051)


def test_the_column_gives_the_thinnest_value_and_each_rings_mean(written):
    bowl = 500 + 10 * ((X + 0.5) ** 2 + (Y + 1) ** 2)
    print_map("thickness", bowl, PrintStyle(numbers="column"))
    column = [(int(text), *at) for text, at in written if text.isdigit()]
    per_mm = 0.88 * 224 / 9
    expected = [(500 + 10 * mm**2, 112 - per_mm / 2, 112 + (1 + mm) * per_mm) for mm in range(4)]
    np.testing.assert_allclose(column, expected, atol=0.01)


@pytest.mark.parametrize("font", list(dict.fromkeys(style.font for style in STYLES)))
def test_digits_are_as_high_as_asked_and_centred(font):
    ink = np.asarray(font.mask("808", 8)) > 127
    rows, columns = np.nonzero(ink)
    assert np.ptp(rows) + 1 == 8
    assert rows.min() == len(ink) - 1 - rows.max()
    assert columns.mean() + 0.5 == pytest.approx(ink.shape[1] / 2, abs=1)


@pytest.mark.parametrize("size", [8, 32, 500])
def test_a_map_prints_at_any_size_and_leaves_gaps_white(size):
    for name in MAPS:
        values = np.where(Y > 2, np.nan, EXAM.maps()[name])
        image = print_map(name, values, STYLES[0], size)
        assert image.size == (size, size)
        if size > 8:
            assert image.getpixel((size // 2, size // 6)) == (255, 255, 255)


def test_the_boxes_give_the_radii_of_both_surfaces_and_either_depth():
    cornea = Cornea(Surface(8.0, 7.5, 30), Surface(6.6, 6.2, 30), chamber_depth=3.0)
    exam = Topography.of(cornea)
    texts = box_texts(exam, quality="OK", external_depth=False)
    numbers = {
        key: float(text.split()[0].rstrip("°")) for key, text in texts.items() if text != "OK"
    }
    expected = {"front Rf": 8, "front Rs": 7.5, "back Rf": 6.6, "back Rs": 6.2, "depth": 3}
    assert {key: numbers[key] for key in expected} == pytest.approx(expected, abs=0.03)
    assert numbers["front K2"] == pytest.approx(KERATOMETRIC / 7.5, abs=0.06)
    assert numbers["back K2"] == pytest.approx(-40 / 6.2, abs=0.06)
    assert numbers["front Axis"] == pytest.approx(120, abs=1)
    assert box_texts(exam, quality="OK", external_depth=True)["depth"] == "3.55 mm"
