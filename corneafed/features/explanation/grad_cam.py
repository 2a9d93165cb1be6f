"""Grad-CAM and first-layer activations of any network. Importing this loads torch.

Each activation is multiplied by its own gradient, and not by its channel's mean gradient. The two
agree where a head reads a channel's mean, but only the first sees a head that reads its spread.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from corneafed.common.arrays import Floats, Pixels
from corneafed.features.explanation.heat import (
    GRAD_CAM,
    Evidence,
    Explanation,
    Outcomes,
    contrast,
    heat_map,
)
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.hardware import hardware

_STEP = 1e-3  # of a feature's size, in finding the slope of a head
_ACROSS, _TILE = 4, 94  # the first layer's sheet: channels a side, and the pixels of each


def of_frozen(
    name: str,
    pixels: Pixels,
    extractor: FeatureExtractor,
    features: Callable[[Tensor], Tensor],
    evidence: Evidence,
) -> Explanation:
    """Of a network under a head that is no part of it, such as a linear one or an SVM."""

    def scores() -> dict[str, Tensor]:
        (row,) = features(_batch(pixels))
        slopes = _slopes(evidence, row.detach().double().cpu().numpy())
        return {target: row @ row.new_tensor(slope) for target, slope in slopes.items()}

    return _explain([(name, pixels, extractor)], scores)[0]


def of_trained(
    names: Sequence[str], module: nn.Module, example: Mapping[str, np.ndarray], outcomes: Outcomes
) -> list[Explanation]:
    """`names` are those of the example's pictures, which go to the module's backbones in turn."""

    def scores() -> dict[str, Tensor]:
        outputs = module.eval()({key: _batch(array) for key, array in example.items()})
        return {
            target: row @ row.new_tensor(contrast(len(row), outcomes[target]))
            for target, (row,) in outputs.items()
            if target in outcomes
        }

    images = [array for array in example.values() if array.dtype == np.uint8]
    extractors: list[nn.Module] = [
        each for each in module.modules() if isinstance(each, FeatureExtractor)
    ]
    return _explain(list(zip(names, images, extractors or [module], strict=True)), scores)


def _explain(
    readers: Sequence[tuple[str, Pixels, nn.Module]], scores: Callable[[], Mapping[str, Tensor]]
) -> list[Explanation]:
    with ExitStack() as hooks, torch.enable_grad():
        watches = [_Watch(body, hooks) for _, _, body in readers]
        found = scores()
        return [
            Explanation(
                name,
                GRAD_CAM,
                _in_colour(pixels),
                {target: heat_map(watch.shares(it), len(pixels)) for target, it in found.items()},
                watch.first_layer(),
            )
            for (name, pixels, _), watch in zip(readers, watches, strict=True)
        ]


class _Watch:
    """Keeps a network's first and last maps. Middle ones mark a cone's edges, not the cone."""

    def __init__(self, body: nn.Module, hooks: ExitStack) -> None:
        self._first: Tensor | None = None
        self._last = torch.empty(0)
        for layer in body.modules():
            hooks.enter_context(layer.register_forward_hook(self._see))

    def _see(self, layer: nn.Module, inputs: Any, output: Any) -> None:
        is_map = isinstance(output, Tensor) and output.ndim == 4
        if is_map and output.shape[2] == output.shape[3] > 1 and "Pool" not in type(layer).__name__:
            self._last = output
            if self._first is None and isinstance(layer, nn.Conv2d):
                self._first = output[0].detach().clone()  # the next layer may work in place

    def first_layer(self) -> Pixels | None:
        return None if self._first is None else _sheet(self._first.float().cpu().numpy())

    def shares(self, score: Tensor) -> Floats:
        """What each place adds to the score, beyond what the average place adds.

        Many stages end in a linear layer, whose zero means nothing, so each channel is centred.
        """
        (gradients,) = torch.autograd.grad(score, self._last, retain_graph=True)
        maps = self._last.detach().float()
        shares = ((maps - maps.mean((2, 3), keepdim=True)) * gradients)[0].sum(0)
        return (shares - shares.mean()).cpu().numpy()


def _slopes(evidence: Evidence, row: Floats) -> dict[str, Floats]:
    steps = _STEP * (np.abs(row) + np.abs(row).mean())
    found = evidence(np.vstack([row, row + np.diag(steps)]))
    return {target: (each[1:] - each[0]) / steps for target, each in found.items()}


def _batch(array: np.ndarray) -> Tensor:
    """Pixels ask for a gradient, so that even a frozen network has one."""
    batch = torch.tensor(array[None].copy(), device=hardware()[0])
    return batch.float().requires_grad_() if array.dtype == np.uint8 else batch


def _in_colour(pixels: Pixels) -> Pixels:
    """A stack of slices is shown as their mean."""
    if pixels.shape[2] == 3:
        return pixels
    return pixels.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, axis=2)


def _sheet(channels: Floats) -> Pixels:
    """The channels that vary most over the picture, each from black at its least to white."""
    strongest = np.argsort(-channels.std(axis=(1, 2)))[: _ACROSS**2]
    sheet = Image.new("L", (_ACROSS * (_TILE + 2) - 2,) * 2, 255)
    for place, channel in enumerate(channels[strongest]):
        levels = np.interp(channel, np.quantile(channel, [0.01, 0.99]), [0, 255]).astype(np.uint8)
        row, column = divmod(place, _ACROSS)
        tile = Image.fromarray(levels).resize((_TILE, _TILE))
        sheet.paste(tile, (column * (_TILE + 2), row * (_TILE + 2)))
    return np.array(sheet)
