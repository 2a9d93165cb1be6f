import numpy as np
import pytest
from PIL import Image, ImageOps

from corneafed.common.errors import InputError
from corneafed.cornea.drawing import draw, framed
from corneafed.cornea.topography import MAPS, RADIUS
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.images import open_image
from corneafed.devices.pentacam import colour_bar
from corneafed.devices.pentacam.screen import Screen, Screens
from corneafed.devices.pentacam.settings import PentacamSettings
from tests.devices.pentacam import device

# By a public screen's width: its discs' left and right edges, then their top and bottom ones.
EDGES = {
    1200: ([(450, 735), (825, 1110)], [(133, 418), (510, 795)]),
    1519: ([(559, 894), (1054, 1389)], [(150, 486), (594, 930)]),
}
ABSOLUTE = (90, 80, 70, 60, 50, 46, 44, 42, 40, 38, 36, 34, 32, 30, 20, 10)


@pytest.fixture
def saved(tmp_path):
    def save(image, name="screen.png"):
        image.save(tmp_path / name, compress_level=1, quality=75)
        return Screen(tmp_path / name, "row 2")

    return save


def screens_with_example(example, name):
    settings = PentacamSettings(
        export=example.parent, scales={name: (0, 1)}, scales_from=example.name
    )
    return Screens(settings, ExportFiles(example.parent))


def difference(map_image, name, scale):
    expected = np.asarray(draw(name, device.topography(0.5).maps()[name], scale, size=96), float)
    return np.median(np.abs(map_image.pixels(96) - expected).max(axis=2)[20:76, 20:76])


@pytest.mark.parametrize("zoomed", [True, False])
def test_each_map_is_cut_out_at_the_standard_diameter(saved, zoomed):
    screen = saved(device.screen(zoomed=zoomed))
    assert [difference(screen.map(name), name, device.SITE) < 5 for name in MAPS] == [True] * 4


def test_nothing_outside_a_rim_reaches_a_map_image(saved):
    image = device.screen()
    scribbled, (rows, columns) = (
        np.array(device.screen(patient="Someone else")),
        np.indices((910, 1200)),
    )
    distances = np.min(
        [np.hypot(columns - x, rows - y) for x, y in device.CENTRES.values()], axis=0
    )
    scribbled[(distances > 149) & (distances < 200) & (rows % 50 < 2) & (columns % 375 > 100)] = 200
    first, second = saved(image), saved(Image.fromarray(scribbled), "other.png")
    for name in MAPS:
        assert np.array_equal(first.map(name).pixels(224), second.map(name).pixels(224))


@pytest.mark.parametrize("zoomed", [True, False])
def test_a_stated_scale_gives_back_the_values_and_draws_them_on_the_standard_one(saved, zoomed):
    screen = saved(device.screen(zoomed=zoomed), "screen.jpg")
    for name, truth in device.topography(0.5).maps().items():
        scale = device.SCALES[name]
        values = colour_bar.values(open_image(screen.path, ""), screen.panels[name], scale)
        step = abs(scale[0] - scale[1]) / 60
        assert np.abs(values - truth)[RADIUS < 4].mean() < step
        assert np.array_equal(screen.map(name, scale).pixels(64), draw(name, values, size=64))
        assert screen.map(name, scale).digest() != screen.map(name).digest()


def test_a_bar_numbered_unlike_the_example_is_not_read_by_the_stated_scale(saved):
    screens = screens_with_example(saved(device.screen(0), "a.jpg").path, "sagittal")
    screens.maps(saved(device.screen(1), "b.png").path, "row 3", MAPS)
    with pytest.raises(InputError, match=r"row 4: .*sagittal colour bar that is not numbered like"):
        screens.maps(saved(device.screen(1, top_number=69), "c.jpg").path, "row 4", MAPS)


@pytest.mark.parametrize(
    "spoil",
    [
        ImageOps.mirror,
        ImageOps.flip,
        ImageOps.grayscale,
        lambda image: image.rotate(180),
        lambda image: image.crop((0, 0, 1200, 720)),
        lambda image: image.crop((0, 0, 1000, 910)),
        lambda image: image.crop((440, 120, 750, 430)),
        lambda image: image.resize((200, 152)),
        lambda image: image.resize((1, 1)),
        lambda image: Image.effect_noise(image.size, 80).convert("P").convert("RGB"),
    ],
)
def test_an_image_that_is_not_a_whole_screen_is_an_error(saved, spoil):
    with pytest.raises(InputError, match=r'row 2: .* is not a whole "4 Maps Refractive" screen'):
        saved(spoil(device.screen()), "screen.jpg").map("sagittal").pixels(32)


@pytest.mark.parametrize("stretch", [(1, 1), (0.5, 0.5), (1.3, 1.3), (0.85, 0.95)])
def test_the_public_screens_are_located_at_any_size(public_data, saved, stretch):
    paths = sorted((public_data / "pentacam-screens").glob("*.*g"))
    assert len(paths) == 20
    for path in paths:
        image = open_image(path, "")
        size = np.multiply(image.size, stretch).round().astype(int)
        panels = saved(image.resize(tuple(size)), "copy.jpg").panels
        boxes = [list(vars(panel.disc).values()) for panel in panels.values()]
        columns, rows = EDGES[image.width]
        expected = [(x[0], y[0], x[1], y[1]) for x in columns for y in rows]
        assert np.abs(np.divide(boxes, stretch * 2) - expected).max() < 4, path.name


@pytest.mark.parametrize(
    ("name", "sagittal", "kmax", "thinnest"),
    [("p53.jpg", ABSOLUTE, 86.9, 340), ("s00.png", (52.5, 37.5), 46.4, 482)],
)
def test_values_read_from_public_screens_match_those_printed_on_them(
    public_data, name, sagittal, kmax, thinnest
):
    path = public_data / "pentacam-screens" / name
    image, panels = open_image(path, ""), Screen(path, "").panels
    power = colour_bar.values(image, panels["sagittal"], sagittal)[RADIUS < 3]
    thickness = colour_bar.values(image, panels["thickness"], (300, 900))
    assert power.max() == pytest.approx(kmax, rel=0.03)
    assert np.nanmin(thickness) == pytest.approx(thinnest, abs=10)


def test_public_screens_on_another_scale_are_told_from_recompressed_ones(public_data, saved):
    folder = public_data / "pentacam-screens"
    for first, same, other, name in [
        ("p53", "p57", "p62", "sagittal"),
        ("p207", "p210", "p214", "back_elevation"),
    ]:
        screens = screens_with_example(folder / f"{first}.jpg", name)
        screens.maps(saved(Image.open(folder / f"{same}.jpg"), "copy.jpg").path, "", [name])
        with pytest.raises(InputError, match="not numbered like"):
            screens.maps(folder / f"{other}.jpg", "", [name])


@pytest.mark.parametrize("size", [32, 112, 448])
def test_a_cut_out_gives_the_pixels_of_the_whole_screen(saved, size):
    screen = saved(image := device.screen())
    for name, panel in screen.panels.items():
        expected = np.asarray(framed(image, panel.central(9), size), int)
        assert np.abs(screen.map(name).pixels(size) - expected).mean() < 0.01
