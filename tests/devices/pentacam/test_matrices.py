import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.cornea.topography import MAPS, RADIUS
from corneafed.data.exports.files import ExportFiles
from corneafed.devices.pentacam.matrices import TOLERANCE, Matrices
from tests.devices.pentacam import device

STEM = "x_OD_15012020_0900"


@pytest.fixture
def changed(tmp_path):
    device.write_matrices(tmp_path, STEM)

    def change(edit, kinds=("CUR", "ELE", "PAC")):
        for path in (tmp_path / f"{STEM}_{kind}.CSV" for kind in kinds):
            path.write_bytes(edit(path.read_bytes()))
        return Matrices(tmp_path / f"{STEM}_ELE.CSV", "row 2", ExportFiles(tmp_path))

    return change


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data,
        lambda data: data.replace(b".", b","),
        lambda data: data.replace(b";", b","),
        lambda data: b"\xef\xbb\xbf" + data.replace(b";\r\n", b";\n"),
    ],
    ids=["as written", "decimal commas", "saved with commas", "saved as UTF-8"],
)
def test_matrices_give_back_the_cornea_that_they_were_written_from(changed, edit):
    matrices, truth = changed(edit), device.topography(0.5)
    for name, tolerance in zip(MAPS, [0.06, 0.6, 0.6, 0.6], strict=True):
        assert np.abs(matrices.values(name) - truth.maps()[name])[RADIUS < 5].max() < tolerance


@pytest.mark.parametrize(
    ("kind", "edit", "cause"),
    [
        ("CUR", lambda data: data[:30_000], "no whole FRONT grid"),
        ("ELE", lambda data: data.replace(b"BACK", b"SIDE"), "no whole BACK grid"),
        ("PAC", lambda data: b"", "does not start with a grid"),
        ("PAC", lambda data: data.replace(b";5", b";x", 400), "has text in its grid"),
        ("CUR", lambda data: data.replace(b"FRONT;-7", b"FRONT;-8"), "does not run from -7 to 7"),
        ("CUR", lambda data: data * 30, "larger than the limit of 2 MB"),
    ],
)
def test_a_spoiled_file_is_named_with_its_cause(changed, kind, edit, cause):
    with pytest.raises(InputError, match=f"row 2: .*{kind}.CSV.*{cause}"):
        changed(edit, [kind]).computed_indices()


def test_a_file_in_the_wrong_unit_or_missing_is_named(changed, tmp_path):
    heights = (tmp_path / f"{STEM}_ELE.CSV").read_bytes()
    with pytest.raises(InputError, match="does not hold radii in mm"):
        changed(lambda _: heights, ["CUR"]).computed_indices()
    (tmp_path / f"{STEM}_CUR.CSV").unlink()
    with pytest.raises(InputError, match=r"CUR\.CSV is missing"):
        changed(bytes, []).computed_indices()


def test_indices_computed_from_the_public_matrices_agree_with_their_footers(public_data):
    folder = public_data / "pentacam-matrices"
    exams = [Matrices(path, "", ExportFiles(folder)) for path in folder.glob("*/*CUR.CSV")]
    assert len(exams) == 4
    for exam in exams:
        computed, stated = exam.computed_indices(), exam.stated_indices()
        for name, tolerance in TOLERANCE.items():
            assert computed[name] == pytest.approx(stated[name], abs=tolerance)
