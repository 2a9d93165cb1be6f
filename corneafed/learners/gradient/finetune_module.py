"""The torch module of `FinetuneNetwork`. Importing this loads torch."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from corneafed.common.arrays import Floats
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.joined import parts_of
from corneafed.learners.closed_form.member import LinearMember


class FinetuneModule(nn.Module):
    """A `LinearMember` as a trainable module.

    Each backbone runs exactly as it does for the frozen features, with its BatchNorms fixed.
    """

    mean: Tensor
    spread: Tensor  # the std, named as in `Scaler`

    def __init__(self, start: LinearMember, stages: int | None, store: Path) -> None:
        super().__init__()
        self._parts, self._targets = parts_of(start.encoder), list(start.heads)
        # Saved tensors are named after `trunks`, so the attribute cannot be renamed.
        self.trunks = nn.ModuleDict(
            {
                str(index): FeatureExtractor(part.backbone, store, size=part.size)
                .fix_norms()
                .train_last(stages, depths=part.depths)
                for index, part in enumerate(self._parts)
                if isinstance(part, NetworkEncoder)
            }
        )
        self.register_buffer("mean", _tensor(start.scaler.mean))
        self.register_buffer("spread", _tensor(start.scaler.spread))
        self.weights = nn.ParameterList(_tensor(head.weights) for head in start.heads.values())
        self.biases = nn.ParameterList(_tensor(head.bias) for head in start.heads.values())

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        rows, gaps = zip(*(self._features(i, inputs) for i in range(len(self._parts))), strict=True)
        # Only a missing input takes the mean: a NaN from the network must reach the gate.
        missing = torch.cat(gaps, dim=1) | self.mean.isnan()
        standardised = ((torch.cat(rows, dim=1) - self.mean) / self.spread).masked_fill(missing, 0)
        heads = zip(self._targets, self.weights, self.biases, strict=True)
        return {target: standardised @ weights + bias for target, weights, bias in heads}

    def _features(self, index: int, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        part, values = self._parts[index], inputs[f"part {index}"]
        extractor = dict(self.trunks.items()).get(str(index))
        if not (isinstance(extractor, FeatureExtractor) and isinstance(part, NetworkEncoder)):
            return values, values.isnan()
        features = part.features(extractor, values)
        return features, inputs[f"lacks {index}"].expand_as(features)


def _tensor(array: Floats) -> Tensor:
    return torch.tensor(np.asarray(array, np.float32))
