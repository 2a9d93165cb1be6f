"""A frozen network's own outputs as features."""

from collections.abc import Sequence

from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.data.cases import Picture
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import PictureEncoder
from corneafed.features.explanation.heat import Evidence, Explanation


class Logits(PictureEncoder):
    """For a network trained on ImageNet there are 1000."""

    kind = "logits"

    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)

    def measure(self, pictures: Sequence[Picture], bench: Workbench) -> Floats:
        from corneafed.features.frozen_forward import frozen_trunk, rows_of

        trunk = frozen_trunk(self.backbone, bench.weights, self.size, whole=True)
        pixels = (picture.pixels(self.size, self.crop) for picture in pictures)
        return rows_of(trunk, pixels, self.size)

    def locate(self, picture: Picture, bench: Workbench, evidence: Evidence) -> Explanation:
        from corneafed.features.explanation.grad_cam import of_frozen
        from corneafed.features.frozen_forward import frozen_trunk

        trunk = frozen_trunk(self.backbone, bench.weights, self.size, whole=True)
        return of_frozen(self.picture, picture.pixels(self.size, self.crop), trunk, trunk, evidence)
