import hashlib
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from pydicom import uid
from pydicom.pixels.processing import convert_color_space

from corneafed.common.errors import InputError
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.images import ImageFile, open_image, upright_size
from tests.data.exports.archive import NAME, write_dicom, write_pdf

NOISE = np.random.default_rng(0).integers(0, 256, (60, 81, 3), dtype=np.uint8)
PHOTO, OTHER = Image.fromarray(NOISE), Image.fromarray(255 - NOISE)
GREY = NOISE[..., 0].copy()
LOGO = Image.new("RGB", (400, 400), "navy")


def read(path):
    return np.asarray(open_image(path, "row 7"), int)


def swapped_profile():
    """The sRGB profile with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    "pixels", [NOISE, NOISE[..., [0, 0, 0]], GREY], ids=["rgb", "same", "grey"]
)
def test_any_depth_in_16_bits_gives_the_8_bit_picture(tmp_path, suffix, bits, pixels):
    deep = np.rint(pixels / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(path := tmp_path / f"a.{suffix}", deep[..., ::-1] if deep.ndim == 3 else deep)
    assert np.abs(read(path) - np.atleast_3d(pixels)).max() <= 1
    assert ImageFile(path, "").digest() != hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_dark_picture_that_fills_its_16_bits_stays_dark(tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", (NOISE[..., ::-1] // 20).astype(np.uint16) * 257)
    np.testing.assert_array_equal(read(path), NOISE // 20)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_profile_changes_the_colours_and_the_digest_unless_it_is_srgb(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    PHOTO.save(path := tmp_path / f"a.{suffix}")
    plain = read(path)
    for profile, converted in [(srgb, False), (b"damaged", False), (swapped_profile(), True)]:
        PHOTO.save(path, icc_profile=profile)
        assert np.abs(read(path) - (plain[..., ::-1] if converted else plain)).max() <= converted
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        assert (ImageFile(path, "").digest() != digest) == converted


def test_a_heic_photo_is_upright(tmp_path):
    path = Path(__file__).with_name("files") / "sideways.heic"
    assert upright_size(path, "") == (64, 128)
    np.testing.assert_allclose(read(path)[[20, 100], 32], [(255, 102, 0), (0, 0, 200)], atol=4)
    (cut := tmp_path / "a.heic").write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"a\.heic is (not a readable|a damaged) image"):
        read(cut)


@settings(max_examples=15, deadline=None)
@given(
    st.floats(0, 90), st.floats(0, 300), st.floats(200, 500), st.integers(0, 3), st.integers(1, 7)
)
def test_a_picture_on_a_page_keeps_every_pixel(tmp_path_factory, left, low, width, turns, strips):
    placed = [(LOGO, 500, 780, 40)]
    for rows in np.array_split(range(PHOTO.height), strips):
        bottom = low + (PHOTO.height - rows[-1] - 1) * width / PHOTO.width
        placed.append((Image.fromarray(NOISE[rows]), left, bottom, width))
    path = write_pdf(tmp_path_factory.mktemp("pdf") / "a.pdf", [], placed, rotation=90 * turns)
    np.testing.assert_array_equal(read(path), np.rot90(NOISE, -turns))


def test_stationery_is_not_a_second_picture_but_an_inset_is(tmp_path):
    paper = Image.new("RGB", (200, 283), "ivory")
    path = write_pdf(tmp_path / "a.pdf", [(paper, 0, 0, 595), (PHOTO, 50, 50, 400)])
    np.testing.assert_array_equal(read(path), NOISE)
    with pytest.raises(InputError, match="holds 2 pictures"):
        read(write_pdf(path, [(PHOTO, 50, 50, 400), (OTHER, 60, 60, 200)]))


def test_a_page_that_crops_its_picture_gives_the_crop(tmp_path):
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    axes.imshow(NOISE, interpolation="none")
    axes.set(xlim=(9.5, 59.5), ylim=(49.5, 9.5), title="Right eye", frame_on=False)
    axes.figure.savefig(path := tmp_path / "a.pdf")
    assert np.abs(np.subtract(read(path).shape, (40, 50, 3))).max() <= 2


def test_pdfs_can_be_read_from_several_threads(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [(PHOTO, 50, 50, 400)])
    with ThreadPoolExecutor(4) as pool:
        assert all((each == NOISE).all() for each in pool.map(read, [path] * 24))


def test_of_several_pictures_the_sheet_names_the_page(tmp_path):
    write_pdf(tmp_path / "a.pdf", [(PHOTO, 50, 50, 400)], [(OTHER, 50, 50, 400)])
    write_dicom(tmp_path / "b", np.stack([NOISE, 255 - NOISE]))
    for name in ("A.pdf", "b"):
        whole, first, second, third = (
            ExportFiles(tmp_path).find(name + page)
            for page in ("", "#page=1", "#page=2", "#page=3")
        )
        with pytest.raises(InputError, match=r"holds 2 pictures.*#page=2"):
            read(whole)
        with pytest.raises(InputError, match="has no page 3: it has 2"):
            read(third)
        np.testing.assert_array_equal([read(first), read(second)], [NOISE, 255 - NOISE])
        assert ImageFile(first, "").digest() != ImageFile(second, "").digest()


def test_a_pdf_that_gives_no_picture_says_why(tmp_path):
    one = write_pdf(tmp_path / "a.pdf", [(PHOTO, 50, 50, 400)]).read_bytes()
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%b)/U(%b)>>/Root" % (b"o" * 32, b"u" * 32)
    for content, cause in [
        (one[:300], "is a damaged PDF"),
        (one.replace(b"/Root", lock), "is a PDF with a password"),
        (one.replace(b"/Width 81", b"/Width 99999").replace(b"/Height 60", b"/Height 999"), "80 m"),
        (write_pdf(tmp_path / "a.pdf", []).read_bytes(), "is blank"),
        (write_pdf(tmp_path / "a.pdf", *[[]] * 21).read_bytes(), "limit of 20 pages"),
    ]:
        (tmp_path / "a.pdf").write_bytes(content)
        with pytest.raises(InputError, match=rf"row 7: .*a\.pdf .*{cause}"):
            read(tmp_path / "a.pdf")


RAMP = np.arange(256, dtype="<u2") * 257
PALETTE = {
    f"{colour}PaletteColorLookupTable{part}": value
    for colour, ramp in [("Red", RAMP), ("Green", RAMP[::-1]), ("Blue", 0 * RAMP)]
    for part, value in [("Data", ramp.tobytes()), ("Descriptor", [256, 0, 16])]
}


@pytest.mark.parametrize(
    ("stored", "colours", "more", "expected"),
    [
        (NOISE, "RGB", {}, NOISE),
        (NOISE, "RGB", {"syntax": uid.DeflatedExplicitVRLittleEndian}, NOISE),
        (NOISE, "RGB", {"ICCProfile": swapped_profile()}, NOISE[..., ::-1]),
        (NOISE.astype(np.uint16) * 16, "RGB", {"bits": 12}, NOISE),
        (convert_color_space(NOISE, "RGB", "YBR_FULL"), "YBR_FULL", {}, NOISE),
        (GREY, "MONOCHROME2", {}, GREY),
        (255 - GREY, "MONOCHROME1", {}, GREY),
        (
            GREY + RAMP[4],
            "MONOCHROME2",
            {"bits": 16, "WindowCenter": 1156, "WindowWidth": 256},
            GREY,
        ),
        (GREY, "PALETTE COLOR", PALETTE, np.dstack([GREY, 255 - GREY, 0 * GREY])),
    ],
)
def test_dicom_gives_the_colours_that_a_viewer_shows(tmp_path, stored, colours, more, expected):
    path = write_dicom(tmp_path / "IM0001", stored, colours, **more)
    assert np.abs(read(path) - np.atleast_3d(expected)).max() <= 1


def test_dicom_gives_the_very_pixels_of_the_jpeg_or_pdf_that_it_wraps(tmp_path):
    PHOTO.save(tmp_path / "a.jpg", quality=90)
    np.testing.assert_array_equal(
        read(write_dicom(tmp_path / "a", PHOTO)), read(tmp_path / "a.jpg")
    )
    document = write_pdf(tmp_path / "a.pdf", [(PHOTO, 50, 50, 400)]).read_bytes()
    np.testing.assert_array_equal(read(write_dicom(tmp_path / "b", document)), NOISE)


@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        (NOISE, {"Rows": 60_000, "Columns": 60_000}, "limit of 80 million pixels"),
        (NOISE, {"NumberOfFrames": 500}, "limit of 20 pages"),
        (PHOTO, {"syntax": uid.JPEGLSLossless}, "JPEG-LS.*export it uncompressed"),
        (b"<report/>", {}, "no picture or PDF"),
    ],
)
def test_dicom_that_gives_no_picture_says_why(tmp_path, content, more, cause):
    with pytest.raises(InputError, match=cause):
        read(write_dicom(tmp_path / "a.dcm", content, **more))


def test_no_damage_to_a_dicom_file_makes_it_show_the_name(tmp_path, caplog, recwarn):
    whole = write_dicom(path := tmp_path / "a.dcm", NOISE[:4, :4].copy()).read_bytes()
    for place in range(128, len(whole), 2):
        path.write_bytes(whole[:place] + struct.pack("<H", 40) + whole[place + 2 :])
        try:
            read(path)
        except InputError as error:
            assert NAME[:5] not in str(error)  # noqa: PT017
    assert NAME[:5] not in caplog.text + str([each.message for each in recwarn])
