import numpy as np
import pytest

from corneafed.simulation.synthetic.lesions import Lesions, sample_lesions

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
CORNERS = [(3, 3, 0.3), (-3, 3, 0.3), (3, -3, 0.3), (-3, -3, 0.3)]


@pytest.mark.parametrize(
    ("dots", "patches", "labels"),
    [
        ([], (), "point 0 0"),
        ([(3, 3, 0.05), (2, 4, 0.05)], (), "point 1 1"),
        ([(3, 3, 0.05), (-3, 3, 0.15)], (), "point 2 2"),
        (CORNERS[:3], (), "point 3 3"),
        (CORNERS, (), "point 3 3"),
        ([(1, 0, 0.05)], (), "point 1 4"),
        ([], (SQUARE / 2 + 3,), "flaky 4 1"),
        ([], (3 * SQUARE,), "flaky 4 4"),
        ([(-3, 3, 0.05)], (SQUARE / 2 + 3,), "mixed 4 2"),
    ],
)
def test_labels_follow_from_the_lesions(dots, patches, labels):
    assert list(Lesions(np.reshape(dots, (-1, 3)), patches).labels().values()) == labels.split()


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("extent", [1, 2, 3, 4])
def test_sampling_reaches_the_type_and_grade_it_aims_at(kind, extent):
    labels = sample_lesions(np.random.default_rng(0), kind=kind, extent=extent).labels()
    assert (labels["type"], labels["grade"]) == (str(kind), str(extent))
