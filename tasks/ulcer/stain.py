"""A network's view of the fine staining on the cornea.

Punctate staining is a faint ripple in the green channel. In the colour photo it is lost beside the
blue light, the bright flakes, and the dye that pools at the lids.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.data.cases import ImageInput
from corneafed.features.encoders import NetworkEncoder

if TYPE_CHECKING:
    from torch import Tensor

_SURROUND = 1 / 30  # of the side: the blur that each pixel is compared with
_DARK, _GAIN = 12, 4  # the first keeps the noise of black parts from being stretched
_FOCUS = 0.2  # of the side: how fast a place's weight falls with its distance from the middle


class Stain(NetworkEncoder):
    kind = "stain"

    def pixels(self, picture: ImageInput) -> Pixels:
        """Local contrast of the logarithm, which no exposure or uneven light changes."""
        from scipy.ndimage import uniform_filter

        green = np.log(super().pixels(picture)[..., 1].astype(np.float32) + _DARK)
        width = 2 * round((_SURROUND * self.size - 1) / 2) + 1
        ripple = green - uniform_filter(uniform_filter(green, width), width)
        return (128 + 127 * np.tanh(_GAIN * ripple)).astype(np.uint8)[..., None].repeat(3, axis=2)

    def average(self, maps: Tensor) -> Tensor:
        """The middle counts most, since lids and lashes ripple too."""
        offsets = (np.arange(maps.shape[2]) + 0.5) / maps.shape[2] - 0.5
        weights = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * _FOCUS**2))
        return (maps * maps.new_tensor(weights / weights.sum())).sum((2, 3))
