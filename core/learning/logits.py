"""A frozen network's own outputs as features."""

from collections.abc import Sequence

from pydantic import Field

from core.arrays import Floats
from core.federation.cases import Picture
from core.learning.backbone import Backbone
from core.learning.encoders import PictureEncoder
from core.learning.explanation.heat import Evidence, Explanation
from core.learning.workbench import Workbench


class Logits(PictureEncoder):
    """For a network trained on ImageNet there are 1000."""

    kind = "logits"

    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)

    def measure(self, pictures: Sequence[Picture], bench: Workbench) -> Floats:
        from core.learning.frozen import frozen_trunk, rows_of

        trunk = frozen_trunk(self.backbone, bench.weights, self.size, whole=True)
        pixels = (picture.pixels(self.size, self.crop) for picture in pictures)
        return rows_of(trunk, pixels, self.size)

    def locate(self, picture: Picture, bench: Workbench, evidence: Evidence) -> Explanation:
        from core.learning.explanation.grad_cam import of_frozen
        from core.learning.frozen import frozen_trunk

        trunk = frozen_trunk(self.backbone, bench.weights, self.size, whole=True)
        return of_frozen(self.picture, picture.pixels(self.size, self.crop), trunk, trunk, evidence)
