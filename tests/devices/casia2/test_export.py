import tracemalloc
from functools import cache

import numpy as np
import pytest

from corneafed.common.errors import InputError
from corneafed.cornea.model import sample_eyes
from corneafed.data.exports.cases import EXCLUDED
from corneafed.devices.casia2 import export as reasons
from corneafed.devices.casia2 import scan as scan_module
from corneafed.devices.casia2.settings import ScanSettings
from corneafed.simulation.synthetic.esi import SMALL, save_scan
from corneafed.simulation.synthetic.oct import Capture, render
from corneafed.tasks.base import TaskRules
from corneafed.tasks.esi.task import TASK

HEADER = "Patient ID,Eye,Date,Time,ESI(Anterior),ESI(Posterior),exclude"


@cache
def frames():
    rng = np.random.default_rng(0)
    return render(sample_eyes(rng, right=0, left=0)["OD"], Capture(), SMALL, rng)


def scan(folder, name, patient="007", eye="OD(Right)", time="09:30:15", protocol="Corneal Map"):
    exam = {"patient": patient, "eye": eye, "date": "2022/03/04", "time": time}
    save_scan(folder / f"{name}.3dv", frames(), SMALL, exam | {"protocol": protocol})
    return folder / f"{name}.3dv"


def table(folder, *rows, header=HEADER, name="ESI.csv"):
    (folder / name).write_text("\n".join([header, *rows]))


def read(folder, training=True, **settings):
    given = ScanSettings(**{"export": folder, "layout": SMALL} | settings)
    return TASK.read(given, targets=TASK.targets, rules=TaskRules(), training=training)


def values(export):
    return {case.id: case.values["esi"] for case in export.validated().cases}


def problem(export):
    (only,) = export.problems
    return str(only)


def test_scans_join_their_rows_by_patient_eye_and_exam(tmp_path):
    scan(tmp_path, "a/1")
    scan(tmp_path, "a/2", time="14:05:59")
    scan(tmp_path, "a/3", eye="Left")
    scan(tmp_path, "b/1", patient="x9")
    table(
        tmp_path,
        "X9,OD,2022-03-04 00:00:00,,95,12,",
        "7,OS(Left),2022-03-04,9:30,N/A,4,",
        "7,R,2022-03-04,2:05 PM,5,29,",
        "7,R,2022-03-04,093015,30%,0%,",
    )
    export = read(tmp_path)
    assert values(export) == {"a/1.3dv": 30, "a/2.3dv": 29, "a/3.3dv": 4, "b/1.3dv": 95}
    assert [(c.patient, c.eye, c.labels["esi"]) for c in export.cases] == [
        ("007", "OD", "ectasia"),
        ("007", "OD", "suspect"),
        ("007", "OS", "none"),
        ("x9", "OD", "ectasia"),
    ]


def test_the_time_may_be_part_of_the_date(tmp_path):
    scan(tmp_path, "1")
    scan(tmp_path, "2", time="09:31:02")
    rows = "007;OD;04.03.2022 09:31;8", "007;OD;04.03.2022 09:30;3"
    table(tmp_path, *rows, header="patient;eye;date;ESI")
    assert "set `date_order`" in str(read(tmp_path).problems[0])
    assert values(read(tmp_path, date_order="day-first")) == {"1.3dv": 3, "2.3dv": 8}


def test_a_join_that_could_go_two_ways_is_a_problem(tmp_path):
    scan(tmp_path, "1")
    table(tmp_path, "007,OD,2022-03-04,,1,1,", "007,OD,2022-03-04,,50,50,")
    assert "1.3dv: it could be row 2 or 3" in problem(read(tmp_path))
    scan(tmp_path, "2", time="11:00:00")
    table(tmp_path, "007,OD,2022-03-04,,1,1,")
    assert "2.3dv: both it and 1.3dv fit ESI.csv, row 2" in problem(read(tmp_path))


def test_what_is_left_out_is_counted_by_its_reason(tmp_path):
    for patient in ("used", "poor", "graft", "unlisted", "blink"):
        scan(tmp_path, patient, patient)
    scan(tmp_path, "lens", "used", protocol="Lens Biometry").write_bytes(b"another size")
    (tmp_path / "blink.3dv").write_bytes(bytes(SMALL.file_bytes))
    cells = {
        "used": "1,2,",
        "poor": "N/A,N/A,",
        "graft": "9,9,graft",
        "blink": "1,2,",
        "gone": "1,2,",
    }
    table(tmp_path, *(f"{patient},OD,2022-03-04,,{rest}" for patient, rest in cells.items()))
    export = read(tmp_path)
    assert values(export) == {"used.3dv": 2}
    assert {each.reason: each.patient for each in export.left_out} == {
        reasons.NOT_APPLICABLE: "poor",
        EXCLUDED: "graft",
        reasons.NO_ESI: "unlisted",
        reasons.UNTRACED: "blink",
        reasons.NO_SCAN: "gone",
        reasons.OTHER_PROTOCOL: "used",
    }
    assert {each.reason for each in export.left_out} == set(TASK.reasons)


