"""The Python API as a notebook uses it: dicts, DataFrames, and results that show themselves."""

import datetime
import inspect
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import corneafed
from corneafed import InputError
from corneafed.api.locations import export_settings, job_from
from corneafed.api.tables import Tables
from corneafed.data.exports.cases import read_cases
from corneafed.data.exports.quantities import INDICES
from corneafed.server.job import load_job

RECIPE = {
    "learner": {
        "kind": "closed_form",
        "members": {"<i>both</i>": {"kind": "columns", "columns": ("kmax", "thinnest")}},
    }
}


def table(patients=90, seed=0):
    rng, ill = np.random.default_rng(seed), np.arange(patients) % 2
    return pd.DataFrame(
        {
            "patient": [f"A-secret-{seed}-{number}" for number in range(patients)],
            "kmax": rng.normal(45 + 2 * ill, 1.5),
            "thinnest": rng.normal(540 - 20 * ill, 30).round(),
            "diagnosis": np.where(ill, "keratoconus", "normal"),
        }
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("notebook") / "run"
    return corneafed.simulate("keratoconus", table(), out, recipe=RECIPE, sites=2, skew=50), out


def test_a_simulation_gives_the_predictions_and_features_behind_its_figures(run):
    simulation, out = run
    rows = pd.DataFrame(simulation.predictions())
    auc = roc_auc_score(rows.true_diagnosis == "keratoconus", rows.p_diagnosis_keratoconus)
    reported = simulation.results[0].targets["diagnosis"].ensemble.auc.value
    assert (len(rows), auc) == (90, pytest.approx(reported, abs=0.003))
    source = table().set_index("patient").loc[rows.patient]
    assert simulation.features()["<i>both</i>"] == pytest.approx(
        source[["kmax", "thinnest"]].values
    )
    assert not any(b"secret" in file.read_bytes() for file in out.rglob("*") if file.is_file())
    with pytest.raises(InputError, match="one of keratoconus"):
        simulation.predictions(["ulcer"])


@pytest.mark.slow
def test_a_private_job_of_dicts_runs_and_keeps_no_case(tmp_path):
    job = {"privacy": 3, "tasks": {"keratoconus": {"recipe": RECIPE}}}
    sites = [{"name": f"S{n}", "exports": {"keratoconus": table(seed=n)}} for n in range(3)]
    simulation = corneafed.simulate_job(job, sites, tmp_path / "run")
    assert simulation.results[0].sites == ("S0", "S1", "S2")
    assert "noisy, ε = 3" in repr(simulation)
    with pytest.raises(InputError, match="without differential privacy"):
        simulation.features()


def test_results_show_themselves_briefly_and_as_text(run):
    simulation, out = run
    model, marked = corneafed.load(out), table(12).assign(case=lambda it: "<i>" + it.patient)
    shown = [
        simulation,
        model,
        model.predict(marked),
        model.examine({"kmax": np.float64(49), "thinnest": np.nan}),
        corneafed.check("keratoconus", marked.assign(diagnosis="<i>")),
    ]
    for each in (*shown, simulation.results[0]):
        assert len(repr(each)) < 120
        assert "secret" not in repr(each)
    pages = [each._repr_html_() for each in shown]
    assert all("<table>" in page and "<i>" not in page for page in pages)
    assert "The first 10 of 12 rows" in pages[2]
    assert repr(shown[3]) == "<ExamResult: diagnosis keratoconus>"


def test_a_table_is_checked_as_a_sheet_is_and_leaves_no_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    frame = table(5).assign(patient=2**60 + np.arange(5), date=pd.Timestamp("2020-03-04", tz="UTC"))
    frame["kmax"] = pd.array([44.125, None, np.inf, 7.5, 50], "Float64")
    frame["case"] = ["=1+1", "b", "c", "d", "e"]
    export = corneafed.check("keratoconus", frame.set_index("patient")).export
    first, second, _ = export.cases
    assert (first.id, first.patient, first.numbers["kmax"]) == ("=1+1", str(2**60), 44.125)
    assert (first.date, second.has("kmax")) == (datetime.date(2020, 3, 4), False)
    assert [each.origin for each in export.problems] == ["DataFrame, row 4", "DataFrame, row 5"]
    assert not list(tmp_path.iterdir())


def test_a_table_names_the_files_of_a_folder(small_export):
    sheet = pd.read_csv(small_export / "cases.csv").head(2).rename(columns={"diagnosis": "Dx"})
    data = {"export": small_export, "sheet": sheet, "columns": {"diagnosis": "Dx"}}
    export = corneafed.check("keratoconus", data).export.validated()
    assert [bool(case.labels and case.has("sagittal")) for case in export.cases] == [True, True]


@given(st.floats(25, 200), st.booleans())
def test_a_number_in_a_table_is_read_as_it_is(kmax, infer):
    data = {"sheet": pd.DataFrame({"patient": [1], "kmax": [kmax]}), "infer": infer, "missing": []}
    with Tables() as tables:
        settings = export_settings("keratoconus", data, tables)
        (case,) = read_cases(settings, images=(), numbers=INDICES, targets=(), training=False).cases
    assert case.numbers["kmax"] == pytest.approx(kmax, rel=1e-14)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (table(2).assign(kmax=[44, np.zeros(3)]), "row 3: 'kmax' should be a number"),
        (table(2).assign(patient=["a\x07", "b"]), "row 2: 'patient' should be"),
        (table(2).assign(patient=pd.Series(["\ud800", "b"], dtype=object)), "row 2: 'patient'"),
        (pd.concat({"a": table(2)}, axis=1), "several rows of column names"),
        (pd.DataFrame(index=range(200_001)), "past the limit"),
        (pd.DataFrame(), "DataFrame"),
    ],
)
def test_a_table_that_is_no_sheet_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        corneafed.check("keratoconus", frame)


