import json

import numpy as np
import pytest
import safetensors.numpy
import yaml

from corneafed import InputError, api
from corneafed.client.state import SiteState
from corneafed.server.run_folder import local_folder
from corneafed.simulation.synthetic import keratoconus, ulcer


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    """Four sites with keratoconus exams; the first three have ulcer photos too."""
    folder = tmp_path_factory.mktemp("hospitals")
    for number, name in enumerate("ABCD"):
        keratoconus.write(folder / name / "maps", hospital=number, patients=50, seed=0, size=48)
        exports = {"keratoconus": {"export": f"{name}/maps"}}
        if number < 3:
            ulcer.write(folder / name / "photos", hospital=number, patients=60, seed=0, size=48)
            exports["ulcer"] = {"export": f"{name}/photos"}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"name": name, "exports": exports}))
    recipe = (
        "learner: {kind: closed_form, members: {m: {kind: handmade, picture: image, size: 48}}}"
    )
    (folder / "handcrafted.yaml").write_text(recipe)
    return folder


def run(hospitals, out, present, tiny_recipe, **keratoconus):
    tasks = {
        "keratoconus": {"recipe": str(tiny_recipe), **keratoconus},
        "ulcer": {"recipe": "handcrafted.yaml"},
    }
    (hospitals / "job.yaml").write_text(yaml.safe_dump({"privacy": "none", "tasks": tasks}))
    return api.simulate_job(hospitals / "job.yaml", [hospitals / f"{s}.yaml" for s in present], out)


def test_each_task_of_a_job_runs_on_the_sites_that_offer_it(hospitals, tmp_path, tiny_recipe):
    eyes, ulcers = run(hospitals, tmp_path, "ABCD", tiny_recipe).results
    assert (eyes.sites, ulcers.sites) == (tuple("ABCD"), tuple("ABC"))
    assert (eyes.flow.patients, ulcers.flow.patients) == (200, 180)
    diagnosis = eyes.targets["diagnosis"]
    assert 0.8 < diagnosis.ensemble.auc.value < 1
    assert diagnosis.members["indices"].cases < diagnosis.ensemble.cases  # C exports none
    assert list(ulcers.targets) == ["pattern", "type", "grade"]
    assert {path.name for path in tmp_path.iterdir()} == {
        "keratoconus",
        "ulcer",
        "report.html",
    }
    assert not any(each.stat().st_mode & 0o077 for each in (tmp_path, local_folder(tmp_path)))
    assert {p.name for p in (tmp_path / "ulcer").iterdir()} == {
        "model",
        "metrics.json",
        "manuscript",
        "report.html",
    }


def test_a_task_that_too_few_sites_offer_is_skipped_by_name(hospitals, tmp_path, tiny_recipe):
    job_result = run(hospitals, tmp_path, "ABD", tiny_recipe)
    assert [result.task for result in job_result.results] == ["keratoconus"]
    assert "ulcer was skipped" in (tmp_path / "report.html").read_text()


def test_a_run_never_goes_ahead_without_a_site_that_the_job_names(hospitals, tmp_path, tiny_recipe):
    with pytest.raises(InputError, match="'D' for keratoconus, but it is not in the federation"):
        run(hospitals, tmp_path / "run", "ABC", tiny_recipe, sites=list("ABCD"))
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_network_gives_the_same_model(small_export, tiny_recipe, tmp_path):
    # Not `small_run`: another test may since have emptied the feature cache, and features that
    # are computed again in other batches differ by rounding.
    options = {"sites": 3, "skew": 5, "recipe": tiny_recipe}
    api.simulate("keratoconus", small_export, tmp_path / "local", **options)
    api.simulate("keratoconus", small_export, tmp_path / "network", network=True, **options)
    local, networked = (tmp_path / name / "model" for name in ("local", "network"))
    assert (local / "model.json").read_text() == (networked / "model.json").read_text()
    expected, actual = (
        safetensors.numpy.load_file(f / "model.safetensors") for f in (local, networked)
    )
    for name, tensor in expected.items():
        np.testing.assert_allclose(actual[name], tensor, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "lower_bounds"),
    [
        ("keratoconus", {("diagnosis", "balanced_accuracy"): 0.77, ("diagnosis", "auc"): 0.92}),
        ("ulcer", {("pattern", "auc"): 0.83, ("type", "auc"): 0.67}),
    ],
)
def test_real_eyes(public_data, tmp_path, task, lower_bounds):
    runs = []
    for seed in range(5):
        api.simulate(task, public_data / task, tmp_path / str(seed), seed=seed)
        runs.append(json.loads((tmp_path / str(seed) / "metrics.json").read_text())["targets"])
    for (target, metric), lower_bound in lower_bounds.items():
        assert np.mean([each[target]["ensemble"][metric]["value"] for each in runs]) >= lower_bound


def test_a_private_simulation_reads_charges_and_logs_as_a_site_does(tmp_path, monkeypatch):
    rows = [f"{n},{('normal', 'keratoconus')[n % 2]},{44 + 6 * (n % 2)}" for n in range(60)]
    (tmp_path / "export").mkdir()
    sheet = "\n".join(["patient,diagnosis,kmax", *rows, "60,normal,steep"])
    (tmp_path / "export" / "cases.csv").write_text(sheet)
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "learner: {kind: closed_form, members: {m: {kind: columns, columns: [kmax]}}}"
    )
    ended, end_run = [], SiteState.end_run

    def ending(state, run):
        ended.append((state.folder, state.ledger().total().epsilon, len(list(state.audit.read()))))
        end_run(state, run)

    monkeypatch.setattr(SiteState, "end_run", ending)
    arguments = "keratoconus", tmp_path / "export", tmp_path / "run"
    with pytest.raises(InputError, match="row 62"):
        api.simulate(*arguments, recipe=recipe)
    (listing,) = api.simulate(*arguments, sites=2, recipe=recipe, epsilon=3).skipped
    assert "count as absent" in listing
    assert "row 62" in listing
    assert [(folder.exists(), cost, n > 5) for folder, cost, n in ended] == [(False, 3, True)] * 2
