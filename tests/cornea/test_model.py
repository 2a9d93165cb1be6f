import numpy as np
import pytest

from corneafed.cornea.model import Surface, sample_eyes
from corneafed.cornea.topography import X, Y


def test_a_sphere_has_the_height_that_pythagoras_gives():
    assert Surface(5, 5).height(np.array([0.0, 3.0]), np.zeros(2)) == pytest.approx([0, 1])


def test_mirroring_swaps_left_and_right():
    eye = sample_eyes(np.random.default_rng(0), right=1, left=1)["OD"]
    np.testing.assert_allclose(eye.mirrored().surfaces(X, Y), eye.surfaces(-X, Y), atol=1e-9)


def test_fellow_eyes_are_alike_and_their_cones_lie_towards_the_temples():
    rng = np.random.default_rng(0)
    people = [sample_eyes(rng, right=1, left=1) for _ in range(200)]
    thickness = [[eyes[side].thickness for eyes in people] for side in ("OD", "OS")]
    assert 0.8 < np.corrcoef(thickness)[0, 1] < 0.97
    assert np.mean([eyes["OD"].cone.x for eyes in people]) < -0.3
    assert np.mean([eyes["OS"].cone.x for eyes in people]) > 0.3
