"""The torch modules of `CnnAndMlp`. They are kept apart so that torch loads only when needed."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from corneafed.data.cases import Target
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.learners.gradient.batch import NUMBERS, PIXELS
from corneafed.learners.gradient.layers import Heads, perceptron

_CHANNELS = (3, 16, 32, 64)
_GRID = 4  # pool to a grid, not globally, since it matters where the cornea is raised


class ThreeLayers(nn.Module):
    """A three-layer CNN from `(cases, size, size, 3)` pixels to `(cases, width)` features."""

    width = _CHANNELS[-1] * _GRID**2

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for before, after in itertools.pairwise(_CHANNELS):
            self.layers.extend([nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)])
        self.layers.extend([nn.AdaptiveAvgPool2d(_GRID), nn.Flatten()])

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels.permute(0, 3, 1, 2) / 127.5 - 1)


class Concatenated(nn.Module):
    """Heads on the concatenated features of the CNN and the MLP."""

    def __init__(
        self,
        cnn: "ThreeLayers | FeatureExtractor",
        widths: Sequence[int],
        targets: Sequence[Target],
        hidden: Sequence[int],
    ) -> None:
        """`widths` are the layer widths of the first MLP, starting with its input."""
        super().__init__()
        self.cnn = cnn
        self.mlp = perceptron(*widths)
        self.heads = Heads(self.cnn.width + widths[-1], targets, hidden)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        features = [self.cnn(inputs[PIXELS]) * inputs["has map"]]
        if NUMBERS in inputs:
            features.append(self.mlp(inputs[NUMBERS]))
        return self.heads(torch.cat(features, dim=1))
