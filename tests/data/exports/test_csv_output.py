import codecs
import csv

import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.data.exports.csv_output import write_csv


def cells(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@A1", " =1", "\t=1", "a;=1", "a\n=1"])
@pytest.mark.parametrize("delimiter", ",;")
def test_text_never_starts_a_formula_in_either_locale(tmp_path, text, delimiter):
    write_csv(path := tmp_path / "out.csv", ["case", text], [[text, text]])
    written = [cell.lstrip() for row in cells(path, delimiter) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in written)


def test_numbers_and_ordinary_text_are_unchanged(tmp_path):
    row = ['k-007, "b"', -1.5, np.float64(-0.25), np.int64(3), None, float("nan")]
    write_csv(path := tmp_path / "out.csv", ["case"], [row])
    assert cells(path) == [["case"], ['k-007, "b"', "-1.5", "-0.25", "3", "", ""]]


def test_other_alphabets_are_marked_as_utf8_for_excel(tmp_path):
    write_csv(path := tmp_path / "out.csv", ["case"], [["Müller"]])
    assert path.read_bytes() == codecs.BOM_UTF8 + "case\r\nMüller\r\n".encode()


def test_an_unwritable_path_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        write_csv(tmp_path, ["case"], [])
