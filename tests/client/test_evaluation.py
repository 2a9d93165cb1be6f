"""Jobs of kind evaluate, on real state folders."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from corneafed.common.errors import InputError
from corneafed.data.exports.csv_output import write_csv
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.studies.run_context import TRAINED
from corneafed.studies.saved_model import load_model
from tests.client.consortium import patients


@pytest.fixture
def sites(consortium):
    made = consortium()
    made.run(made.job(sensitivity=0.9))
    made.model = made.out / "model"
    return made


def evaluation(sites, privacy="none", **entry):
    tasks = {"keratoconus": {"model": str(sites.model), **entry}}
    data = {"kind": "evaluate", "privacy": privacy, "tasks": tasks}
    return parse_job(data, source="a test", beside=sites.folder, seed=0)


def next_year(sites):
    new = [patients(np.random.default_rng(n), 90, f"new{n}") for n in range(3)]
    for cases, more in zip(sites.cases, new, strict=True):
        cases += more
    sites.restart()
    return [case for each in new for case in each]


@pytest.mark.usefixtures("with_reports")
def test_only_new_patients_are_scored_and_nothing_sent_names_one(sites):
    old, new = sum(map(len, sites.cases)), next_year(sites)
    payloads, broadcast = [], sites.broadcast
    sites.broadcast = lambda payload, nodes: payloads.append(payload) or broadcast(payload, nodes)
    result, model = sites.run(evaluation(sites)), load_model(sites.model)

    outputs = model.fuse(model.votes(new, sites.resources))["diagnosis"]
    truth = np.array(["abc".index(case.labels["diagnosis"]) for case in new])
    answered = ~np.isnan(outputs[:, 0])  # the model gives no answer far from what it has seen
    outputs, truth = outputs[answered], truth[answered]
    ensemble = result.targets["diagnosis"].ensemble
    assert result.flow.left_out == {TRAINED: old}
    assert np.array_equal(
        ensemble.confusion, metrics.confusion_matrix(truth, outputs.argmax(axis=1))
    )
    exact = metrics.roc_auc_score(truth, outputs, multi_class="ovr")
    assert abs(ensemble.auc.value - exact) <= ensemble.auc_bound + 1e-9
    flagged = 1 - outputs[:, 0] >= model.flags["diagnosis"].threshold
    point = result.analyses["diagnosis"].operating_point.found
    assert point.sensitivity.value == pytest.approx(metrics.recall_score(truth > 0, flagged))

    files = [
        file.read_bytes() for run in sites.folder.glob("run-*") for file in run.rglob("[a-z]*.*")
    ]
    everything = b"".join([*payloads, *sites.replies, *files])
    assert not [
        case for each in sites.cases for case in each if case.patient.encode() in everything
    ]
    assert {path.name for path in sites.out.glob("[a-z]*")} == {
        "manuscript",
        "metrics.json",
        "report.html",
    }
    assert "on patients who did not train it" in str(sites.read[-1].runs)
    assert not sites.errors


def test_the_model_reaches_sites_that_share_no_disk_with_the_coordinator(sites):
    next_year(sites)
    for number, handler in enumerate(sites.handlers):
        handler.resources = replace(sites.resources, weights=sites.folder / f"weights-{number}")
    folder = RunFolder(sites.folder / "out", several=False)
    job_result = run_job(
        sites.broadcast, evaluation(sites), folder, sites.resources, send_files=True
    )
    (result,) = job_result.results
    assert result.flow.patients == 270
    assert result.targets["diagnosis"].ensemble.cases == result.flow.cases - sum(
        result.flow.withheld.values()
    )
    assert len(list(sites.states[0].local_reports.iterdir())) == 2
    assert not sites.errors


def test_one_site_can_validate_by_itself_on_its_new_patients(sites, cli, tmp_path, monkeypatch):
    next_year(sites)
    rows = [(c.patient, c.labels["diagnosis"], 40 + i % 9) for i, c in enumerate(sites.cases[0])]
    (tmp_path / "export").mkdir()
    write_csv(tmp_path / "export" / "cases.csv", ["patient", "diagnosis", "kmax"], rows)
    sites.states[0].purge("new0-5", sites.resources.cache)
    out, state = tmp_path / "out", sites.states[0].folder
    status, printed = cli(
        "evaluate", sites.model, tmp_path / "export", "--out", out, "--state", state
    )
    assert status == 0, printed
    assert json.loads((out / "metrics.json").read_bytes())["flow"]["patients"] == 89
    assert "trained the model here were left out" in printed

    # The Windows bundle always sets the variable, even before there is a site.
    for name, folder, said in (("a", state, "were left out"), ("b", tmp_path, "Nothing checked")):
        monkeypatch.setenv("CORNEAFED_STATE", str(folder))
        _, printed = cli("evaluate", sites.model, tmp_path / "export", "--out", tmp_path / name)
        assert said in printed


def test_with_no_new_patient_it_says_so(sites):
    with pytest.raises(InputError, match="Those who trained the model are left out"):
        sites.run(evaluation(sites))


def test_an_export_of_only_training_patients_is_refused_for_that_reason(sites, cli, tmp_path):
    rows = [(c.patient, c.labels["diagnosis"], 40 + i % 9) for i, c in enumerate(sites.cases[0])]
    write_csv(sheet := tmp_path / "cases.csv", ["patient", "diagnosis", "kmax"], rows)
    out, state = tmp_path / "validation", sites.states[0].folder
    status, printed = cli("evaluate", sites.model, sheet, "--out", out, "--state", state)
    assert status == 2
    assert "every labelled patient in this export trained the model" in printed


def test_a_site_that_lost_its_record_refuses(sites):
    next_year(sites)
    shutil.rmtree(sites.states[1].trained)
    with pytest.raises(RefusedError) as refused:
        sites.run(evaluation(sites))
    assert (refused.value.site, refused.value.refusal) == ("site 1", Refusal.NO_RECORD)


def test_a_class_that_no_new_patient_has_still_counts_as_a_wrong_answer(sites):
    next_year(sites)
    for cases in sites.cases:
        cases[:] = [c for c in cases if c.patient.startswith("s") or c.labels["diagnosis"] != "b"]
    confusion = np.array(sites.run(evaluation(sites)).targets["diagnosis"].ensemble.confusion)
    assert not confusion[1].any()
    assert confusion[:, 1].any()


@pytest.mark.usefixtures("with_reports")
def test_a_private_evaluation_is_charged_and_withholds_the_minor_figures(sites):
    next_year(sites)
    result = sites.run(evaluation(sites, privacy=8))
    assert sites.states[0].ledger().entries[-1].budget.epsilon == 8
    assert result.targets["diagnosis"].ensemble.patients == pytest.approx(270, abs=40)
    assert result.analyses["diagnosis"].subgroups["age"].why
    assert "withheld" in (sites.out / "report.html").read_text("utf-8")


def test_a_job_takes_only_the_keys_of_its_kind(sites):
    with pytest.raises(InputError, match="kind evaluate takes no recipe"):
        evaluation(sites, recipe="fast")
    with pytest.raises(InputError, match="kind train takes no model"):
        sites.job(model="run")
    with pytest.raises(InputError, match="private job chooses no threshold"):
        sites.job(privacy=3, sensitivity=0.9)
    with pytest.raises(InputError, match="sensitivity"):
        sites.job(sensitivity=95)
