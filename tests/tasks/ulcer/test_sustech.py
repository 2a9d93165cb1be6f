import openpyxl
import pytest

from corneafed.tasks.ulcer.task import TASK

ROWS = [("1.jpg", 0, 1, 2), ("700.jpg", 2, 4, 4)]


def read(folder, photos):
    (folder / photos).mkdir()
    for name, *_ in ROWS:
        (folder / photos / name).touch()
    settings = TASK.settings(export=folder)
    return TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=True).validated()


@pytest.mark.parametrize("photos", ["rawImages", "images"])
def test_the_release_and_its_repack_are_read_as_published(tmp_path, photos):
    if photos == "rawImages":
        book = openpyxl.Workbook()
        for row in [(None, "Category", "Type", "Grade"), *ROWS]:
            book.active.append(row)
        book.save(tmp_path / "Category information.xlsx")
    else:
        lines = ["name,category,type,grade", *(",".join(map(str, row)) for row in ROWS)]
        (tmp_path / "labels.csv").write_text("\n".join(lines))
    export = read(tmp_path, photos)
    assert [(case.id, case.patient, dict(case.labels)) for case in export.cases] == [
        ("1", "1", {"pattern": "point", "type": "1", "grade": "2"}),
        ("700", "700", {"pattern": "flaky", "type": "4", "grade": "4"}),
    ]
    assert export.cases[1].images["image"].path == tmp_path / photos / "700.jpg"
    assert "no patient ids" in export.warnings[0].cause


def test_a_clinics_own_labels_csv_is_not_taken_for_the_repack(tmp_path):
    (tmp_path / "labels.csv").write_text("patient,image,pattern\np1,images/1.jpg,mixed\n")
    (case,) = read(tmp_path, "images").cases
    assert (case.patient, case.labels) == ("p1", {"pattern": "mixed"})
