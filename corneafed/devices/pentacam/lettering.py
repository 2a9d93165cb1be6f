"""Prepares a screen's print for the recogniser."""

import numpy as np
from PIL import Image

from corneafed.common.arrays import Pixels
from corneafed.devices.pentacam.layout import Box, cut

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
INKED = 150  # a pixel of `lettering` that is darker than this is part of a character
LUMA = np.array([0.299, 0.587, 0.114])  # JPEG keeps brightness sharp, and blurs colour

_FAINTEST = 30  # less contrast than this is noise


def lettering(screen: Image.Image, box: Box) -> Pixels:
    """The print in `box` as black on white, whatever its colours, with even margins. Grey."""
    grey = cut(screen, box) @ LUMA
    ink = grey - np.median(grey)
    ink *= 1 if np.sum(ink**3) > 0 else -1
    line = (255 - 255 * (ink / max(ink.max(), _FAINTEST)).clip(0, 1)).astype(np.uint8)
    rows, columns = np.nonzero(line < INKED)
    if not len(rows):
        return line
    line = line[
        max(rows.min() - 1, 0) : rows.max() + 2, max(columns.min() - 1, 0) : columns.max() + 2
    ]
    return np.pad(line, max(1, round(len(line) / 8)), constant_values=255)
