import base64
import csv
from xml.etree import ElementTree

import pypdfium2
import pytest

from corneafed.evaluation.results import Curves, Estimate, Table, Withheld
from corneafed.federation.dp.accounting import Budget
from corneafed.report import charts
from corneafed.report.drawing import draw
from corneafed.report.manuscript import methods, write_manuscript
from corneafed.server.run_folder import read_result

NAMES = ("$\\frac{x$ <b>&", "_first", "角膜\x00 $5 or $6")


@pytest.fixture(scope="module")
def result(small_run):
    return read_result(small_run / "metrics.json")


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text))


def words_of(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_the_files_are_the_reports_own_figures_and_numbers(small_run, result):
    folder, page = small_run / "manuscript", (small_run / "report.html").read_text("utf-8")
    figures, captions = sorted(folder.glob("*.svg")), (folder / "captions.txt").read_text("utf-8")
    assert len(figures) == page.count("<img") >= 4
    for each in figures:
        assert base64.b64encode(each.read_bytes()).decode() in page
        assert len(pypdfium2.PdfDocument(each.with_suffix(".pdf").read_bytes())) == 1
        assert each.stem in captions
    ensemble = result.targets["diagnosis"].ensemble
    _, *confusion = rows_of(next(folder.glob("*-diagnosis-confusion.csv")))
    assert tuple(tuple(map(int, row[1:])) for row in confusion) == ensemble.confusion
    main = {row[0]: row[1:4] for row in rows_of(next(folder.glob("*-diagnosis-main.csv")))}
    expected = list(dict(ensemble.balanced_accuracy).values())
    assert list(map(float, main["Federated"])) == pytest.approx(expected, abs=1e-6)


def test_users_names_are_drawn_as_they_are_written():
    lines = dict.fromkeys(NAMES, ((0, 1), (1, 2)))
    chart = charts.line_chart(Curves(title=NAMES[0], x_label="$x$", y_label="y", lines=lines))
    assert {*NAMES[:2], "角膜  $5 or $6", "$x$"} <= set(words_of(draw(chart).svg))
    assert draw(chart).pdf.startswith(b"%PDF")


def test_every_file_of_a_synthetic_run_says_so_and_no_cell_is_a_formula(result, tmp_path):
    rows = (("=1+1", Estimate(value=-1, low=-2, high=0)), ("b", Withheld(why="few")))
    exhibits = (
        Table(title="../con", header=("@a", "b"), rows=rows),
        Curves(title="Loss", x_label="x", y_label="y", lines={"a": ((0, 1),)}),
    )
    changes = {"synthetic": True, "targets": {}, "exhibits": exhibits}
    write_manuscript(tmp_path, result.model_copy(update=changes))
    assert rows_of(tmp_path / "table-02-con.csv") == [
        ["'@a", "b", "b: 95% low", "b: 95% high", "Note"],
        ["'=1+1", "-1.0", "-2.0", "0.0", "Synthetic data"],
        ["b", "withheld", "", "", "Synthetic data"],
    ]
    assert "Synthetic data" in words_of((tmp_path / "figure-01-loss.svg").read_bytes())
    pdf = pypdfium2.PdfDocument((tmp_path / "figure-01-loss.pdf").read_bytes())
    assert "Synthetic data" in pdf[0].get_textpage().get_text_range()
    for name in ("methods.txt", "captions.txt", "table-01-patient-flow.csv"):
        assert "Synthetic data" in (tmp_path / name).read_text("utf-8-sig")


def test_the_methods_say_what_this_run_did(result):
    text = methods(result)
    scored = result.targets["diagnosis"].overall
    for words in (
        *("across 3 sites", result.job_id, "simulated on one machine", "test_efficientnet"),
        *("leave-one-patient-out", "without differential privacy", f"{scored.cases} cases"),
    ):
        assert words in text
    private = methods(result.model_copy(update={"privacy": Budget(epsilon=1), "job_tasks": 3}))
    assert "The whole job cost ε = 3, δ = 3e-05" in private
    assert f"about {scored.patients} patients" in private
    assert "leave-one-patient-out" not in private
