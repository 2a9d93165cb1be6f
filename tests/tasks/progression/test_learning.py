import csv
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import yaml

from corneafed import api
from corneafed.common.resources import Resources
from corneafed.common.spec import join, split
from corneafed.data.cases import Target
from corneafed.federation.minimum.site import without
from corneafed.simulation.synthetic import progression
from corneafed.studies.registry import FOLDER, registry
from corneafed.studies.saved_model import load_model
from corneafed.tasks.progression.ablation import WithAblation
from corneafed.tasks.progression.architecture import CnnAndMlp
from corneafed.tasks.progression.rule import CROSS_LINKED
from corneafed.tasks.progression.task import TASK
from tests.support import Federation, columns, deal, make_cases

TINY = {"name": "test_efficientnet", "weights": "random"}


def read(folder):
    settings = TASK.settings(export=folder)
    return TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=True).validated()


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("follow-up")
    progression.write(folder, hospital=0, patients=500, seed=0, size=32)
    return folder


@pytest.fixture(scope="module")
def shuffled(export):
    """The same first visits, with shuffled labels given in the sheet."""
    cases = read(export).cases
    labels = np.random.default_rng(0).permutation([c.labels["progression"] for c in cases])
    with (export / "shuffled.csv").open("w", newline="") as file:
        sheet = csv.DictWriter(file, ["patient", "eye", "progression", *TASK.inputs])
        sheet.writeheader()
        for case, label in zip(cases, labels, strict=True):
            named = {"patient": case.patient, "eye": case.eye, "progression": label}
            image = case.images["back_elevation"].source.path.relative_to(export)
            sheet.writerow({**case.numbers, **named, "sex": case.sex, "back_elevation": image})
    return export / "shuffled.csv"


def shrunk(name, folder):
    """A shipped recipe with a tiny network, small images and few rounds."""
    recipe = yaml.safe_load((FOLDER / "progression" / f"{name}.yaml").read_text())
    learner = recipe["learner"]
    if name == "paper":
        learner["members"]["image"] |= {"size": 32}
        learner["members"]["both"] |= {"size": 32, "backbone": TINY}
        learner["training"] |= {"rounds": 4, "batch_size": 32}
        learner["training_of"]["table"] |= {"rounds": 8}
    else:
        # These maps are too small for their values to be read.
        del learner["members"]["measurements"]
        image = {"picture": "back_elevation", "size": 32, "backbone": TINY, "depths": 5}
        learner["members"]["image"] |= image
    if name == "finetune":
        learner["training"] = {"rounds": 1, "batch_size": 64, "learning_rate": 2e-5}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return folder / "recipe.yaml"


def run(name, data, folder):
    api.simulate("progression", data, folder / "run", sites=3, skew=20, recipe=shrunk(name, folder))
    return json.loads((folder / "run" / "metrics.json").read_text())


@pytest.fixture(scope="module")
def fast_run(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fast")
    return folder / "run", run("fast", export, folder)


def auc(metrics):
    target = metrics["targets"]["progression"]
    every = {"ensemble": target["ensemble"], **target["members"]}
    assert every.keys() - {"both"} == {"ensemble", "image", "table"}
    return {name: performance["auc"] for name, performance in every.items()}


def test_about_28_in_100_progress_and_they_are_younger_steeper_and_more_raised(export):
    cases = read(export).cases
    worse = np.array([case.labels["progression"] == "progressive" for case in cases])
    assert worse.mean() == pytest.approx(0.28, abs=0.04)
    for name, (_, weight) in progression.RISK.items():
        values = np.array([case.numbers.get(name, np.nan) for case in cases])
        gap = np.nanmean(values[worse]) - np.nanmean(values[~worse])
        assert np.sign(weight) * gap > 0.4 * np.nanstd(values)


def test_fast_learns_and_counts_the_cross_linked_apart(fast_run, export):
    _, metrics = fast_run
    assert all(each["low"] > 0.6 for each in auc(metrics).values())
    assert metrics["flow"]["left_out"] == Counter(each.reason for each in read(export).left_out)
    assert metrics["flow"]["left_out"][CROSS_LINKED] > 0


def test_the_default_recipe_answers_from_the_values_of_the_map(tiny):
    model = tiny("progression")
    votes = model.load().examine(model.exam()).votes["progression"]
    assert votes.keys() == {"image", "measurements", "table"}


@pytest.mark.parametrize("name", ["finetune", "paper"])
def test_a_gradient_recipe_learns_and_its_model_predicts(name, export, tmp_path):
    aucs = auc(run(name, export, tmp_path))
    assert all(each["low"] > 0.5 for each in aucs.values())
    assert aucs["both" if name == "paper" else "ensemble"]["value"] > 0.7
    (tmp_path / "cases.csv").write_text("age,kmax\n15,58\n55,47\n")
    young, old = api.predict(tmp_path / "run", tmp_path / "cases.csv").rows
    assert young["p_progression_progressive"] > old["p_progression_progressive"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "finetune", "paper"])
def test_no_recipe_learns_from_shuffled_labels(name, shuffled, tmp_path):
    aucs = auc(run(name, shuffled, tmp_path))
    assert all(each["low"] < 0.5 and each["value"] < 0.6 for each in aucs.values())


