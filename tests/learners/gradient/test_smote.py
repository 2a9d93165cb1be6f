import numpy as np

from corneafed.learners.gradient.batch import NUMBERS, Sample
from corneafed.learners.gradient.smote import oversampled

WEIGHTS = {"kind": np.array([0.5, 1.5])}  # the second class is three times rarer over all sites


def grown(rows, labels):
    samples = [
        Sample({NUMBERS: np.float32(row)}, {"kind": label}, {"kind": WEIGHTS["kind"][label]})
        for row, label in zip(rows, labels, strict=True)
    ]
    balanced = oversampled(samples, WEIGHTS, seed=0)
    assert all(sample.weights == {"kind": 1} for sample in balanced)
    return [
        np.array([s.example[NUMBERS] for s in balanced if s.labels["kind"] == k]) for k in (0, 1)
    ]


def test_the_rarer_class_grows_by_the_pooled_ratio_between_near_neighbours():
    far_apart = [[x, 2 * x] for x in (*range(6), *range(100, 106))]
    common, rare = grown([[-5, 0], [-6, 0], *far_apart], [0, 0] + [1] * 12)
    assert (len(common), len(rare), rare.dtype) == (2, 36, np.float32)
    assert len(np.unique(rare, axis=0)) == 36
    np.testing.assert_allclose(rare[:, 1], 2 * rare[:, 0], rtol=1e-5)
    assert not ((rare[:, 0] > 5) & (rare[:, 0] < 100)).any()


def test_a_site_with_few_cases_or_one_class_still_does_its_share():
    for count in range(4):
        common, rare = grown([[x, 0] for x in range(count)], [1] * count)
        assert (len(common), len(rare)) == (0, 3 * count)
