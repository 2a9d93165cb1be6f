from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.cornea.model import Cone, Cornea, Surface, sample_eyes
from corneafed.cornea.topography import RADIUS, Topography, X, Y, elevation

SPHERE = Cornea(Surface(7.8, 7.8), Surface(6.5, 6.5), thickness=550)
CENTRAL = RADIUS <= 4


def test_a_sphere_has_one_power_and_no_elevation():
    exam = Topography.of(SPHERE)
    assert exam.sagittal[CENTRAL] == pytest.approx(43.27, abs=0.01)
    assert exam.front_elevation[CENTRAL] == pytest.approx(0, abs=0.001)
    assert exam.back_elevation[CENTRAL] == pytest.approx(0, abs=0.001)
    assert exam.indices()["thinnest"] == exam.indices()["pachy_apex"] == pytest.approx(550)


def test_concentric_spheres_are_equally_thick_everywhere():
    exam = Topography.of(replace(SPHERE, back=Surface(7.25, 7.25)))
    assert exam.thickness[RADIUS <= 3] == pytest.approx(550, rel=0.01)


@pytest.mark.parametrize("axis", [0, 30, 90])
def test_a_toric_gives_its_two_powers_at_any_axis(axis):
    exam = Topography.of(replace(SPHERE, front=Surface(337.5 / 42, 337.5 / 45, axis)))
    powers = [exam.indices()[name] for name in ("k1", "k2", "kmean", "astigmatism")]
    assert powers == pytest.approx([42, 45, 43.5, 3], abs=0.02)
    flattest = np.argmin(np.where(abs(RADIUS - 3) < 0.05, exam.sagittal, np.inf))
    direction = np.arctan2(Y.flat[flattest], X.flat[flattest])
    assert np.sin(direction - np.radians(axis)) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize(("q", "eccentricity"), [(-0.25, 0.5), (0.16, -0.4)])
def test_a_conic_gives_its_eccentricity(q, eccentricity):
    exam = Topography.of(replace(SPHERE, front=Surface(7.8, 7.8, 0, q, q)))
    assert exam.indices()["eccentricity"] == pytest.approx(eccentricity, abs=0.005)


def test_a_cone_steepens_thins_and_raises_the_cornea_where_it_sits():
    healthy = Topography.of(SPHERE)
    diseased = Topography.of(replace(SPHERE, cone=Cone(x=-0.5, y=-1.2), severity=1))
    assert diseased.indices()["kmax"] > healthy.indices()["kmax"] + 5
    assert diseased.indices()["thinnest"] < 490
    for change in (
        diseased.sagittal,
        healthy.thickness - diseased.thickness,
        diseased.front_elevation,
        diseased.back_elevation,
    ):
        peak = np.argmax(np.where(RADIUS <= 3, change, -np.inf))
        assert np.hypot(X.flat[peak] + 0.5, Y.flat[peak] + 1.2) < 0.7


def test_a_shifted_sphere_with_a_gap_still_has_no_elevation():
    height = Surface(7.8, 7.8).height(X - 0.3, Y + 0.2) + 0.5
    height[Y > 3] = np.nan
    assert elevation(height)[CENTRAL & (Y <= 3)] == pytest.approx(0, abs=0.001)
    assert np.isnan(elevation(height)[Y > 3]).all()


def test_a_mostly_unmeasured_surface_is_refused():
    with pytest.raises(InputError, match="less than half"):
        elevation(np.where(RADIUS < 2, SPHERE.front.height(X, Y), np.nan))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), severity=st.floats(0, 2))
def test_any_sampled_eye_is_possible_and_worsens_as_its_cone_grows(seed, severity):
    eye = sample_eyes(np.random.default_rng(seed), right=severity, left=0)["OD"]
    now = Topography.of(eye).indices()
    later = Topography.of(replace(eye, severity=severity + 0.5)).indices()
    assert 35 < now["k1"] <= now["k2"] <= now["kmax"] + 0.1 < 90
    assert 200 < now["thinnest"] <= now["pachy_apex"] < 650
    assert later["kmax"] > now["kmax"]
    assert later["thinnest"] < now["thinnest"]