def test_the_ablation_finds_the_factors_that_the_generator_used(fast_run):
    folder, metrics = fast_run
    by_factor, by_subset = (each["rows"] for each in metrics["exhibits"][:2])
    # A mean gain also credits K2 for following Kmax; what a factor adds to all the rest does not.
    assert {row[0] for row in sorted(by_factor, key=lambda r: r[2])[-3:]} == set(progression.RISK)
    assert len({row[0] for row in by_subset}) == 127
    used = next(row for row in by_subset if set(row[0].split(", ")) == set(progression.RISK))
    assert used[1] > by_subset[0][1] - 0.01
    page = (folder / "report.html").read_text()
    assert [f">{by_subset[n][0]}<" in page for n in (9, 10)] == [True, False]


@pytest.mark.parametrize("gaps", [0, 5])
def test_a_subsets_score_equals_refitting_without_each_patient_from_one_gram_matrix(gaps):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(30), 2)
    features = rng.normal(size=(60, 3))
    labels = np.where(features[:, 0] + rng.normal(size=60) > 0.5, "b", "a")
    features[:gaps, 0] = features[:, 1] = np.nan
    federation = Federation(
        deal(make_cases(features, labels, patients), 3, rng),
        WithAblation(members={"table": columns(3)}, ablate="table"),
        targets=(Target(name="kind", classes={"a": "", "b": ""}),),
    )
    model, result = federation.train()
    rows = {row[0]: row[1:] for row in result.exhibits[1].rows}
    assert [query.kind for query in federation.queries()].count("moments") == 1
    assert rows.keys() == {"x0", "x2", "x0, x2"}  # nobody has x1

    scores, odds = model.members["table"].scaler.scores(features)[:, [0, 2]], np.empty(60)
    for case, row in enumerate(scores):
        others, has = patients != patients[case], np.isfinite(row)
        rest, kinds = scores[others][:, has], (labels[others] == "b") * 1
        means = np.array([np.nanmean(rest[kinds == kind], axis=0) for kind in (0, 1)])
        total, fitted = (
            np.nanmean(each[:, :, None] * each[:, None, :], axis=0)
            for each in (rest, means[kinds] + 0 * rest)
        )
        weights = np.linalg.solve(total - fitted + 2 / 58 * np.eye(has.sum()), means[1] - means[0])
        odds[case] = np.exp((row[has] - means.mean(axis=0)) @ weights)
    errors, second = odds / (1 + odds) - (labels == "b"), labels == "b"
    right = np.abs(errors) < 0.5
    skill = 1 - 2 * (np.mean(errors[second] ** 2) + np.mean(errors[~second] ** 2))
    rates = right[second].mean(), right[~second].mean()
    assert rows["x0, x2"] == pytest.approx((skill, np.mean(rates), right.mean(), *rates), abs=1e-5)


def test_a_missing_value_follows_the_values_that_are_there(fast_run, export):
    table = load_model(fast_run[0] / "model").members["table"]
    mean = table.scaler.mean[table.inputs().index("kmax")]
    cases = [replace(case, images={}) for case in read(export).cases if "kmax" in case.numbers]

    def said(**kmax):
        changed = [without(case, "kmax") for case in cases]
        changed = [replace(case, numbers=case.numbers | kmax) for case in changed]
        return table.predict(changed, Resources.default())["progression"]

    whole = table.predict(cases, Resources.default())["progression"]
    assert np.abs(said() - whole).mean() < 0.7 * np.abs(said(kmax=mean) - whole).mean()


def test_the_stored_form_of_the_papers_network_is_fixed():
    stored = {
        "kind": "cnn_and_mlp",
        "picture": "back_elevation",
        "backbone": "three_layer",
        "size": 32,
        "table": {"kind": "perceptron", "columns": ["age"], "hidden": [4], "scaler": None},
        "hidden": [2],
    }
    architecture = join(CnnAndMlp, json.dumps(stored), split(TASK.rules())[1], registry())
    assert json.loads(split(architecture)[0]) == stored
    tensors = architecture.build(TASK.targets, None).state_dict()
    assert {name: tuple(t.shape) for name, t in tensors.items() if "weight" in name} == {
        "cnn.layers.0.weight": (16, 3, 3, 3),
        "cnn.layers.3.weight": (32, 16, 3, 3),
        "cnn.layers.6.weight": (64, 32, 3, 3),
        "mlp.0.weight": (4, 1),
        "heads.hidden.0.weight": (2, 1028),
        "heads.last.0.weight": (2, 2),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("alexnet", "darknet53", "efficientnet_b0", "googlenet", "mixer_b16_224"),
        *("mobilenetv1_100", "mobilenetv2_100", "resnet18", "squeezenet1_1", "legacy_xception"),
    ],
)
def test_each_backbone_of_the_paper_joins_the_table(name, export):
    import torch

    resources = Resources.default()
    architecture = CnnAndMlp(
        picture="back_elevation",
        backbone={"name": name, "weights": "random"},
        table={"columns": ["age"], "hidden": [4]},
    )
    architecture = architecture.model_copy(
        update={"backbone": architecture.backbone.pinned(resources.weights)}
    )
    network = architecture.build(TASK.targets, resources.weights)
    example = architecture.example(read(export).cases[0], resources)
    logits = network({key: torch.tensor(each)[None] for key, each in example.items()})
    logits["progression"].sum().backward()
    assert logits["progression"].shape == (1, 2)
    assert all(each.grad is not None for each in network.parameters() if each.requires_grad)