def test_a_dict_means_what_its_file_would(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "privacy: none\ntasks: {ulcer: {classes: {grade: {0: No, 1: Yes}}, "
        "include: {age: [10, null], date: [2020-01-01, 2021-01-01]}}}"
    )
    include = {
        "age": (np.int64(10), None),
        "date": [datetime.date(2020, 1, 1), pd.Timestamp("2021-01-01")],
    }
    entry = {"classes": {"grade": {0: "No", 1: "Yes"}}, "include": include}
    job = job_from({"privacy": None, "tasks": {"ulcer": entry}})
    assert job.entries == load_job(tmp_path / "job.yaml").entries

    entry["rules"] = entry
    with pytest.raises(InputError, match="past the limit"):
        job_from({"privacy": 1, "tasks": {"ulcer": entry}})
    with pytest.raises(InputError, match=r"The job, tasks\.ulcer\.sites should be .* type set"):
        job_from({"privacy": 1, "tasks": {"ulcer": {"sites": {"a"}}}})


@pytest.mark.parametrize("wrong", [object(), b"run", [[1]], 1j, "a\0b", pd.Series([1.5])])
def test_every_argument_of_every_public_function_refuses_a_wrong_type(run, wrong):
    model = corneafed.load(run[1])
    public = [getattr(corneafed, name) for name in corneafed.__all__ if name.islower()]
    for function in (*public, model.predict, model.examine, model.viewer):
        parameters = inspect.signature(function).parameters
        needed = [name for name, each in parameters.items() if each.default is each.empty]
        right = {name: {"sites": ["a"], "row": {}}.get(name, "a") for name in needed}
        for name in parameters:
            with pytest.raises(InputError, match=f"`{name}` (should be|holds)"):
                function(**right | {name: wrong})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sites": 2.5}, "`sites` should be a whole number or None, not of type float"),
        ({"epsilon": True}, "`epsilon` should be a number or None"),
        ({"epsilon": float("nan")}, "epsilon"),
        ({"network": "no"}, "`network` should be True or False"),
        ({"seed": -1}, "0 or more"),
        ({"recipe": {"learner": {"kind": "closed_from"}}}, "recipe of keratoconus cannot be used"),
    ],
)
def test_a_near_miss_is_explained(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        corneafed.simulate("keratoconus", table(2), tmp_path / "run", **options)
