"""Tells a fluorescein photo from other pictures, by the light that it was taken in.

The lamp is cobalt blue and the dye glows green, so little is red or white. A yellow filter takes
out the blue as well. Where the eye does not glow, it is dark.
"""

import numpy as np

from corneafed.common.arrays import Pixels

_LIT = 30  # of 255


def not_fluorescein(pixels: Pixels) -> str | None:
    """Why `(height, width, 3)` pixels are not such a photo, or None."""
    red, green, blue = pixels.reshape(-1, 3).T.astype(float)
    cool = np.maximum(green, blue)
    lit = np.maximum(red, cool) > _LIT
    if lit.mean() < 0.02:
        return "it is too dark"
    blue_or_green = (red < 0.85 * cool)[lit].mean()
    warm = ((red > 1.15 * cool) & (red > 100))[lit].mean()
    if blue_or_green < 0.7 or warm > 0.05 or np.quantile(green, 0.1) > 110:
        return "it is not a fluorescein photo in blue light"
    return None
