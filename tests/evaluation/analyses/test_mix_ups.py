from dataclasses import replace

import numpy as np
import pytest

from corneafed.common.resources import Resources
from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.analyses.mix_ups import POOLED_SENSITIVITY, MixUp, find_mix_up
from corneafed.evaluation.predictions import softmax
from corneafed.federation.site_context import SiteContext
from tests.support import CLASSES, TARGET, make_cases

STAGES = np.array([-2.0, 0, 2])


def site_with(labels, target=TARGET, patients=None):
    cases = make_cases(np.zeros((len(labels), 1)), np.array(CLASSES)[labels], patients)
    cases = [replace(case, values={"kind": 0.0}) for case in cases]
    site = SiteContext(
        cases, [target], Resources.default(), folding=FoldScheme(), fold_key=b"", minimum=10
    )
    site.state[POOLED_SENSITIVITY]["kind"] = np.array([0.84, 0.68, 0.84])
    return site


def predictions(rng, truth, offset=0.0):
    severity = rng.normal(STAGES[truth] + offset)
    return softmax(-((severity[:, None] - STAGES) ** 2) / 2)


@pytest.mark.parametrize(
    ("relabel", "expected"),
    [
        ([0, 1, 2], None),
        ([2, 1, 0], MixUp("swapped", {"a": "c", "c": "a"})),
        ([1, 0, 2], MixUp("swapped", {"a": "b", "b": "a"})),
        ([1, 2, 0], MixUp("swapped", {"a": "c", "b": "a", "c": "b"})),
        ([1, 2, 2], MixUp("shifted", {"b": "a", "c": "b"})),
    ],
)
def test_the_likely_mix_up_is_named(relabel, expected):
    truth = np.repeat([0, 1, 2], [80, 80, 20])
    outputs = predictions(np.random.default_rng(0), truth)
    assert find_mix_up(site_with(np.array(relabel)[truth]), "kind", outputs) == expected


def test_labels_that_slipped_by_a_row_are_unrelated_only_if_the_model_works_elsewhere():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=90)
    site, outputs = site_with(np.roll(truth, 1)), predictions(rng, truth)
    assert find_mix_up(site, "kind", outputs) == MixUp("unrelated", {})
    site.state[POOLED_SENSITIVITY]["kind"] = np.full(3, 0.36)
    assert find_mix_up(site, "kind", outputs) is None


def test_a_reversed_scale_is_found_for_a_number():
    target = Target(name="kind", classes=TARGET.classes, edges=(-9, -1, 1, 9))
    truth = np.arange(60) % 3
    estimates = np.random.default_rng(0).normal(STAGES[truth])[:, None]
    assert find_mix_up(site_with(truth, target), "kind", estimates) is None
    found = find_mix_up(site_with(2 - truth, target), "kind", estimates)
    assert found == MixUp("swapped", {"a": "c", "c": "a"})


def test_many_exams_of_a_few_mislabelled_patients_are_not_a_mix_up():
    truth = np.repeat([0, 2, 0, 2], [40, 40, 6, 6])
    labels = np.concatenate([2 - truth[:80], truth[80:]])
    patients = np.concatenate([np.arange(80) // 40, 2 + np.arange(12)])
    outputs = predictions(np.random.default_rng(0), truth)
    assert find_mix_up(site_with(labels, patients=patients), "kind", outputs) is None


def test_honest_small_sites_with_their_own_devices_are_seldom_told():
    rng, told = np.random.default_rng(0), 0
    for _ in range(400):
        truth = rng.choice(3, rng.integers(10, 60), p=rng.dirichlet([2, 2, 2]))
        outputs = predictions(rng, truth, offset=rng.normal(0, 0.4))
        told += find_mix_up(site_with(truth), "kind", outputs) is not None
    assert told <= 4


def test_a_model_that_learnt_only_the_sites_commonest_class_blames_no_label():
    truth = np.repeat([0, 1, 2], [160, 20, 20])
    assert find_mix_up(site_with(truth), "kind", np.tile([0.8, 0.1, 0.1], (200, 1))) is None
