import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.devices.casia2.scan import Scan
from corneafed.devices.casia2.settings import XpfKeys
from corneafed.devices.casia2.volume import Layout, read_crop, to_pixels
from corneafed.simulation.synthetic.esi import save_scan

EXAM = dict.fromkeys(XpfKeys.model_fields, "")


def full_size(path, values):
    """A file of zeros with these values at these (frame, row, column), placed by hand."""
    with path.open("wb") as file:
        file.truncate(37_478_400)
        for (frame, row, column), value in values.items():
            file.seek(2 * (frame * 1464 * 800 + row * 800 + column))
            file.write(struct.pack("<H", value))
    return path


def test_the_crop_is_the_middle_half_of_the_top_two_fifths(tmp_path):
    inside = {(0, 0, 200): 0x0102, (3, 10, 400): 7, (15, 584, 599): 65535}
    outside = {(0, 0, 199): 1, (0, 0, 600): 1, (7, 585, 300): 1, (15, 1463, 799): 1}
    crop = read_crop(full_size(tmp_path / "a.3dv", inside | outside), Layout())
    assert crop.shape == (16, 585, 400)
    assert np.argwhere(crop).tolist() == [[0, 0, 0], [3, 10, 200], [15, 584, 399]]
    assert crop[crop > 0].tolist() == [258, 7, 65535]


def test_the_digest_follows_the_bytes_of_the_crop_and_no_others(tmp_path):
    plain, beside, within = (
        Scan.open(full_size(tmp_path / f"{number}.3dv", values), Layout())
        for number, values in enumerate([{}, {(2, 585, 300): 9}, {(2, 584, 300): 9}])
    )
    assert plain.digest() == beside.digest() != within.digest()
    assert len({each.digest() for each in plain.inputs().values()}) == 6


def test_high_bytes_first_in_columns_after_a_header(tmp_path):
    layout = Layout(width=64, height=128, byte_order="big", stored_by="columns", header_bytes=3)
    data = bytearray(3 + 16 * 64 * 128 * 2)
    at = 3 + 2 * (1 * 64 * 128 + 20 * 128 + 5)  # frame 1, column 20, row 5
    data[at : at + 2] = b"\x01\x02"
    (tmp_path / "a.3dv").write_bytes(data)
    crop = read_crop(tmp_path / "a.3dv", layout)
    assert (np.argwhere(crop).tolist(), crop.max()) == ([[1, 5, 4]], 258)


@given(
    st.builds(
        Layout,
        width=st.integers(64, 71),
        height=st.integers(128, 133),
        byte_order=st.sampled_from(["little", "big"]),
        stored_by=st.sampled_from(["rows", "columns"]),
        header_bytes=st.integers(0, 5),
    )
)
def test_any_layout_gives_the_crop_of_the_frames_written(tmp_path_factory, layout):
    path = tmp_path_factory.getbasetemp() / "any.3dv"
    frames = np.random.default_rng(0).integers(65536, size=(16, layout.height, layout.width))
    save_scan(path, frames.astype(np.uint16), layout, EXAM)
    side, rows = layout.width // 4, int(0.4 * layout.height)
    assert np.array_equal(read_crop(path, layout, (9, 2)), frames[[9, 2], :rows, side:-side])


@pytest.mark.parametrize(("size", "cause"), [(0, "truncated"), (37_478_402, "another kind")])
def test_a_size_that_does_not_fit_is_refused(tmp_path, size, cause):
    with (tmp_path / "a.3dv").open("wb") as file:
        file.truncate(size)
    with pytest.raises(InputError, match=rf"a\.3dv has {size:,} bytes.*37,478,400.*{cause}"):
        read_crop(tmp_path / "a.3dv", Layout())


def test_pixels_keep_each_frame_in_its_channel_whatever_the_gain():
    crop = np.zeros((16, 585, 400), np.uint16)
    crop[5, :117, 200:] = 1000  # the top fifth of the right half
    pixels = to_pixels(crop, 224)
    assert (pixels.shape, pixels.dtype) == ((224, 224, 16), np.uint8)
    assert (pixels[:44, 113:, 5] == 255).all()
    pixels[:46, 111:, 5] = 0
    assert not pixels.any()
    assert np.abs(to_pixels(40 * crop + 9000, 224).astype(int) - to_pixels(crop, 224)).max() <= 1
