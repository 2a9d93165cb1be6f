import numpy as np
import pytest
from PIL import Image
from scipy.stats import skew

from corneafed.tasks.ulcer.handcrafted import colour, texture


def test_stripes_have_contrast_across_and_none_along():
    stripes = Image.fromarray(np.tile(np.uint8([0, 80]), (8, 4)))  # ten grey levels apart
    features = texture(stripes)
    assert len(features) == 24
    assert features[:4] == pytest.approx([100, 100, 0, 100])


def test_colour_moments_by_hand():
    pixels = np.zeros((2, 2, 3), np.uint8)
    pixels[0, 0, 0] = 200
    features = colour(Image.fromarray(pixels))
    assert len(features) == 36
    red = pixels[..., 0].ravel()
    assert features[:8] == pytest.approx([50, red.std(), 0.811278, skew(red), 0, 0, 0, 0])
