import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from corneafed import api
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import find, rewrite, unpack
from corneafed.data.exports.settings import ExportSettings
from corneafed.features.backbone import Backbone
from corneafed.federation.messages import Envelope, Request
from corneafed.learners.svm.solver import PrepareProblems
from corneafed.simulation.synthetic import ulcer
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import FOLDER, registry
from corneafed.studies.saved_model import load_model
from corneafed.tasks.base import TaskRules
from corneafed.tasks.ulcer.enhancement import enhance
from corneafed.tasks.ulcer.task import TASK
from tests.support import Federation, deal

TINY = {"name": "test_resnet", "weights": "random"}


def recipe_file(folder, *, backbone=TINY, size=64, **learner):
    """The shipped recipe with a smaller network, or with none."""
    recipe = yaml.safe_load((FOLDER / "ulcer" / "paper.yaml").read_text())
    members = recipe["learner"]["members"]
    members["handmade"]["of"]["size"] = size
    members["deep"]["of"] |= {"size": size, "backbone": backbone}
    if backbone is None:
        del members["deep"]
    recipe["learner"] |= learner
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    return folder / "recipe.yaml"


def run(export, folder, sites=3, skew=5, **settings):
    recipe = recipe_file(folder, **settings)
    api.simulate("ulcer", export, folder / "run", sites=sites, skew=skew, recipe=recipe)
    return json.loads((folder / "run" / "metrics.json").read_text())


def aucs(metrics):
    return [target["ensemble"]["auc"]["value"] for target in metrics["targets"].values()]


def read(export):
    settings = ExportSettings(export=export)
    return TASK.read(settings, targets=TASK.targets, rules=TaskRules(), training=True).cases


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    ulcer.write(folder, hospital=0, patients=360, seed=0, size=64)
    return folder


def test_enhancement_evens_out_the_lighting_and_keeps_hue():
    light = np.tile(np.linspace(40, 160, 128), (128, 1))
    light[60:66, 20:26] += 40
    light[60:66, 80:86] += 40
    enhanced = enhance(np.uint8(light[..., None] * [0.25, 1, 0.5]))
    hue, _, value = np.asarray(Image.fromarray(enhanced).convert("HSV")).transpose(2, 0, 1)
    assert min(value[62, 22], value[62, 82]) > 200
    assert max(value[20, 22], value[20, 82]) < 50
    assert hue[62, 22] == pytest.approx(140 / 360 * 255, abs=3)


@pytest.mark.slow
def test_it_learns_from_synthetic_photos(photos, tmp_path, cli):
    metrics = run(photos, tmp_path)
    assert np.mean(aucs(metrics)) > 0.75
    (table,) = metrics["exhibits"]
    assert {(member, count) for member, count, *_ in table["rows"]} == {
        *(("handmade", count) for count in (30, 50, 60)),
        *(("deep", count) for count in (30, 50, 1000)),
    }
    assert {row[2] for row in table["rows"]} == {"none", "PCA", "ECFS", "ILFS", "Fisher", "Relief"}
    assert "Feature sets compared" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert cli("predict", tmp_path / "run", photos, "--out", tmp_path / "p.csv")[0] == 0
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        predicted = {row["case"]: row for row in csv.DictReader(file)}
    pairs = [(case.labels["pattern"], predicted[case.id]["pattern"]) for case in read(photos)]
    assert balanced_accuracy_score(*zip(*pairs, strict=True)) > 0.6  # chance is a third
    assert "2" not in metrics["targets"]["grade"]["target"]["classes"]


