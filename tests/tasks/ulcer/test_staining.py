import numpy as np
import pytest

from corneafed.common.resources import Resources
from corneafed.simulation.synthetic.ulcer import write
from corneafed.studies.registry import task_named
from corneafed.tasks.ulcer.staining import MEASUREMENTS, Staining, measure_staining

SIDE, DYE = 320, (120, 240, 60)
ROWS, COLUMNS = np.indices((SIDE, SIDE))


def photo(*discs, colour=DYE):
    """A blue cornea, with a disc of `colour` at each (row, column, radius)."""
    pixels = np.full((SIDE, SIDE, 3), (20, 50, 150), np.uint8)
    for row, column, radius in discs:
        pixels[np.hypot(ROWS - row, COLUMNS - column) < radius] = colour
    return pixels


def test_patches_are_counted_and_measured():
    found = measure_staining(photo((160, 110, 48), (160, 230, 24)))
    assert np.expm1(found["patches"]) == pytest.approx(2)
    assert found["largest_share"] == pytest.approx(0.8, abs=0.01)
    assert np.exp(found["area"]) - 0.01 == pytest.approx((48**2 + 24**2) / 160**2, rel=0.05)


def test_green_dots_count_and_a_patch_or_glare_does_not():
    dots = [(row, column, 2) for row in range(80, 240, 12) for column in range(80, 240, 12)]
    clear, dotted = measure_staining(photo()), measure_staining(photo(*dots, colour=(20, 70, 150)))
    patch = measure_staining(photo((160, 160, 50)))
    glare = measure_staining(photo(*dots[::9], colour=(255, 255, 255)))
    assert dotted["patches"] == glare["patches"] == 0
    for name in ("fine_dots", "coarse_dots"):
        assert dotted[name] > clear[name] + 2
        assert [patch[name], glare[name]] == pytest.approx([clear[name]] * 2, abs=0.1)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), DYE])
def test_a_photo_of_one_colour_has_finite_measurements(colour):
    found = measure_staining(photo((0, 0, 2 * SIDE), colour=colour))
    assert list(found) == list(MEASUREMENTS)
    assert np.isfinite(list(found.values())).all()


@pytest.mark.slow
def test_the_public_scales_are_those_of_the_synthetic_hospitals(tmp_path):
    task, encoder, cases = task_named("ulcer"), Staining(picture="image"), []
    for hospital in range(1, 5):
        write(tmp_path / str(hospital), hospital=hospital, patients=40, seed=0)
        settings = task.settings(export=tmp_path / str(hospital))
        cases += task.read(settings, targets=task.targets, rules=task.rules(), training=True).cases
    _, scores = encoder.public_scaler()(encoder.encode(cases, Resources.default()))
    assert scores.mean(axis=0) == pytest.approx(0, abs=0.15)
    assert scores.std(axis=0) == pytest.approx(1, abs=0.15)
