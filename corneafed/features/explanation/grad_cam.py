"""Grad-CAM and first-layer activations of any network. Importing this loads torch.

Each activation is multiplied by its own gradient (HiResCAM), not by its channel's mean gradient.
The two agree where a head reads a channel's mean, but only the first works for a head that reads
its standard deviation.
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

_STEP = 1e-3  # the relative step of the finite differences through a head
_ACROSS, _TILE = 4, 94  # the first-layer montage: tiles per side, and pixels per tile side


def explain_frozen(
    name: str,
    pixels: Pixels,
    extractor: FeatureExtractor,
    features: Callable[[Tensor], Tensor],
    evidence: Evidence,
) -> Explanation:
    """Grad-CAM of a frozen network under a head outside torch, such as a linear one or an SVM.

    The head's gradient is found by finite differences. `pixels` is `(size, size, channels)`.
    """

    def scores() -> dict[str, Tensor]:
        (row,) = features(_batch(pixels))
        slopes = _slopes(evidence, row.detach().double().cpu().numpy())
        return {target: row @ row.new_tensor(slope) for target, slope in slopes.items()}

    return _explain([(name, pixels, extractor)], scores)[0]


def explain_trained(
    names: Sequence[str], module: nn.Module, example: Mapping[str, np.ndarray], outcomes: Outcomes
) -> list[Explanation]:
    """Grad-CAM of a network that includes its heads, for each image in `example`.

    `names` are the input names of those images, in the order of the module's backbones.
    """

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
        recorders = [_MapRecorder(body, hooks) for _, _, body in readers]
        by_target = scores()
        return [
            Explanation(
                name,
                GRAD_CAM,
                _in_colour(pixels),
                {
                    target: heat_map(recorder.shares(score), len(pixels))
                    for target, score in by_target.items()
                },
                recorder.first_layer(),
            )
            for (name, pixels, _), recorder in zip(readers, recorders, strict=True)
        ]


class _MapRecorder:
    """Records a network's first and last feature maps.

    Middle maps are not used, because they highlight a cone's edges and not the cone.
    """

    def __init__(self, body: nn.Module, hooks: ExitStack) -> None:
        self._first: Tensor | None = None
        self._last = torch.empty(0)
        for layer in body.modules():
            hooks.enter_context(layer.register_forward_hook(self._record))

    def _record(self, layer: nn.Module, inputs: Any, output: Any) -> None:
        is_map = isinstance(output, Tensor) and output.ndim == 4
        if is_map and output.shape[2] == output.shape[3] > 1 and "Pool" not in type(layer).__name__:
            self._last = output
            if self._first is None and isinstance(layer, nn.Conv2d):
                self._first = output[0].detach().clone()  # the next layer may work in place

    def first_layer(self) -> Pixels | None:
        return None if self._first is None else _montage(self._first.float().cpu().numpy())

    def shares(self, score: Tensor) -> Floats:
        """How much more than average each position adds to the score: `(height, width)`.

        Each channel is centred, because many stages end in a linear layer whose zero is arbitrary.
        """
        (gradients,) = torch.autograd.grad(score, self._last, retain_graph=True)
        maps = self._last.detach().float()
        shares = ((maps - maps.mean((2, 3), keepdim=True)) * gradients)[0].sum(0)
        return (shares - shares.mean()).cpu().numpy()


def _slopes(evidence: Evidence, row: Floats) -> dict[str, Floats]:
    steps = _STEP * (np.abs(row) + np.abs(row).mean())
    by_target = evidence(np.vstack([row, row + np.diag(steps)]))
    return {target: (each[1:] - each[0]) / steps for target, each in by_target.items()}


def _batch(array: np.ndarray) -> Tensor:
    """A batch of one. Pixels require a gradient, so that even a frozen network has one."""
    batch = torch.tensor(array[None].copy(), device=hardware()[0])
    return batch.float().requires_grad_() if array.dtype == np.uint8 else batch


def _in_colour(pixels: Pixels) -> Pixels:
    """A stack of slices is shown as their mean."""
    if pixels.shape[2] == 3:
        return pixels
    return pixels.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, axis=2)


def _montage(channels: Floats) -> Pixels:
    """A montage of the channels that vary most over the image, each scaled black to white."""
    strongest = np.argsort(-channels.std(axis=(1, 2)))[: _ACROSS**2]
    montage = Image.new("L", (_ACROSS * (_TILE + 2) - 2,) * 2, 255)
    for place, channel in enumerate(channels[strongest]):
        levels = np.interp(channel, np.quantile(channel, [0.01, 0.99]), [0, 255]).astype(np.uint8)
        row, column = divmod(place, _ACROSS)
        tile = Image.fromarray(levels).resize((_TILE, _TILE))
        montage.paste(tile, (column * (_TILE + 2), row * (_TILE + 2)))
    return np.array(montage)