def test_it_learns_nothing_from_shuffled_labels(photos, tmp_path):
    export = shutil.copytree(photos, tmp_path / "export")
    with (export / "cases.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    order = np.random.default_rng(0).permutation(len(rows))
    with (export / "cases.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        for row, other in zip(rows, order, strict=True):
            writer.writerow(row | {t.name: rows[other][t.name] for t in TASK.targets})
    assert np.mean(aucs(run(export, tmp_path, backbone=None))) == pytest.approx(0.5, abs=0.1)


def test_augmentations_are_of_training_cases_of_small_classes_and_stay_with_their_patient(
    photos, tmp_path
):
    learner = load_recipe(TASK, str(recipe_file(tmp_path, backbone=None, selection=[]))).learner
    federation = Federation([read(photos)], learner, targets=TASK.targets[1:2])
    federation.train()
    messages = [unpack(Envelope, each, registry()).message for each in federation.payloads]
    notices = [notice for m in messages if isinstance(m, Request) for notice in m.notices]
    (site,) = federation.sites()
    prepare_problems = next(n for n in notices if isinstance(n, PrepareProblems))
    cases, standardised = prepare_problems.examples.rows(site)
    assert set(cases) == set(np.flatnonzero(site.training))
    assert len(np.unique(standardised, axis=0)) > site.training.sum()
    before, after = (np.bincount(site.classes("type")[rows]) for rows in (site.training, cases))
    assert after.max() / after.min() < 2 < before.max() / before.min()


@pytest.mark.parametrize("merge", ["{grade: [2, 4]}", "{grades: [2, 3]}", "{grade: [3, 2]}"])
def test_only_neighbouring_classes_can_be_merged(tmp_path, merge):
    text = (FOLDER / "ulcer" / "paper.yaml").read_text().replace("{grade: [2, 3]}", merge)
    (tmp_path / "recipe.yaml").write_text(text, "utf-8")
    with pytest.raises(InputError, match="neighbouring"):
        load_recipe(TASK, "recipe.yaml", beside=tmp_path)


@pytest.mark.slow
def test_the_tuned_network_is_the_one_that_is_saved(photos, tmp_path):
    tuning = {"optimiser": "rmsprop", "learning_rate": 0.0001, "batch_size": 32, "rounds": 2}
    metrics = run(photos, tmp_path, tuning=tuning, selection=[])
    assert len(metrics["exhibits"][0]["lines"]["deep"]) == 3
    (saved,) = find(load_model(tmp_path / "run" / "model"), Backbone)
    assert saved.weights != Backbone(**TINY).pinned(Resources.default().weights).weights
    assert all(row["pattern"] for row in api.predict(tmp_path / "run", photos).rows)


@pytest.mark.slow
def test_it_runs_on_the_public_photos(public_data, tmp_path):
    metrics = run(public_data / "ulcer", tmp_path, 4, 0.5, backbone="resnet18.a1_in1k", size=256)
    assert np.mean(aucs(metrics)) > 0.55


@pytest.mark.slow
def test_it_is_within_two_points_of_an_exact_svc_on_the_public_photos(public_data, tmp_path):
    """The same features, kernels and cost, over 20 splits. `pytest -s` prints the accuracies."""
    plain = {"selection": [], "copies": [], "costs": [1]}
    file = recipe_file(tmp_path, backbone="resnet18.a1_in1k", size=256, **plain)
    recipe, resources = load_recipe(TASK, str(file)), Resources.default()
    learner = rewrite(recipe.learner, Backbone, lambda each: each.pinned(resources.weights))
    photos = read(public_data / "ulcer")
    features = {name: each.encode(photos, resources) for name, each in learner.members.items()}
    accuracies = {}
    for seed in range(20):
        cases = [replace(case, patient=f"{seed} {case.patient}") for case in photos]
        shares = deal(cases, 4, np.random.default_rng(seed))
        federation = Federation(shares, learner, targets=TASK.targets, seed=seed)
        model, _ = federation.train()
        votes, sites = model.votes(cases, resources), federation.sites()
        train_ids = {c.id for s in sites for c, t in zip(s.cases, s.training, strict=True) if t}
        in_training = np.array([case.id in train_ids for case in cases])
        for target in model.targets:
            labels = np.array([case.labels[target.name] for case in cases])
            kernel = "rbf" if target.name == "pattern" else "poly"
            for name, x in features.items():
                z = StandardScaler().fit(x[in_training]).transform(x)
                # By default a tied vote would go to the first class, whatever the margins.
                svc = SVC(kernel=kernel, coef0=1, class_weight="balanced", break_ties=True)
                exact = svc.fit(z[in_training], labels[in_training]).predict(z)
                ours = np.array(list(target.classes))[votes[target.name][name].argmax(axis=1)]
                pair = [(each == labels)[~in_training].mean() for each in (ours, exact)]
                accuracies.setdefault((target.name, name), []).append(pair)
    means = {key: np.mean(pairs, axis=0).round(4).tolist() for key, pairs in accuracies.items()}
    print("federated and exact:", means)
    assert all(abs(ours - exact) <= 0.02 for ours, exact in means.values())
