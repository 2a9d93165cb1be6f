import pytest

from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import read_sheet


@pytest.fixture
def read(tmp_path):
    def read(text, wanted, aliases=None, **site):
        (path := tmp_path / "table.csv").write_bytes(text.encode("cp1252"))
        return read_sheet(path, ExportSettings(export=tmp_path, **site), wanted, aliases or {})

    return read


def test_a_device_table_is_read_by_its_own_headers(read):
    sheet = read(
        "Pat-ID:;K1 (mm):;K1 (D):;Axis (K1):;Dist., thin [mm]:;\n0042;7,8;43,2;12;0,5;\n",
        ["patient", "k1"],
        {"patient": ["Pat-ID:"]},
        columns={"k1": "K1 (D)"},
    )
    (row,) = sheet.rows
    assert (row.text("patient"), row.number("k1"), sheet.problems) == ("0042", 43.2, ())


def test_an_unnamed_column_can_be_asked_for(read):
    (row,) = read(",Type,\n1.jpg,2,\n", ["image", "type"], {"image": [""]}).rows
    assert row.text("image") == "1.jpg"


def test_an_ambiguous_number_needs_its_column_or_the_setting(read):
    row = read("x;y\n1,234;1,234\n1;2,5\n", ["x", "y"]).rows[0]
    assert (row.number("x"), row.number("y")) == (None, 1.234)
    assert "could be 1.234 or 1234; set `decimal`" in str(row.problems[0])
    assert read("x;y\n1,234;1\n", ["x"], decimal="point").rows[0].number("x") == 1234
