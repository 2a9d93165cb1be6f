"""Encoders, which turn each case into a row of features."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.batches import batched
from corneafed.common.plugin_loading import plugin_of, version_of
from corneafed.common.resources import Resources
from corneafed.common.spec import Variant, pack, within
from corneafed.data.cases import Case, ImageInput
from corneafed.data.exports.quantities import NUMBERS
from corneafed.features.backbone import Backbone
from corneafed.features.batching import BATCH_SIZE, map_batches
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.features.explanation.measurements import Measurement
from corneafed.features.explanation.occlusion import occlusion
from corneafed.federation.query import Notice
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

if TYPE_CHECKING:
    from torch import Tensor

    from corneafed.features.feature_extractor import FeatureExtractor


FEATURES = StateKey[dict[bytes, Floats]]("features", dict)  # by packed encoder


class Encoder(Variant):
    """A fixed function from a case to a row of features."""

    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that this encoder reads."""

    def counted(self) -> tuple[str, ...]:
        """The inputs that must pass the minimum before this encoder's Gram matrix is summed."""
        return self.inputs()

    @abstractmethod
    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        """Features `(cases, features)`, with NaN where a case lacks an input."""

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        """A heat map for each of the case's images: where a head's `evidence` comes from."""
        return []

    def well_formed(self, resources: Resources) -> bool:
        """Whether a private run may use it. One that holds arrays must check them itself."""
        return not any(isinstance(each, np.ndarray) for each in within(self))

    def measurements(self) -> list[Measurement]:
        """The quantities that its features express, if a clinician would know them."""
        return []

    def measured(self, cases: Sequence[Case], resources: Resources) -> Floats:
        """The values of its `measurements` in their own units, `(cases, measurements)`."""
        return self.encode(cases, resources)[:, [each.features[0] for each in self.measurements()]]

    def at(self, site: SiteContext) -> Floats:
        """The features `(cases, features)` of a site's cases, computed once in a run."""
        ExtractFeatures(encoders=(self,)).apply(site)
        return site.state[FEATURES][pack(self)]


class ExtractFeatures(Notice):
    """Has sites compute several encoders' features in one pass, before the queries need them."""

    kind = "measure"
    dp_safe = True

    encoders: tuple[Encoder, ...]

    def apply(self, site: SiteContext) -> None:
        known = site.state[FEATURES]
        if new := [each for each in self.encoders if pack(each) not in known]:
            batches = map_batches(
                site.cases, site.resources, lambda *args: [e.encode(*args) for e in new]
            )
            known |= zip(map(pack, new), map(np.vstack, zip(*batches, strict=True)), strict=True)


class Columns(Encoder):
    """Numeric inputs, used directly as features."""

    kind = "columns"

    columns: tuple[str, ...] = Field(min_length=1)

    def inputs(self) -> tuple[str, ...]:
        return self.columns

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        rows = [[case.number(name) for name in self.columns] for case in cases]
        return np.array(rows, dtype=float).reshape(len(cases), len(self.columns))

    def measurements(self) -> list[Measurement]:
        return [
            Measurement(name, quantity.label, quantity.unit, (position,), quantity.low < 0)
            for position, name in enumerate(self.columns)
            if (quantity := NUMBERS.get(name))
        ]


class ImageEncoder(Encoder):
    """Features of one image, cached by its content and by every setting of the encoder."""

    revision: ClassVar[int] = 1  # raise it when `extract` changes, so that old features go unused

    picture: str  # the image input's name; the field is a recipe key

    @abstractmethod
    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        """Compute features `(images, features)`, bypassing the cache."""

    def inputs(self) -> tuple[str, ...]:
        return (self.picture,)

    def blank(self) -> ImageInput:
        """A placeholder image, which gives the number of features where no case has the image."""
        return _Blank()

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        present = [index for index, case in enumerate(cases) if self.picture in case.images]
        images = [cases[index].images[self.picture] for index in present]
        rows = self._cached(images or [self.blank()], resources)
        features = np.full((len(cases), rows.shape[1]), np.nan)
        features[present] = rows[: len(present)]
        return features

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        image = case.images.get(self.picture)
        return [self.locate(image, resources, evidence)] if image else []

    def locate(self, image: ImageInput, resources: Resources, evidence: Evidence) -> Explanation:
        """The explanation of one image. The default is occlusion, which needs no gradient."""
        return occlusion(
            self.picture, image, lambda images: self.extract(images, resources), evidence
        )

    def _cached(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        settings = pack(self.model_copy(update={"picture": ""}))
        # The type is named because a cache may also hold features that were computed in bfloat16.
        method = f"{self.revision}-float32-{hashlib.sha256(settings).hexdigest()}"
        if plugin := plugin_of(self.kind):
            method += f"-{version_of(plugin)}"
        digests = [image.digest() for image in images]
        by_digest = dict(zip(digests, images, strict=True))
        known = resources.cache.get(method, by_digest)
        if new := [digest for digest in by_digest if digest not in known]:
            with resources.progress(f"Reading {self.picture}", len(new)) as advance:
                for batch in batched(new, BATCH_SIZE):
                    rows = self.extract([by_digest[digest] for digest in batch], resources)
                    fresh = dict(zip(batch, map(bytes, rows.astype("<f4")), strict=True))
                    resources.cache.put(method, fresh)
                    known |= fresh
                    advance(len(batch))
        return np.stack([np.frombuffer(known[digest], "<f4") for digest in digests])


class NetworkEncoder(ImageEncoder):
    """Each channel's mean, and optionally its std, at the last stages of a frozen network."""

    kind = "network"

    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)
    depths: int = Field(3, ge=1, le=5)  # how many of the last stages are pooled
    spread: bool = False  # whether to add standard deviations; the field is a recipe key

    def pixels(self, image: ImageInput) -> Pixels:
        """The image as the network sees it: `(size, size, 3)`."""
        return image.pixels(self.size, self.crop)

    def average(self, maps: "Tensor") -> "Tensor":
        """Pool feature maps `(images, channels, height, width)` to `(images, channels)`."""
        return maps.mean((2, 3))

    def features(self, extractor: "FeatureExtractor", batch: "Tensor") -> "Tensor":
        """Differentiable features `(images, features)` of pixels `(images, size, size, 3)`."""
        import torch

        stages = extractor.stages(batch, self.depths)
        means = [self.average(maps) for maps in stages]
        # torch.std is slow on channels-last maps, and has no gradient at zero.
        stds = (
            (self.average((maps - mean[..., None, None]).square()) + 1e-12).sqrt()
            for maps, mean in zip(stages, means, strict=True)
        )
        return torch.cat([*means, *stds] if self.spread else means, dim=1)

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        from corneafed.features.frozen_forward import frozen_extractor, rows_of

        extractor = frozen_extractor(self.backbone, resources.weights, self.size)
        return rows_of(partial(self.features, extractor), map(self.pixels, images), self.size)

    def locate(self, image: ImageInput, resources: Resources, evidence: Evidence) -> Explanation:
        from corneafed.features.explanation.grad_cam import explain_frozen
        from corneafed.features.frozen_forward import frozen_extractor

        extractor = frozen_extractor(self.backbone, resources.weights, self.size)
        features = partial(self.features, extractor)
        return explain_frozen(self.picture, self.pixels(image), extractor, features, evidence)


class _Blank:
    def digest(self) -> str:
        return "blank"

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return np.zeros((size, size, 3), np.uint8)
