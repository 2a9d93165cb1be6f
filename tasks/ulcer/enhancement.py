"""The published image enhancement for fluorescein photographs."""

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
_NAME = "enhancement 1"  # increment when `enhance` changes, to invalidate cached features


def enhance(pixels: Pixels) -> Pixels:
    """Enhances a `(size, size, 3)` photo, keeping its shape.

    A top-hat filter removes uneven lighting from the grey image, which is then equalised and used
    as the V channel of HSV.
    """
    from skimage.morphology import disk, white_tophat

    image = Image.fromarray(pixels)
    footprint = disk(round(_RADIUS * len(pixels)), decomposition="crosses")
    detail = white_tophat(np.asarray(image.convert("L")), footprint)
    hue, saturation, _ = image.convert("HSV").split()
    value = ImageOps.equalize(Image.fromarray(detail))
    return np.array(Image.merge("HSV", (hue, saturation, value)).convert("RGB"))


class Enhanced(Encoder):
    """Applies the encoder `of` to the enhanced photo."""

    kind = "enhanced"

    of: Encoder

    def inputs(self) -> tuple[str, ...]:
        return self.of.inputs()

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return self.of.encode([augmented(case, enhance, name=_NAME) for case in cases], resources)

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        return self.of.explain(augmented(case, enhance, name=_NAME), resources, evidence)
