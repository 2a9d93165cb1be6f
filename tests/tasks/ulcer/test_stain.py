from unittest.mock import Mock

import numpy as np
import pytest
import torch

from corneafed.tasks.ulcer.stain import Stain

STAIN = Stain(picture="image", backbone="resnet18", size=300)


def network_input(green, blue=200):
    photo = np.dstack([0 * green, green, 0 * green + blue]).astype(np.uint8)
    return STAIN.pixels(Mock(pixels=Mock(return_value=photo)))[..., 0].astype(int)


@pytest.mark.parametrize("exposure", [0.5, 1, 2])
def test_a_faint_dot_stands_out_at_any_exposure_and_uneven_light_does_not(exposure):
    green = np.tile(np.linspace(60, 100, 300), (300, 1))
    green[150:152, 150:152] *= 1.2
    contrast = network_input(exposure * green)
    assert contrast[150, 150] > 180
    assert np.abs(contrast[:100] - 128).max() < 12


def test_the_blue_light_is_ignored():
    green, blue = np.random.default_rng(0).integers(0, 255, (2, 300, 300))
    assert np.array_equal(network_input(green, blue), network_input(green))


def test_the_middle_counts_for_more_than_a_corner_and_the_weights_add_to_one():
    weights = STAIN.average(torch.eye(49).reshape(1, 49, 7, 7)).reshape(7, 7)
    assert weights.sum() == pytest.approx(1)
    assert weights[3, 3] > 50 * weights[0, 0]
