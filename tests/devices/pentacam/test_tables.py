import pytest

from corneafed.common.errors import InputError
from corneafed.data.exports.quantities import Quantity
from corneafed.devices.pentacam.reader import read_exams
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.devices.pentacam.table_indices import PUBLISHED
from corneafed.tasks.keratoconus.task import NUMBERS, TASK
from tests.devices.pentacam.device import write_table

WHO = "Last Name:;First Name:;Pat-ID:;Exam Date:;Exam Time:;Exam Eye:;"
EXAM = "Roth;Ida;7;23/04/2021;09:10:02;Right;"
SHEET = "patient,eye,diagnosis\n7,OD,normal\n"


@pytest.fixture
def table(tmp_path):
    def table(name, cells, *, who=WHO, exam=EXAM):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        row = exam + ";".join(cells.values()) + ";"
        write_table(tmp_path / name, row, header=who + ";".join(cells) + ";")

    return table


@pytest.fixture
def numbers(tmp_path):
    def numbers(sheet=SHEET, wanted=NUMBERS, **site):
        if sheet:
            (tmp_path / "labels.csv").write_text(sheet)
        settings = PentacamSettings(export=tmp_path, **site)
        export = read_exams(
            settings, images=(), numbers=wanted, targets=TASK.targets, training=True
        )
        (case,) = export.validated().cases
        return case.numbers

    return numbers


def test_the_summary_gives_the_front_surface_and_never_the_back(table, numbers):
    back = {"K1 B (D):": "-6.2", "Km B (mm):": "-6.3", "Astig B (D):": "0.3", "Num. Ecc. B:": "0.4"}
    front = {"K1 F (D):": "42.6", "K2 F (D):": "43.7", "Km F (D):": "43.1", "Astig F (D):": "1.1"}
    rest = {"Num. Ecc. F:": "0.52", "Pachy Apex:": "545", "Pachy Min:": "541"}
    table("SUMMARY-LOAD.CSV", back | front | rest | {"KMax Sagittal Front (D)": "44.3"})
    assert list(numbers().values()) == [42.6, 43.7, 43.1, 44.3, 1.1, 541, 545, 0.52]


def test_the_chamber_table_gives_the_eccentricity_only_if_no_other_does(table, numbers):
    depths = {"C.Height(Epi):": "3.6", "C.Height(Endo):": "3.05"}
    table("CHAMBER-LOAD.CSV", {"Ecc (Front):": "-0.36", "Ecc:": "0.60", **depths})
    assert numbers() == {"acd": 3.05, "eccentricity": 0.6}
    table("SUMMARY-LOAD.CSV", {"Num. Ecc. F:": "0.52"})
    assert numbers()["eccentricity"] == 0.52


@pytest.mark.parametrize("infer", [True, False])
@pytest.mark.parametrize("name", ["INDEX.CSV", "day 1/index_04-09-2025.csv", "BADisplay (2).CSV"])
def test_a_table_needs_no_load_in_its_name(table, numbers, name, infer):
    table(name, {"K Max (Front):": "44,3"})
    assert numbers(infer=infer, date_order="day-first") == {"kmax": 44.3}


def test_a_sheet_that_is_named_like_a_table_is_still_the_sheet(tmp_path, table, numbers):
    (tmp_path / "summary.csv").write_text("patient,eye,date,kmax,diagnosis\n7,OD,,50,normal\n")
    assert numbers(None) == {"kmax": 50}
    (tmp_path / "summary.csv").unlink()
    table("INDEX.CSV", {"K Max (Front):": "44.3", "diagnosis": "normal"})
    assert numbers(None) == {"kmax": 44.3}


@pytest.mark.parametrize("infer", [True, False])
def test_columns_and_words_reach_a_table_in_another_language(table, numbers, infer):
    who, exam = "Apellido:;Nombre:;Id:;Fecha:;Hora:;Ojo:;", EXAM.replace("Right", "Der")
    table("INDEX.CSV", {"K máx:": "44,3"}, who=who, exam=exam)
    with pytest.raises(InputError, match=r"INDEX\.CSV.*'Ojo:'.*set `columns`"):
        numbers(infer=infer)
    columns = {"patient": "Id", "date": "Fecha", "eye": "Ojo", "kmax": "K máx"}
    site = {"columns": columns, "infer": infer, "date_order": "day-first"}
    with pytest.raises(InputError, match="words: eye:" if infer else "no exam is surely"):
        numbers(**site)
    assert numbers(**site, words={"eye": {"Der": "OD"}}) == {"kmax": 44.3}


def test_the_sheets_own_headers_leave_a_table_as_it_is(table, numbers):
    table("INDEX-LOAD.CSV", {"K Max (Front):": "44.3"}, exam=EXAM.replace("Right", "dcha."))
    assert numbers(SHEET.replace("patient", "MRN"), columns={"patient": "MRN"}) == {"kmax": 44.3}
    with pytest.raises(InputError, match="'Steepest', which is absent"):
        numbers(columns={"kmax": "Steepest"})


@pytest.mark.parametrize("infer", [True, False])
def test_an_id_that_a_spreadsheet_made_a_decimal_still_joins(table, numbers, infer):
    table("INDEX-LOAD.CSV", {"K Max (Front):": "44.3"})
    assert numbers(SHEET.replace("7", "7.0"), infer=infer, date_order="day-first") == {"kmax": 44.3}


def test_the_sites_missing_words_apply_to_a_table_but_not_its_numbers(table, numbers):
    table("INDEX-LOAD.CSV", {"K Max (Front):": "99", "K1 (D):": "sin dato"})
    assert numbers(missing=["99", "Sin dato"]) == {"kmax": 99}


def test_a_problem_names_the_subfolder(table, numbers):
    table("day1/INDEX-LOAD.CSV", {"K Max (Front):": "7.4"})
    with pytest.raises(InputError, match=r"day1/INDEX-LOAD\.CSV, row 2: K Max"):
        numbers()


def test_published_indices_are_read_by_name(table, numbers):
    table("BADisplay.CSV", {"BAD Df:": "6.7", "BAD D:": "5.49", "Pachy Prog Index Avg.:": "1.63"})
    table("INDEX.CSV", {"IS-Value:": "1.6", "ISV:": "99", "RPI Mid": "1.64", "KISA:": "34,465"})
    wanted = {name: PUBLISHED[name].quantity for name in ("bad_d", "isv", "kisa", "ihd")}
    wanted["ppi_avg"] = Quantity("", 0, 10)  # as a job declares it
    assert numbers(wanted=wanted) == {"bad_d": 5.49, "isv": 99, "kisa": 34.465, "ppi_avg": 1.63}
