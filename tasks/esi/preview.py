"""Draws the traced surfaces on a scan's slices, so that a person can confirm them."""

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.devices.casia2.scan import Scan
from corneafed.devices.casia2.volume import MERIDIANS, read_crop, to_pixels

_COLOURS = (230, 159, 0), (86, 180, 233)  # of the front and the back
_DOT, _DOT_EVERY = 4, 12  # pixels; the edge stays visible between the dots


def slices(scan: Scan, size: int) -> dict[str, Pixels]:
    """One `(size, size, 3)` image per frame, by caption, with the surfaces as dotted lines."""
    layout, angles = scan.layout, MERIDIANS[list(scan.frames)]
    grey = to_pixels(read_crop(scan.path, layout, scan.frames), size).transpose(2, 0, 1)
    tiles = grey[..., None].repeat(3, axis=-1)
    if scan.surfaces:
        across = layout.across()[layout.columns]
        columns = np.arange(_DOT, size - _DOT, _DOT_EVERY)
        at = np.interp(columns * len(across) / size - 0.5, range(len(across)), across)
        x, y = np.outer(np.cos(angles), at), np.outer(np.sin(angles), at)
        for depths, colour in zip(scan.surfaces.depths(x, y), _COLOURS, strict=True):
            rows = np.rint(depths * size / (layout.rows.stop * layout.row_mm)).astype(int)
            frame, dot = np.nonzero((rows >= _DOT) & (rows < size - _DOT))
            for down, along in np.array(list(np.ndindex(_DOT, _DOT))) - _DOT // 2:
                tiles[frame, rows[frame, dot] + down, columns[dot] + along] = colour
    return {f"slice {frame + 1}": tile for frame, tile in zip(scan.frames, tiles, strict=True)}
