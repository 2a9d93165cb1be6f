import csv

import numpy as np
import pytest

from corneafed import InputError, api
from corneafed.simulation.split_by import split_by
from corneafed.studies.registry import task_named

TASK = task_named("keratoconus")
RECIPE = "learner: {kind: closed_form, members: {indices: {kind: columns, columns: [kmax]}}}"


def write(folder, rows):
    folder.mkdir(parents=True)
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("patient", "Hospital", "exclude", "diagnosis", "kmax"), *rows])
    return folder


def shares(tmp_path, *cells, column="hospital"):
    """Split an export of (patient, hospital) or (patient, hospital, exclude) rows."""
    rows = [(*(*each, "")[:3], "normal", 43 + n / 100) for n, each in enumerate(cells)]
    settings = TASK.settings(export=write(tmp_path / "export", rows))
    export = TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=True)
    return split_by(column, export.validated(), settings, most_sites=3)


TWO_SITES = (("p1", "St Mary"), ("p2", "st  MARY"), ("p3", "Leeds"), ("p4", "Leeds"))


def test_one_row_names_a_patients_site_and_those_left_out_are_still_counted(tmp_path):
    more = ("P1", ""), ("p5", "", "yes"), ("p6", "St Mary", "yes"), ("p7", "Closed", "yes")
    assert shares(tmp_path, *TWO_SITES, *more) == {
        "Leeds": ["p3", "p4", "p5", "p7"],
        "St Mary": ["p1", "p2", "p6"],
    }


@pytest.mark.parametrize(
    ("cells", "column", "message"),
    [
        (
            (*TWO_SITES, ("p1", "Leeds")),
            "hospital",
            "row 6: it has 'Leeds', .*'St Mary' in .*row 2",
        ),
        ((*TWO_SITES, ("p5", "n/a")), "hospital", "row 6: it names no site"),
        ((*TWO_SITES, ("p5", "\x1b[2J")), "hospital", "row 6: .* printable"),
        (TWO_SITES, "hospitl", "no column 'hospitl' .*did you mean 'Hospital'"),
        (TWO_SITES[:3], "patient", "3 values for 3 patients"),
        ([(n, f"H{n // 2}") for n in range(8)], "hospital", "4 values .* at most 3"),
        (TWO_SITES[:2], "hospital", "the same 'hospital'"),
    ],
)
def test_a_column_that_does_not_name_sites_is_refused(tmp_path, cells, column, message):
    with pytest.raises(InputError, match=message):
        shares(tmp_path, *cells, column=column)


def confounded(hospital, size=90):
    """Exams with no sign of disease. Each hospital has its own device and its own mix of cases."""
    rng, classes = np.random.default_rng(hospital), list(TASK.targets[0].classes)
    labels = np.roll(classes, -hospital).repeat([size - 24, 12, 12])
    return [
        (f"{hospital}-{n}", f"H{hospital}", "", label, round(rng.normal(43 + 3 * hospital), 2))
        for n, label in enumerate(labels)
    ]


def test_a_headline_that_only_the_site_explains_is_questioned_wherever_it_is_given(tmp_path, cli):
    export = write(tmp_path / "export", [row for n in range(3) for row in confounded(n)])
    (recipe := tmp_path / "recipe.yaml").write_text(RECIPE)
    run = tmp_path / "run"
    options = "--data", export, "--split-by", "hospital", "--recipe", recipe, "--out", run
    status, printed = cli("simulate", "keratoconus", *options)
    assert status == 0, printed
    page, card = ((run / each).read_text("utf-8") for each in ("report.html", "model/README.md"))
    assert "H0, H1, H2" in card
    assert "No gain from joining is shown" in page
    for text in (printed, page.split("<h2>")[0], card):
        assert "Leave-one-site-out is worse" in text
        assert "not clearly better than guessing" in text


def test_several_exports_are_a_site_each(tmp_path):
    exports = [write(tmp_path / name / "export", confounded(0, 40)) for name in "ab"]
    (recipe := tmp_path / "recipe.yaml").write_text(RECIPE)
    for data, options, message in (
        ([exports[0], exports[0] / ".." / "export"], {}, "same export"),
        (exports, {"sites": 3}, "in one way"),
        (exports[0], {"skew": 3, "split_by": "hospital"}, "in one way"),
    ):
        with pytest.raises(InputError, match=message):
            api.simulate("keratoconus", data, tmp_path / "run", recipe=recipe, **options)
    (result,) = api.simulate("keratoconus", exports, tmp_path / "run", recipe=recipe).results
    assert (result.sites, result.flow.patients) == (("a/export", "b/export"), 80)
