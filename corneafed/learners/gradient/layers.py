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
        # A list, since a ModuleDict rejects a target named like its attributes, such as `type`.
        self.last = nn.ModuleList(
            nn.Linear((width, *hidden)[-1], 1 if t.numeric else len(t.classes)) for t in targets
        )

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        features, outputs = self.hidden(features), {}
        for target, layer in zip(self._targets, self.last, strict=True):
            outputs[target.name] = layer(features)
            if target.numeric:  # so that a new layer starts in the middle of the scale
                outputs[target.name] = target.edges[0] + _half_range(target) * (
                    1 + outputs[target.name]
                )
        return outputs


class Chain(nn.Module):
    """Passes the batch input called `name` through a body and then the heads."""

    def __init__(self, name: str, body: nn.Module, heads: Heads) -> None:
        super().__init__()
        self._name = name
        self.body = body  # saved tensors are named after `body` and `heads`
        self.heads = heads

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.heads(self.body(inputs[self._name]))


class SoftmaxHeads(nn.Module):
    """A weight matrix for each target, as in `ProjectedMember`.

    A numeric target has two logits, whose softmax mixes the ends of its scale.
    """

    def __init__(self, name: str, targets: Sequence[Target], start: Mapping[str, Floats]) -> None:
        super().__init__()
        self._name, self._targets = name, targets
        self.weights = nn.ParameterList(torch.tensor(start[t.name]).float() for t in targets)

    def matrices(self) -> dict[str, Floats]:
        """The current weights by target, each `(columns, logits)`."""
        pairs = zip(self._targets, self.weights, strict=True)
        return {target.name: weights.detach().cpu().numpy() for target, weights in pairs}

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        outputs = {}
        for target, weights in zip(self._targets, self.weights, strict=True):
            outputs[target.name] = logits = inputs[self._name] @ weights
            if target.numeric:
                outputs[target.name] = (
                    target.edges[0] + 2 * _half_range(target) * logits.softmax(1)[:, 1:]
                )
        return outputs


def adapt_for_dp(module: nn.Module, *, whole: bool) -> None:
    """Adapt a module in place for DP-SGD.

    Heads get features of norm 1, so that one clipping bound and learning rate suit any backbone.
    Unless `whole`, backbones and convolutions are frozen: noise would swamp so many weights.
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
    """Each case's weighted loss, averaged over the targets, `(cases,)`.

    It is cross-entropy for classes. For a number it is the squared error, in units of half the
    scale's range.
    """
    losses = []
    for target in targets:
        output, label = outputs[target.name], batch.labels[target.name]
        if target.numeric:
            loss = ((output[:, 0] - label) / _half_range(target)) ** 2
        else:
            loss = nn.functional.cross_entropy(output, label.long(), reduction="none")
        losses.append(loss * batch.weights[target.name])
    return torch.stack(losses).mean(dim=0)


def _half_range(target: Target) -> float:
    return (target.edges[-1] - target.edges[0]) / 2