@pytest.mark.parametrize("training", [True, False])
def test_consent_withdrawn_on_any_row_takes_all_of_that_patients_scans(tmp_path, training):
    scan(tmp_path, "1")
    scan(tmp_path, "2", "other")
    rows = "007,OD,2022-03-04,,1,1,", "other,OD,2022-03-04,,1,1,"
    table(tmp_path, *rows, "7,OS,2019-01-01,,1,1,consent withdrawn")
    assert [case.id for case in read(tmp_path, training).validated().cases] == ["2.3dv"]


@pytest.mark.parametrize("sheet", ["ESI.csv", "cases.csv"])
def test_a_truncated_scan_and_a_missing_xpf_are_named(tmp_path, sheet):
    for name in ("whole", "short", "alone"):
        scan(tmp_path, name, name)
    (tmp_path / "short.3dv").write_bytes(bytes(1000))
    (tmp_path / "alone.xpf").unlink()
    named = sheet == "cases.csv"
    rows = (f"{name},OD,2022-03-04,3,{name}.3dv" for name in ("whole", "short", "alone"))
    table(tmp_path, *rows, header=f"patient,eye,date,esi,{'scan' if named else 'note'}", name=sheet)
    with pytest.raises(InputError) as refusal:
        read(tmp_path).validated()
    message = str(refusal.value)
    assert "short.3dv has 1,000 bytes" in message
    assert "it is truncated" in message
    assert "alone.xpf, which must lie beside the scan, is missing" in message
    assert f"{sheet}, row 3" in message
    assert "whole" not in message


def test_a_sheet_names_the_scans_and_the_xpf_supplies_the_eye(tmp_path):
    scan(tmp_path, "s/One", eye="OS(Left)").with_suffix(".xpf").rename(tmp_path / "s/ONE.XPF")
    table(tmp_path, "c1,p,s\\one.3DV,41", header="case,patient,scan,esi", name="cases.csv")
    export = read(tmp_path)
    assert (values(export), export.cases[0].eye) == ({"c1": 41}, "OS")
    table(tmp_path, "p,OD,s/One.3dv,41", header="patient,eye,scan,esi", name="cases.csv")
    assert "contradicts the scan's .xpf" in problem(read(tmp_path))


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("patient,eye,date,esi", "007,OD,2022-03-04,96", "row 2: esi '96' is outside"),
        ("patient,eye,date,esi", "007,OD,2022-03-04,high", "'high' is not a number"),
        ("patient,eye,date,score", "007,OD,2022-03-04,9", "no column is named esi or"),
        ("patient,eye,esi", "007,OD,9", "no column is named date"),
        ("patient,eye,date,esi", "008,OD,2022-03-04,9", "must agree with the .xpf"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(tmp_path, header, row, message):
    scan(tmp_path, "1")
    table(tmp_path, row, header=header)
    assert message in problem(read(tmp_path))


def test_key_names_and_the_protocol_are_settings(tmp_path):
    xpf = scan(tmp_path, "1").with_suffix(".xpf")
    xpf.write_text("[Exam]\nAuge = R\nScanType=Hornhaut-Karte\nName=Müller\n", encoding="utf-16")
    assert "its keys are 'Auge', 'ScanType', 'Name'" in problem(read(tmp_path, False))
    keys = {"eye": "auge", "protocol": "Scan Type"}
    assert "set `protocol`" in problem(read(tmp_path, False, xpf_keys=keys))
    (case,) = read(tmp_path, False, xpf_keys=keys, protocol="hornhaut karte").validated().cases
    assert case.eye == "OD"


def test_predicting_needs_no_table_and_ignores_n_a(tmp_path):
    path = scan(tmp_path, "1")
    assert (
        len(read(tmp_path, False).validated().cases)
        == len(read(path, False).validated().cases)
        == 1
    )
    table(tmp_path, "007,OD,2022-03-04,,N/A,N/A,")
    assert len(read(tmp_path, False).validated().cases) == 1


def test_a_wrong_layout_of_the_right_size_stops_a_run(tmp_path):
    scan(tmp_path, "1")
    for wrong in ({"byte_order": "big"}, {"stored_by": "columns"}, {"width": 120, "height": 160}):
        export = read(tmp_path, False, layout=SMALL.model_copy(update=wrong))
        assert "correct `layout`" in problem(export)


def test_each_scan_is_read_once_and_its_pixels_are_not_kept(tmp_path, monkeypatch):
    for number in range(12):
        scan(tmp_path, number)
    read(tmp_path / "0.3dv", False)  # so that imports are not measured
    reads, read_crop = [], scan_module.read_crop
    monkeypatch.setattr(scan_module, "read_crop", lambda *a: reads.append(a[0]) or read_crop(*a))
    tracemalloc.start()
    export = read(tmp_path, False)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len({case.images["scan"].digest() for case in export.cases}) == 1
    assert len(reads) == len(set(reads)) == 12
    assert kept / 12 < read_crop(reads[0], SMALL).nbytes / 8
