from dataclasses import replace

import numpy as np
import pytest

from corneafed.cornea.model import Cornea, Surface, sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.devices.casia2.tracing import trace
from corneafed.devices.casia2.volume import Layout
from corneafed.simulation.synthetic.esi import SMALL
from corneafed.simulation.synthetic.oct import Capture, render
from corneafed.tasks.esi.shape import measures

MEDIUM = Layout(width=200, height=488)
CONE = sample_eyes(np.random.default_rng(0), right=1, left=0)["OD"]
PLAIN = Capture()


def crop_of(cornea=CONE, capture=PLAIN, layout=MEDIUM, seed=0):
    frames = render(cornea, capture, layout, np.random.default_rng(seed))
    return frames[:, layout.rows, layout.columns]


def assert_close(surfaces, cornea, *, microns):
    radii, angles = np.linspace(0, 2.25, 10), np.linspace(0, 6, 24)
    front, _ = cornea.surfaces(np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii))
    assert 1000 * np.std(surfaces.around_vertex(radii, angles)[0] - front) < microns
    thinnest = Topography.of(cornea).indices()["thinnest"]
    assert measures(surfaces)["thickness"][-2] == pytest.approx(thinnest, abs=3 * microns)


def test_a_full_size_scan_gives_the_powers_and_thickness_of_a_known_cornea():
    sphere = Cornea(Surface(7.5, 7.5), Surface(6.25, 6.25), thickness=500)
    measured = measures(trace(crop_of(sphere, layout=Layout()), Layout()))
    assert measured["front"][[0, 4, 8]] == pytest.approx(337.5 / 7.5, abs=0.4)
    assert measured["back"][[0, 4, 8]] == pytest.approx(337.5 / 6.25, abs=0.6)
    assert measured["front"][[5, 6, 7]] == pytest.approx(0, abs=0.3)
    assert measured["thickness"][-2] == pytest.approx(500, abs=6)


def test_astigmatism_is_the_second_fourier_term_whatever_its_axis():
    for axis in (0, 35):
        toric = Cornea(Surface(337.5 / 42, 337.5 / 46, axis), Surface(6.4, 6.4))
        mean, asymmetry, regular, _ = measures(trace(crop_of(toric), MEDIUM))["front"][4:8]
        assert (mean, asymmetry, regular) == pytest.approx((44, 0, 2), abs=0.5)


@pytest.mark.parametrize(
    "trouble",
    [
        {"streak": 0.35},
        {"lids": (2.5, -3.2), "lashes": 12},
        {"centre": (0.7, -0.6)},
        {"gain": 0.02},
        {"gain": 1.8},
        {"motion": 0.02},
        {"depth": 2.6},
    ],
    ids=str,
)
def test_the_surfaces_are_found_despite(trouble):
    surfaces = trace(crop_of(capture=replace(PLAIN, **trouble)), MEDIUM)
    assert_close(surfaces, CONE, microns=5)


def test_a_faint_full_size_scan_that_fades_outwards_is_traced():
    crop = crop_of(capture=Capture(signal=11, falloff=0.6), layout=Layout())
    assert_close(trace(crop, Layout()), CONE, microns=5)


def test_an_iris_and_a_lens_within_the_crop_are_not_taken_for_the_back():
    shallow = replace(CONE, chamber_depth=1.9)
    crop = crop_of(shallow, Capture(depth=0.4, pupil=1.2))
    assert crop[0, -45:].mean() > 1.2 * crop[0, :5].mean()
    assert_close(trace(crop, MEDIUM), shallow, microns=5)


def test_a_file_of_amplitudes_is_traced_as_well_as_one_of_decibels():
    amplitudes = (10 ** (crop_of() / 900 / 20) * 20).clip(0, 65535).astype(np.uint16)
    assert_close(trace(amplitudes, MEDIUM), CONE, microns=6)


def test_one_frame_lost_to_a_blink_does_no_harm():
    crop = crop_of()
    crop[6] = crop_of(capture=Capture(lids=(-9, 9), depth=1.5))[6]
    assert_close(trace(crop, MEDIUM), CONE, microns=5)


def test_ordinary_scans_of_any_severity_are_all_traced():
    rng = np.random.default_rng(5)
    for seed, severity in enumerate(np.linspace(0, 2, 25)):
        cornea = sample_eyes(rng, right=0, left=severity)["OS"]
        surfaces = trace(crop_of(cornea, Capture.sample(rng), SMALL, seed), SMALL)
        assert_close(surfaces, cornea, microns=8)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda: np.zeros_like(crop_of()), id="blank"),
        pytest.param(lambda: crop_of(capture=Capture(signal=0)), id="only noise"),
        pytest.param(lambda: crop_of(capture=Capture(lids=(-9, 9), depth=2)), id="closed eye"),
        pytest.param(lambda: crop_of(capture=Capture(lids=(1, -5))), id="half-closed eye"),
        pytest.param(lambda: crop_of(capture=Capture(centre=(2, 0))), id="looking away"),
        pytest.param(lambda: crop_of(capture=Capture(depth=4.6)), id="below the crop"),
        pytest.param(lambda: crop_of(capture=Capture(depth=-0.4)), id="above the frame"),
        pytest.param(lambda: crop_of().byteswap(), id="wrong byte order"),
        pytest.param(lambda: crop_of()[:, ::-1], id="upside down"),
    ],
)
def test_what_is_not_a_whole_cornea_is_not_traced(spoil):
    assert trace(spoil(), MEDIUM) is None
