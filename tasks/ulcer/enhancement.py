"""The published enhancement of a fluorescein photograph."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.features.augmentations import augmented
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Evidence, Explanation

_RADIUS = 1 / 8  # of the opening, as a share of the side; a smaller one erases large ulcers
_NAME = "enhancement 1"  # raise it when `enhance` changes, so that old features go unused


def enhance(pixels: Pixels) -> Pixels:
    """Take the uneven lighting out of the grey image, equalise it, and make it the V channel."""
    from skimage.morphology import disk, white_tophat

    image = Image.fromarray(pixels)
    footprint = disk(round(_RADIUS * len(pixels)), decomposition="crosses")
    detail = white_tophat(np.asarray(image.convert("L")), footprint)
    hue, saturation, _ = image.convert("HSV").split()
    value = ImageOps.equalize(Image.fromarray(detail))
    return np.array(Image.merge("HSV", (hue, saturation, value)).convert("RGB"))


class Enhanced(Encoder):
    """Another encoder's features of the enhanced photo."""

    kind = "enhanced"

    of: Encoder

    def inputs(self) -> tuple[str, ...]:
        return self.of.inputs()

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return self.of.encode([augmented(case, enhance, name=_NAME) for case in cases], resources)

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        return self.of.explain(augmented(case, enhance, name=_NAME), resources, evidence)
