"""Any backbone behind one interface, from 8-bit pixels to features. Importing this loads torch."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from corneafed.common.errors import InputError
from corneafed.features.backbone import Backbone
from corneafed.features.hardware import precision
from corneafed.features.model_zoo import build, without_last_layer

_WITHOUT_MAPS = torchvision.models.VisionTransformer, torchvision.models.SwinTransformer
_maps: ContextVar[dict[int, Tensor]] = ContextVar("maps")  # by height; one for each thread


def load_network(backbone: Backbone, store: Path) -> nn.Module:
    return build(backbone.name, backbone.read(store))


class FeatureExtractor(nn.Module):
    """A backbone that takes pixels `(images, height, width, channels)` in the range 0 to 255.

    It normalises them itself, and computes in float32 except under `mixed_precision`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: Backbone, store: Path, *, size: int, channels: int = 3, whole: bool = False
    ) -> None:
        """With `whole`, the classifier layer is kept and the features are its logits."""
        super().__init__()
        network = load_network(backbone, store)
        self.network: Any = (network if whole else without_last_layer(network)).eval()
        self.tap = nn.Identity()  # where an explanation's hook sees the stages that a head reads
        self._shape = (1, size, size, channels)
        config = timm.data.resolve_model_data_config(self.network)
        for key in ("mean", "std"):
            values = 255 * torch.tensor(config[key]).view(3, 1, 1)
            self.register_buffer(key, values if channels == 3 else values.mean())
        if channels != 3:
            first = next(m for m in self.network.modules() if isinstance(m, nn.Conv2d))
            first.weight = nn.Parameter(timm.models.adapt_input_conv(channels, first.weight.data))
            first.in_channels = channels
        if not hasattr(self.network, "forward_intermediates"):
            for block in _blocks(self.network):
                block.register_forward_hook(_keep_map)
        try:
            resize = getattr(self.network, "set_input_size", None)
            if resize and config["input_size"][1] != size:
                resize(img_size=(size, size))
            with torch.no_grad():
                self.width: int = self(self._probe).shape[1]
        except (AssertionError, RuntimeError) as error:  # how both libraries refuse a size
            raise InputError(
                f"{backbone.name} cannot take images of {size} pixels; "
                f"it was made for {config['input_size'][1]}."
            ) from error

    def forward(self, pixels: Tensor) -> Tensor:
        """Features `(images, self.width)`."""
        with self._computing(pixels) as batch:
            return self.network(batch).float()

    def stages(self, pixels: Tensor, depths: int | None = None) -> list[Tensor]:
        """Feature maps `(images, channels, height, width)` of the last `depths` stages, or all."""
        with self._computing(pixels) as batch:
            if hasattr(self.network, "forward_intermediates"):
                maps = self.network.forward_intermediates(batch, intermediates_only=True)
            elif isinstance(self.network, _WITHOUT_MAPS):
                maps = [self.network(batch)[..., None, None]]
            else:
                self.network(batch)
                maps = list(_maps.get().values())
        return [self.tap(each.float()) for each in maps[-(depths or 0) :]]

    def before_last(self, pixels: Tensor, depths: int) -> list[Tensor]:
        """The maps of the `depths` stages before the last. timm's networks skip the last stage."""
        if not hasattr(self.network, "forward_intermediates"):
            return self.stages(pixels, depths + 1)[:-1]
        with self._computing(pixels) as batch:
            wanted = list(range(-depths - 1, -1))
            maps = self.network.forward_intermediates(
                batch, indices=wanted, stop_early=True, intermediates_only=True
            )
        return [each.float() for each in maps]

    def train_last(self, stages: int | None, *, depths: int | None = None) -> Self:
        """Make only the last `stages` trainable (None for all), and only what the output uses.

        The output is the maps of the last `depths` stages if given, or else the row of features.
        """
        with torch.enable_grad():
            trained = self._parameters_used_by(
                self.stages(self._probe, depths) if depths else [self(self._probe)]
            )
            if stages is not None:
                maps = self.stages(self._probe)
                trained -= self._parameters_used_by(maps[: max(len(maps) - stages, 0)])
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in trained and stages != 0)
        return self

    @torch.no_grad()
    def fix_norms(self) -> Self:
        """Freeze each BatchNorm, and fold it into the convolution before if the output is kept."""
        folded = copy.deepcopy(self.network)
        for parent in folded.modules():
            for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
                if (
                    isinstance(conv, nn.Conv2d)
                    and isinstance(norm, nn.BatchNorm2d)
                    and conv.out_channels == norm.num_features
                ):
                    setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                    # timm keeps the activation inside the norm.
                    setattr(parent, second, getattr(norm, "act", nn.Identity()))
        probe = self._normalised(self._probe)
        expected = self.network(probe)
        if (folded(probe) - expected).norm() < 1e-3 * expected.norm():
            self.network = folded
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)
        return self

    @cached_property
    def _probe(self) -> Tensor:
        return torch.randint(256, self._shape, generator=torch.Generator().manual_seed(0))

    def _normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2) - self.mean) / self.std

    @contextmanager
    def _computing(self, pixels: Tensor) -> Iterator[Tensor]:
        dtype = precision(pixels.device)
        token = _maps.set({})
        try:
            with torch.autocast(pixels.device.type, torch.bfloat16, enabled=dtype != torch.float32):
                yield self._normalised(pixels).to(dtype)
        finally:
            _maps.reset(token)

    def _parameters_used_by(self, outputs: Sequence[Tensor]) -> set[str]:
        """The trainable parameters that these outputs depend on."""
        waiting: list[Any] = [each.grad_fn for each in outputs]
        seen = set()
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]
        reached = {id(node.variable) for node in seen if hasattr(node, "variable")}
        return {name for name, each in self.network.named_parameters() if id(each) in reached}


def _blocks(network: nn.Module) -> Iterator[nn.Module]:
    for child in network.children():
        yield from _blocks(child) if isinstance(child, nn.Sequential | nn.ModuleList) else [child]


def _keep_map(block: nn.Module, inputs: Any, output: Any) -> None:
    """A stage ends with the last block at each resolution. Pooling alone is not a stage."""
    is_map = isinstance(output, Tensor) and output.ndim == 4
    if is_map and "Pool" not in type(block).__name__:
        maps = _maps.get({})
        if output.shape[2] in maps or next(block.parameters(), None) is not None:
            maps[output.shape[2]] = output
