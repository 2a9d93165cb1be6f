import hashlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from corneafed.common.errors import InputError
from corneafed.data.exports.images import ImageFile, open_image

ORIGIN = "cases.csv, row 7"
ORANGE = Image.new("RGB", (16, 16), (255, 102, 0))


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (ORANGE, "bmp", (255, 102, 0)),
        (ORANGE.convert("P"), "png", (255, 102, 0)),
        (ORANGE.convert("CMYK"), "jpg", (255, 102, 0)),
        (Image.new("L", (16, 16), 90), "png", (90, 90, 90)),
        (Image.new("I;16", (16, 16), 90 * 257), "png", (90, 90, 90)),
        (Image.new("I;16B", (16, 16), 90 * 257), "tif", (90, 90, 90)),
        (Image.new("F", (16, 16), 0.4), "tif", (102, 102, 102)),
        (Image.new("RGBA", (16, 16), (9, 9, 9, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (16, 16), (90, 255)), "png", (90, 90, 90)),
    ],
)
def test_every_mode_gives_the_colour_that_a_viewer_shows(tmp_path, image, suffix, colour):
    image.save(path := tmp_path / f"a.{suffix}")
    pixels = ImageFile(path, ORIGIN).pixels(8)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    np.testing.assert_allclose(pixels.mean((0, 1)), colour, atol=2)


def test_a_photo_is_upright(tmp_path):
    image, exif = Image.new("L", (64, 32)), Image.Exif()
    image.paste(255, (0, 0, 32, 32))
    exif[ExifTags.Base.Orientation] = 6  # its left side is the top
    image.save(path := tmp_path / "a.jpg", exif=exif)
    pixels = ImageFile(path, ORIGIN).pixels(16)
    assert pixels[:6].min() > 240
    assert pixels[10:].max() < 15


def test_a_crop_keeps_the_central_square(tmp_path):
    image = Image.new("L", (200, 100))
    image.paste(255, (73, 23, 127, 77))
    image.save(path := tmp_path / "a.png")
    assert ImageFile(path, ORIGIN).pixels(50, crop=0.5).min() == 255
    assert ImageFile(path, ORIGIN).pixels(50, crop=0.6).min() == 0


def test_a_large_jpeg_is_decoded_no_larger_than_needed(tmp_path):
    Image.new("RGB", (1600, 1200)).save(path := tmp_path / "a.jpg")
    assert open_image(path, ORIGIN, shorter_side=224).size == (400, 300)


def test_the_digest_is_of_the_bytes(tmp_path):
    ORANGE.save(path := tmp_path / "a.png")
    assert ImageFile(path, ORIGIN).digest() == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp", "gif"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_cut_short_names_its_row_and_file(tmp_path, suffix, share):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"row 7: .*a\.{suffix} is (empty|not a read|a damaged)"):
        ImageFile(path, ORIGIN).pixels(8)


@pytest.mark.parametrize("side", [9000, 60000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    ORANGE.save(path := tmp_path / "a.bmp")
    data = path.read_bytes()
    path.write_bytes(data[:18] + side.to_bytes(4, "little") * 2 + data[26:])
    with pytest.raises(InputError, match="limit of 80 million pixels"):
        ImageFile(path, ORIGIN).pixels(8)


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match=r"row 7: .*gone\.png cannot be read"):
        ImageFile(tmp_path / "gone.png", ORIGIN).digest()
