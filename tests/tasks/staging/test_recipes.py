"""The shipped recipes with their pretrained networks, cut to small images and few rounds."""

import csv

import numpy as np
import pytest
import yaml

from corneafed import api
from corneafed.common.resources import Resources
from corneafed.features.backbone import Backbone
from corneafed.simulation.synthetic import staging
from corneafed.simulation.synthetic.records import write_sheet
from corneafed.studies.registry import FOLDER
from corneafed.tasks.staging.architectures import PhotoClassifier
from corneafed.tasks.staging.task import TASK

pytestmark = pytest.mark.slow

PAPER_NETWORKS = {
    "legacy_xception.tf_in1k": 299,
    "inception_v3.tf_in1k": 299,
    "resnet152.tv_in1k": 224,
    "inception_resnet_v2.tf_in1k": 299,
    "tf_efficientnetv2_s.in1k": 384,
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", ["fast", "finetune", "paper"])
def test_each_recipe_learns_the_stage_but_not_shuffled_labels(tmp_path, name, shuffled):
    staging.write(export := tmp_path / "export", hospital=0, patients=200, seed=0, size=128)
    rows = list(csv.DictReader((export / "cases.csv").read_text().splitlines()))
    if shuffled:
        stages = np.random.default_rng(0).permutation([row["stage"] for row in rows])
        write_sheet(export, [row | {"stage": s} for row, s in zip(rows, stages, strict=True)])
    recipe = yaml.safe_load((FOLDER / "staging" / f"{name}.yaml").read_text())
    learner, classifier = recipe["learner"], recipe["learner"]["classifier"]
    del classifier["members"]["whole photo"]
    if name != "fast":
        learner["tuning"]["training"]["rounds"] = 1
        classifier["training"]["rounds"] = 2 if name == "finetune" else 8
        learner["tuning"]["window"] = 128
        classifier["members"]["eye crop"]["size"] = 107
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    (result,) = api.simulate(
        "staging", export, tmp_path / "run", sites=3, skew=5, recipe=tmp_path / "recipe.yaml"
    ).results
    auc, recall = result.targets["stage"].ensemble.auc, result.exhibits[0].rows[0][2]
    assert auc.low < 0.5 < auc.high if shuffled else auc.low > 0.7
    assert recall.value >= 0.97


@pytest.mark.parametrize(("name", "size"), PAPER_NETWORKS.items())
def test_each_published_network_builds_with_the_published_head(name, size):
    store = Resources.default().weights
    backbone = Backbone(name=name, weights="random").pinned(store)
    network = PhotoClassifier(picture="eye_crop", backbone=backbone, size=size, stages=0)
    trained = [p for p in network.build(TASK.targets, store).parameters() if p.requires_grad]
    assert [len(each) for each in trained if each.ndim == 1] == [512, 256, 3]
