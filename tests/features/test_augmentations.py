import numpy as np

from corneafed.features.augmentations import Augmentation

PIXELS = np.random.default_rng(0).integers(1, 256, (40, 40, 3), dtype=np.uint8)


def test_flips_and_a_half_rotation_only_move_pixels():
    assert np.array_equal(Augmentation()(PIXELS), PIXELS)
    assert np.array_equal(Augmentation(flip="left_right")(PIXELS), PIXELS[:, ::-1])
    assert np.array_equal(Augmentation(flip="top_bottom")(PIXELS), PIXELS[::-1])
    assert np.array_equal(Augmentation(angle=180)(PIXELS), PIXELS[::-1, ::-1])


def test_a_shrunken_image_lies_in_the_middle_of_a_black_one():
    lit = Augmentation(scale=0.5)(PIXELS).any(axis=2)
    assert lit.shape == (40, 40)
    assert lit[10:30, 10:30].sum() == lit.sum() == 400
