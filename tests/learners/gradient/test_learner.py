import json
import multiprocessing
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

from benchmarks.training_memory import peaks_by_round
from corneafed import api
from corneafed.common.cache import Cache
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.features.feature_extractor import load_network
from corneafed.inference.prediction import predict
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.batch import Sample
from corneafed.learners.gradient.learner import Gradient
from corneafed.learners.gradient.local import train_locally
from corneafed.learners.gradient.model_runner import ModelRunner
from corneafed.learners.gradient.queries import FlushNotices
from corneafed.learners.gradient.settings import Training
from corneafed.learners.gradient.tuned_backbone import tuned_backbone
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import FOLDER, task_named
from corneafed.studies.saved_model import load_model
from tests.learners.gradient.drawn import (
    TABLE,
    backbone,
    cases_with_images,
    classifier,
    prepared,
    run,
)
from tests.support import TARGET, Federation, deal


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_network_learns_from_scratch_but_not_from_shuffled_labels(shuffled):
    cases, rng = cases_with_images(150), np.random.default_rng(0)
    if shuffled:
        labels = rng.permutation([case.labels for case in cases])
        cases = [replace(case, labels=each) for case, each in zip(cases, labels, strict=True)]
    learner = Gradient(
        members={"map": classifier()}, training=Training(rounds=4, learning_rate=3e-3)
    )
    _, result = Federation(deal(cases, 2, rng), learner).train()
    auc = result.targets["kind"].ensemble.auc
    assert auc.low < 0.5 < auc.high if shuffled else auc.value > 0.95


def test_a_member_whose_input_nobody_has_is_named():
    members = {"map": classifier(picture="other"), "table": TABLE}
    model, result = Federation([cases_with_images()], Gradient(members=members)).train()
    assert list(model.members) == ["table"]
    assert "the map member was not trained" in result.notes[-1]


def test_a_tuned_body_becomes_a_backbone_at_the_sites_too(tmp_path):
    federation, context = prepared([cases_with_images(30)], classifier(stages=1))
    result = run(federation, context, Training(rounds=1, optimiser="rmsprop"))
    backbone().copy_weights(context.resources.weights, tmp_path)
    tuned = tuned_backbone(federation.aggregator, result, tmp_path)
    federation.aggregator.sum(FlushNotices())
    original = load_network(backbone(), tmp_path).state_dict()
    for name, tensor in load_network(tuned, federation.resources.weights).state_dict().items():
        expected = result.predictor.tensors.get(f"body.network.{name}", original[name])
        assert np.array_equal(tensor, expected)
    assert tuned != backbone()


