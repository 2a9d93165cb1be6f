"""An explanation, and how it is drawn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats, Pixels

GRAD_CAM, OCCLUSION = "Grad-CAM", "occlusion"
# From no evidence to the most, evenly spaced.
RAMP = ((40, 10, 90), (150, 35, 105), (230, 90, 45), (250, 180, 30), (255, 255, 170))

Outcomes = Mapping[str, int]
"""By target, the position of the class to explain. For a number it is -1: what raises it."""

Evidence = Callable[[Floats], Mapping[str, Floats]]
"""From rows of features to, by target, how strongly each row speaks for the outcome."""


@dataclass(frozen=True)
class Explanation:
    picture: str  # the input's name
    method: str
    pixels: Pixels  # in RGB, as the member saw them
    heat: Mapping[str, Floats] = field(default_factory=dict)  # by target, from `heat_map`
    first_layer: Pixels | None = None

    def overlay(self, target: str) -> Pixels:
        """On the picture in grey, since a map's own colours would pass for heat."""
        if target not in self.heat:
            return self.pixels
        heat, stops = self.heat[target], np.linspace(0, 1, len(RAMP))
        colour = np.dstack([np.interp(heat, stops, channel) for channel in np.transpose(RAMP)])
        grey = 0.6 * np.asarray(Image.fromarray(self.pixels).convert("L"))[..., None]
        return (grey + (colour - grey) * 0.85 * np.sqrt(heat)[..., None]).astype(np.uint8)


def contrast(width: int, outcome: int) -> Floats:
    """Weights that take logits to the outcome's lead over the mean of the others."""
    weights = np.full(width, -1 / max(width - 1, 1))
    weights[outcome] = 1
    return weights


def leads(logits: Mapping[str, Floats], outcomes: Outcomes) -> dict[str, Floats]:
    """Evidence comes from logits, since probabilities stop moving once a member is sure."""
    return {
        target: rows @ contrast(rows.shape[1], outcomes[target])
        for target, rows in logits.items()
        if target in outcomes
    }


def heat_map(grid: Floats, size: int) -> Floats:
    """A coarse grid made `size` square: 1 at its peak, and 0 where it is negative."""
    image = Image.fromarray(grid.astype(np.float32)).resize((size, size), Image.Resampling.BICUBIC)
    heat = np.asarray(image).clip(0)
    return heat / max(heat.max(), np.finfo(np.float32).tiny)
