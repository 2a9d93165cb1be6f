"""Parts from which architectures are built. Importing this loads torch."""

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.learners.gradient.batch import Batch


class Heads(nn.Module):
    """Hidden layers that the targets share, then a linear layer for each."""

    def __init__(self, width: int, targets: Sequence[Target], hidden: Sequence[int] = ()) -> None:
        super().__init__()
        self._targets = targets
        self.hidden = perceptron(width, *hidden)
        # A list, since a target may be called `type`, which a module already has.
        self.last = nn.ModuleList(
            nn.Linear((width, *hidden)[-1], 1 if t.numeric else len(t.classes)) for t in targets
        )

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        features, outputs = self.hidden(features), {}
        for target, layer in zip(self._targets, self.last, strict=True):
            outputs[target.name] = layer(features)
            if target.numeric:  # so that a new layer starts in the middle of the scale
                outputs[target.name] = target.edges[0] + _half(target) * (1 + outputs[target.name])
        return outputs


class Chain(nn.Module):
    """One of a batch's inputs, through a body and then the heads."""

    def __init__(self, name: str, body: nn.Module, heads: Heads) -> None:
        super().__init__()
        self._name = name
        self.body = body
        self.heads = heads

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.heads(self.body(inputs[self._name]))


class SoftmaxHeads(nn.Module):
    """A matrix for each target. A numeric one has two logits, which mix the ends of its scale."""

    def __init__(self, name: str, targets: Sequence[Target], start: Mapping[str, Floats]) -> None:
        super().__init__()
        self._name, self._targets = name, targets
        self.weights = nn.ParameterList(torch.tensor(start[t.name]).float() for t in targets)

    def matrices(self) -> dict[str, Floats]:
        pairs = zip(self._targets, self.weights, strict=True)
        return {target.name: weights.detach().cpu().numpy() for target, weights in pairs}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = {}
        for target, weights in zip(self._targets, self.weights, strict=True):
            outputs[target.name] = logits = inputs[self._name] @ weights
            if target.numeric:
                outputs[target.name] = (
                    target.edges[0] + 2 * _half(target) * logits.softmax(1)[:, 1:]
                )
        return outputs


def for_noise(module: nn.Module, *, whole: bool) -> None:
    """Heads get features of length 1, so that one clipping bound and rate suit any backbone.

    Unless `whole`, backbones and convolutions are frozen: so many weights drown in noise.
    """
    for each in module.modules():
        if isinstance(each, Heads):
            each.register_forward_pre_hook(lambda _, given: nn.functional.normalize(given[0]))
        elif not whole and isinstance(each, FeatureExtractor | nn.Conv2d):
            each.requires_grad_(False)


def perceptron(*widths: int) -> nn.Sequential:
    """A linear layer and a ReLU from each width to the next."""
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


def target_loss(outputs: dict[str, Tensor], batch: Batch, targets: Sequence[Target]) -> Tensor:
    """Cross-entropy, or the squared error in halves of the scale, averaged over the targets."""
    losses = []
    for target in targets:
        output, label = outputs[target.name], batch.labels[target.name]
        if target.numeric:
            loss = ((output[:, 0] - label) / _half(target)) ** 2
        else:
            loss = nn.functional.cross_entropy(output, label.long(), reduction="none")
        losses.append(loss * batch.weights[target.name])
    return torch.stack(losses).mean(dim=0)


def _half(target: Target) -> float:
    return (target.edges[-1] - target.edges[0]) / 2
