"""A built network, whose weights go in and out as one vector. Importing this loads torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from corneafed.common.arrays import Floats
from corneafed.common.batches import batched
from corneafed.common.errors import CorneafedError
from corneafed.common.resources import Resources
from corneafed.common.spec import pack
from corneafed.data.cases import Case
from corneafed.features.hardware import hardware, mixed_precision, seeded
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.batch import Batch, Sample
from corneafed.learners.gradient.layers import adapt_for_dp

_EVAL_BATCH_SIZE = {"cpu": 4, "cuda": 64}


class ModelRunner:
    """Runs a network, and exposes its trained tensors as one flat weight vector.

    The vector holds the trainable parameters, then the statistics of trainable BatchNorms. Integer
    buffers are left out, so they are never averaged.
    """

    def __init__(self, spec: ModelSpec, store: Path) -> None:
        self.spec = spec
        self._device, _ = hardware()
        with seeded(spec.seed):
            self.module = spec.architecture.build(spec.targets, store)
        if spec.private:
            adapt_for_dp(self.module, whole=spec.private == "whole")
        self.module.to(self._device).to(memory_format=torch.channels_last)
        self._norms = {
            name: each
            for name, each in self.module.named_modules()
            if isinstance(each, nn.modules.batchnorm._BatchNorm)
        }
        self.parameters = {n: p for n, p in self.module.named_parameters() if p.requires_grad}
        self._tensors: dict[str, Tensor] = self.parameters | {
            name: buffer
            for prefix, norm in self._norms.items()
            if _learns(norm)
            for name, buffer in norm.named_buffers(prefix)
            if buffer.is_floating_point()
        }
        self.trainable = sum(each.numel() for each in self.parameters.values())
        self.initial = self.read()

    def read(self) -> Floats:
        """The current weight vector, `(weights,)`."""
        return torch.cat([t.detach().flatten() for t in self._tensors.values()]).cpu().numpy()

    def named(self, vector: Floats) -> dict[str, Floats]:
        """Split a weight vector, `(weights,)`, into arrays by tensor name."""
        ends = np.cumsum([tensor.numel() for tensor in self._tensors.values()])
        parts = zip(self._tensors.items(), np.split(vector, ends[:-1]), strict=True)
        return {name: part.reshape(tensor.shape) for (name, tensor), part in parts}

    @torch.no_grad()
    def load(self, arrays: Mapping[str, Floats]) -> None:
        """Set the trained tensors from arrays by name, as `named` returns them."""
        if {n: a.shape for n, a in arrays.items()} != {
            n: t.shape for n, t in self._tensors.items()
        }:
            raise CorneafedError("The weights do not fit the network that they were saved with.")
        for name, tensor in self._tensors.items():
            tensor.copy_(torch.tensor(arrays[name]))

    def batch(self, samples: Sequence[Sample]) -> Batch:
        def stack(rows: Sequence[Mapping], dtype: torch.dtype | None) -> dict[str, Tensor]:
            arrays = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            return {n: torch.from_numpy(a).to(self._device, dtype) for n, a in arrays.items()}

        return Batch(
            inputs=stack([sample.example for sample in samples], None),
            labels=stack([sample.labels for sample in samples], torch.float32),
            weights=stack([sample.weights for sample in samples], torch.float32),
        )

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        """The loss of each sample, `(samples,)`, computed as one batch."""
        batch, spec = self.batch(samples), self.spec
        return spec.architecture.loss(self.module(batch.inputs), batch, spec.targets)

    @contextmanager
    def training(self, *, norms: bool) -> Iterator[None]:
        """Enter training mode, the only one with mixed precision.

        Unless `norms`, BatchNorms use their statistics unchanged.
        """
        self.module.train()
        for norm in self._norms.values():
            norm.train(norms and _learns(norm))
        try:
            with mixed_precision():
                yield
        finally:
            self.module.zero_grad()

    @torch.no_grad()
    def losses(self, samples: Iterable[Sample]) -> Floats:
        """The loss of each sample, `(samples,)`, in evaluation mode."""
        self.module.eval()
        parts = [self.loss(group).cpu().numpy() for group in self._groups(samples)]
        return np.concatenate([np.zeros(0), *parts])

    @torch.no_grad()
    def outputs(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        """Predictions by name, `(cases, outputs)`, with NaN for a case the network cannot take."""
        self.module.eval()
        architecture, targets = self.spec.architecture, self.spec.targets
        predictions = {
            t.name: np.full((len(cases), 1 if t.numeric else len(t.classes)), np.nan)
            for t in targets
        }
        for group in self._groups(i for i, case in enumerate(cases) if self.spec.answers(case)):
            samples = [Sample(architecture.example(cases[i], resources), {}, {}) for i in group]
            raw = self.module(self.batch(samples).inputs)
            arrays = {name: each.double().cpu().numpy() for name, each in raw.items()}
            for name, rows in architecture.finish(arrays, targets).items():
                if name not in predictions:
                    predictions[name] = np.full((len(cases), *rows.shape[1:]), np.nan)
                predictions[name][group] = rows
        return predictions

    def _groups(self, items: Iterable) -> Iterator[list]:
        return batched(items, _EVAL_BATCH_SIZE[self._device.type])


def _learns(norm: nn.Module) -> bool:
    return all(parameter.requires_grad for parameter in norm.parameters())


_built: dict[tuple[bytes, Path], ModelRunner] = {}


def runner_for(spec: ModelSpec, store: Path, *, cache_size: int = 1) -> ModelRunner:
    """A runner from this process's cache, which holds up to `cache_size` of them.

    Simulated sites share the cache, so load weights before each use.
    """
    key = pack(spec), store
    if key not in _built:
        while len(_built) >= cache_size:
            del _built[next(iter(_built))]
        _built[key] = ModelRunner(spec, store)
    return _built[key]
