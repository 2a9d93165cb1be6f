"""An encoder of the fine fluorescein staining on the cornea.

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

_SURROUND = 1 / 30  # the width of the blur that each pixel is compared with, as a share of the side
_DARK, _GAIN = 12, 4  # the offset `_DARK` stops the logarithm from amplifying noise in black areas
_FOCUS = 0.2  # the std of the Gaussian pooling weights, as a share of the side


class Stain(NetworkEncoder):
    """A network's features of the local contrast in the green channel."""

    kind = "stain"

    def pixels(self, image: ImageInput) -> Pixels:
        """The local contrast of log green, which exposure and uneven light do not change."""
        from scipy.ndimage import uniform_filter

        green = np.log(super().pixels(image)[..., 1].astype(np.float32) + _DARK)
        width = 2 * round((_SURROUND * self.size - 1) / 2) + 1
        ripple = green - uniform_filter(uniform_filter(green, width), width)
        return (128 + 127 * np.tanh(_GAIN * ripple)).astype(np.uint8)[..., None].repeat(3, axis=2)

    def average(self, maps: Tensor) -> Tensor:
        """Pools feature maps with most weight at the centre, since lids and lashes ripple too."""
        offsets = (np.arange(maps.shape[2]) + 0.5) / maps.shape[2] - 0.5
        weights = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * _FOCUS**2))
        return (maps * maps.new_tensor(weights / weights.sum())).sum((2, 3))
