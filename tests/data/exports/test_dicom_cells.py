import datetime

import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.data.exports.cases import read_cases
from corneafed.data.exports.settings import ExportSettings
from tests.data.exports.archive import write_dicom

TARGET = Target(name="ulcer", classes={"no": "", "yes": ""})


@pytest.fixture
def read(tmp_path):
    def read(sheet, infer=True, **second):
        pixels = np.zeros((4, 4, 3), np.uint8)
        first = {"PatientID": "H-17", "ImageLaterality": "R", "StudyDate": "20210403"}
        write_dicom(tmp_path / "0001", pixels, **first)
        write_dicom(tmp_path / "b.dcm", pixels, **{"PatientID": "H-17", "Laterality": "L"} | second)
        (tmp_path / "cases.csv").write_text(sheet)
        settings = ExportSettings(export=tmp_path, infer=infer)
        export = read_cases(settings, images=["image", "other"], targets=[TARGET], training=True)
        return [(case.patient, case.eye, case.date) for case in export.validated().cases]

    return read


def test_the_header_gives_what_the_sheet_leaves_out(read):
    assert read("image,ulcer\n0001,no\nb.dcm,yes", AcquisitionDateTime="20220102101500") == [
        ("h-17", "OD", datetime.date(2021, 4, 3)),
        ("h-17", "OS", datetime.date(2022, 1, 2)),
    ]


@pytest.mark.parametrize("infer", [True, False])
def test_the_sheet_comes_first_and_one_patient_keeps_one_id(read, infer):
    assert read("patient,date,image,ulcer\nS1,2020-01-30,0001,no\n,,b.dcm,yes", infer) == [
        ("s1", "OD", datetime.date(2020, 1, 30)),
        ("s1", "OS", None),
    ]


def test_a_withdrawal_covers_the_rows_that_only_the_header_ties_to_it(read):
    with pytest.raises(InputError, match="every row is left out"):
        read("image,ulcer,exclude\n0001,no,withdrew\nb.dcm,yes,")


@pytest.mark.parametrize("identifier", ["", "Anonymous", "000", "QUILLFEATHER1990", "Odalys Q."])
def test_a_placeholder_or_a_name_is_no_id(read, identifier):
    with pytest.raises(InputError, match="row 3: the patient is missing"):
        read("image,ulcer\n0001,no\nb.dcm,yes", PatientID=identifier)


def test_a_header_that_contradicts_its_row_is_a_problem_until_the_row_is_excluded(read):
    sheet = "eye,image,ulcer,exclude\nOD,0001,no,\nOD,b.dcm,yes,"
    with pytest.raises(InputError, match="row 3: its eye is OD, but its DICOM header says OS"):
        read(sheet)
    assert len(read(sheet + "wrong file")) == 1
    with pytest.raises(InputError, match="different patient ids"):
        read("image,other,ulcer\n0001,b.dcm,no", PatientID="H-18", Laterality="R")


def test_in_a_private_run_no_file_decides_whether_the_sheet_is_refused(read):
    with pytest.raises(InputError, match="add one, and leave it blank"):
        read("image,ulcer\n0001,no", infer=False)
    assert read("patient,image,ulcer\n,b.dcm,no", infer=False) == [("h-17", "OS", None)]
