"""A frozen network's own outputs as features."""

from collections.abc import Sequence

from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import ImageInput
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import ImageEncoder
from corneafed.features.explanation.heat import Evidence, Explanation


class Logits(ImageEncoder):
    """Encodes an image as a frozen network's logits: 1000 for one trained on ImageNet."""

    kind = "logits"

    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        from corneafed.features.frozen_forward import frozen_extractor, rows_of

        extractor = frozen_extractor(self.backbone, resources.weights, self.size, whole=True)
        pixels = (image.pixels(self.size, self.crop) for image in images)
        return rows_of(extractor, pixels, self.size)

    def locate(self, image: ImageInput, resources: Resources, evidence: Evidence) -> Explanation:
        from corneafed.features.explanation.grad_cam import explain_frozen
        from corneafed.features.frozen_forward import frozen_extractor

        extractor = frozen_extractor(self.backbone, resources.weights, self.size, whole=True)
        return explain_frozen(
            self.picture, image.pixels(self.size, self.crop), extractor, extractor, evidence
        )
