from dataclasses import dataclass, replace

import numpy as np
import pytest

from corneafed.common.resources import Resources
from corneafed.features.backbone import Backbone
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.learners.gradient.dp_learner import DPGradient
from corneafed.learners.gradient.model_runner import runner_for
from corneafed.learners.gradient.settings import DPTraining
from tests.support import Federation, make_cases


@dataclass(frozen=True)
class Speckles:
    seed: int

    def digest(self):
        return f"speckles {self.seed}"

    def pixels(self, size, crop=None):
        return np.random.default_rng(self.seed).integers(256, size=(size, size, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "whole"), [("resnet18", True), ("mobilenetv2_100", True), ("resnet18", False)]
)
def test_a_network_takes_a_private_step_that_leaves_batchnorm_statistics_alone(name, whole):
    store = Resources.default().weights
    backbone = Backbone(name=name, weights="random").pinned(store)
    learner = DPGradient(
        members={"net": ImageClassifier(picture="map", backbone=backbone, size=32)},
        training=DPTraining(rounds=1, steps=1, sampling=1, whole_network=whole),
    )
    cases = make_cases(np.zeros((6, 0)), "abcabc", [0, 0, 1, 2, 3, 3])
    cases = [replace(case, images={"map": Speckles(n)}) for n, case in enumerate(cases)]
    member = Federation([cases], learner, epsilon=3).train()[0].members["net"]
    runner = runner_for(member.spec, store)
    start = runner.named(runner.initial)
    moved = {name for name, end in member.tensors.items() if not np.array_equal(end, start[name])}
    assert moved == {name for name in start if "running_" not in name}
    assert all(np.isfinite(each).all() for each in member.tensors.values())
    assert len(moved) > 50 if whole else len(moved) == 2