def test_the_keratoconus_paper_recipe_has_two_classes_and_always_fuses_the_indices(
    small_export, tmp_path
):
    torch.save(
        load_network(backbone(), Resources.default().weights).state_dict(), tmp_path / "own.pt"
    )
    text = (FOLDER / "keratoconus" / "paper.yaml").read_text()
    text = text.replace("rounds: 6", "rounds: 1").replace("rounds: 30", "rounds: 5")
    tiny = "{name: test_resnet, weights: own.pt}\n      size: 32"
    (tmp_path / "paper.yaml").write_text(text.replace("mobilenetv2_100.ra_in1k", tiny))
    out = tmp_path / "run"
    (result,) = api.simulate(
        "keratoconus", small_export, out, sites=1, recipe=tmp_path / "paper.yaml"
    ).results
    diagnosis = result.targets["diagnosis"]
    assert list(diagnosis.target.classes) == ["normal", "keratoconus"]
    assert any("class suspect were left out" in note for note in result.notes)
    assert diagnosis.members["indices"].auc.value > 0.95
    fusions = [candidate.fusion for candidate in diagnosis.candidates]
    assert len(fusions) == 4 * (1 + 6)
    assert all("indices" in fusion.members for fusion in fusions)
    assert sorted(path.name for path in out.iterdir()) == [
        "manuscript",
        "metrics.json",
        "model",
        "report.html",
    ]
    assert "own.pt" not in (out / "model" / "model.json").read_text()
    assert {row["diagnosis"] for row in api.predict(out, small_export).rows} == {
        "normal",
        "keratoconus",
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[suspect]", "[suspects]", "leave_out needs .* 'suspects'"),
        (
            "  training_of:\n    indices",
            "  training_of:\n    index",
            "index, which is not a member",
        ),
        ("batch_size: 10", "balance: smote", "sagittal is not a perceptron"),
        ("batch_size", "batchsize", "did you mean 'batch_size'"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, old, new, message):
    text = (FOLDER / "keratoconus" / "paper.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_recipe(task_named("keratoconus"), "mine.yaml", beside=tmp_path)


def test_format_1_of_a_trained_network_opens_and_predicts(tmp_path):
    """As released. If this fails, write a migration; never change the stored form below."""
    targets = [{"name": "diagnosis", "classes": {"normal": "", "keratoconus": ""}}]
    scaler = {"mean": {"$array": "0"}, "spread": {"$array": "1"}}
    architecture = {"kind": "perceptron", "columns": ["kmax"], "hidden": [], "scaler": scaler}
    member = {
        "kind": "trained_network",
        "blueprint": {"architecture": architecture, "targets": targets, "seed": 0},
        "tensors": {"heads.last.0.weight": {"$array": "2"}, "heads.last.0.bias": {"$array": "3"}},
    }
    stored = {
        "format": 1,
        "version": "0.1.0",
        "task": "keratoconus",
        "synthetic": True,
        "rules": {"kind": "none"},
        "targets": targets,
        "members": {"indices": member},
        "fusions": {"diagnosis": {"members": ["indices"], "rule": "mean"}},
    }
    (tmp_path / "model.json").write_text(json.dumps(stored))
    tensors = [[47.0], [2.0], [[0.0], [np.log(3)]], [0.0, 0.0]]
    safetensors.numpy.save_file(
        {str(n): np.float32(each) for n, each in enumerate(tensors)}, tmp_path / "model.safetensors"
    )
    (tmp_path / "cases.csv").write_text("case,kmax\neye,49\n")
    settings, resources = (
        api.export_settings("keratoconus", tmp_path),
        Resources(tmp_path, Cache(None)),
    )
    (row,) = predict(load_model(tmp_path), tmp_path, settings, resources).rows
    assert row["p_diagnosis_keratoconus"] == 0.75


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"),
    [
        *(("alexnet", 227), ("squeezenet1_1", 227), ("shufflenet_v2_x1_0", 224)),
        *(("mobilenetv2_100", 224), ("resnet18", 224), ("resnet101", 224), ("densenet121", 224)),
        *(("efficientnet_b0", 224), ("vit_small_patch14_dinov2", 224)),
        *(("torchvision.googlenet", 224), ("torchvision.swin_t", 224)),
    ],
)
def test_every_named_architecture_builds_and_takes_a_step(name, size):
    network = classifier(backbone=backbone(name), size=size)
    spec = ModelSpec(architecture=network, targets=(TARGET,), seed=0)
    runner = ModelRunner(spec, Resources.default().weights)
    pixels = np.random.default_rng(0).integers(0, 255, (2, size, size, 3), dtype=np.uint8)
    samples = [Sample({"pixels": each}, {"kind": k}, {"kind": 1}) for k, each in enumerate(pixels)]
    train_locally(runner, samples, Training(optimiser="sgd"), round=1, rate=1e-3)
    change = runner.named(runner.read() - runner.initial)
    assert all(np.isfinite(each).all() for each in change.values())
    assert np.mean([each.any() for each in change.values()]) > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("task", ["keratoconus", "ulcer"])
def test_finetune_is_no_worse_than_its_closed_form_start_on_real_data(public_data, tmp_path, task):
    (result,) = api.simulate(task, public_data / task, tmp_path / "run", recipe="finetune").results
    rows = [row for row in result.exhibits[1].rows if row[1:3] == ("mean of all members", "AUC")]
    assert len(rows) == len(result.targets)
    assert all(finish.value > start.value - 0.01 for *_, start, finish in rows)


@pytest.mark.slow
def test_the_paper_recipe_learns_from_real_maps(public_data, tmp_path):
    data = public_data / "keratoconus"
    (result,) = api.simulate("keratoconus", data, tmp_path / "run", recipe="paper").results
    assert result.targets["diagnosis"].ensemble.auc.value > 0.9


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_stays_flat_over_twenty_rounds_and_eight_sites():
    with multiprocessing.get_context("spawn").Pool(1) as new_process:
        peaks = new_process.apply(peaks_by_round)
    assert len(peaks) == 20
    assert peaks[-1] - peaks[4] < 20  # one update kept each round would add 23 MiB
