"""An explanation, and how it is drawn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats, Pixels

GRAD_CAM, OCCLUSION = "Grad-CAM", "occlusion"
# The colour map: evenly spaced RGB stops, from no evidence to the most.
RAMP = ((40, 10, 90), (150, 35, 105), (230, 90, 45), (250, 180, 30), (255, 255, 170))

Outcomes = Mapping[str, int]
"""By target, the index of the class to explain. For a numeric target, -1: what raises the value."""

Evidence = Callable[[Floats], Mapping[str, Floats]]
"""Maps features `(rows, features)` to each target's support for its outcome, `(rows,)`."""


@dataclass(frozen=True)
class Explanation:
    """The heat maps of one member for one image."""

    image: str  # the name of the input
    method: str
    pixels: Pixels  # `(size, size, 3)` in RGB, as the member saw them
    heat: Mapping[str, Floats] = field(default_factory=dict)  # by target: `(size, size)`, 0 to 1
    first_layer: Pixels | None = None  # a greyscale montage of the first convolution's activations

    def overlay(self, target: str) -> Pixels:
        """The target's heat map drawn over the image, in RGB: `(size, size, 3)`.

        The image is turned grey, since a corneal map's own colours would be mistaken for heat.
        """
        if target not in self.heat:
            return self.pixels
        heat, stops = self.heat[target], np.linspace(0, 1, len(RAMP))
        colour = np.dstack([np.interp(heat, stops, channel) for channel in np.transpose(RAMP)])
        grey = 0.6 * np.asarray(Image.fromarray(self.pixels).convert("L"))[..., None]
        return (grey + (colour - grey) * 0.85 * np.sqrt(heat)[..., None]).astype(np.uint8)


def contrast(width: int, outcome: int) -> Floats:
    """Weights `(width,)` that give the outcome's logit minus the mean of the other logits."""
    weights = np.full(width, -1 / max(width - 1, 1))
    weights[outcome] = 1
    return weights


def leads(logits: Mapping[str, Floats], outcomes: Outcomes) -> dict[str, Floats]:
    """By target, the outcome's lead `(rows,)` over the other logits `(rows, outputs)`.

    Evidence comes from logits, because probabilities saturate once a member is confident.
    """
    return {
        target: rows @ contrast(rows.shape[1], outcomes[target])
        for target, rows in logits.items()
        if target in outcomes
    }


def heat_map(grid: Floats, size: int) -> Floats:
    """Upsample a coarse grid to `(size, size)`: 1 at its peak, and 0 where it is negative."""
    image = Image.fromarray(grid.astype(np.float32)).resize((size, size), Image.Resampling.BICUBIC)
    heat = np.asarray(image).clip(0)
    return heat / max(heat.max(), np.finfo(np.float32).tiny)
