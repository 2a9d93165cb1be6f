"""A site's cases as training samples for one member."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.data.folds import VALIDATION
from corneafed.federation.site_context import SiteContext
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.batch import Example, Sample
from corneafed.learners.gradient.settings import Training

CACHE_BYTES = 512 * 2**20  # 3,500 images of 224 pixels; any more are decoded at each use


class TrainConfig(Spec):
    """How one member is to be trained. It does not change between rounds."""

    member: str
    spec: ModelSpec = Field(alias="blueprint")
    training: Training
    class_weights: dict[str, Floats]  # by target, (classes,)
    half: int | None = Field(None, ge=0, le=1)  # train on this `half_of` only; None for all


def half_of(patient: str) -> int:
    """Assign a patient to half 0 or 1, by a hash of their id."""
    return hashlib.sha256(patient.encode()).digest()[0] % 2


class Examples:
    """A site's samples for one member, indexed by the case's position at the site.

    `training` and `validation` hold the positions of the usable cases. Decoded examples are cached,
    up to `CACHE_BYTES`.
    """

    def __init__(self, site: SiteContext, config: TrainConfig) -> None:
        self.config = config
        self.patients = site.patients
        self.resources = site.resources
        self._cases = site.cases
        self._cache: dict[int, Example] = {}
        self._free_bytes = CACHE_BYTES
        self._labels: dict[str, Floats] = {}
        self._weights: dict[str, Floats] = {}
        usable = np.array([config.spec.architecture.learns_from(c) for c in site.cases], bool)
        for target in config.spec.targets:
            name, known = target.name, site.labelled(target.name)
            classes = np.where(known, site.classes(name), 0)
            if target.numeric:
                self._labels[name] = np.where(known, site.values(name), 0)
                self._weights[name] = known.astype(float)
            else:
                self._labels[name] = classes.astype(float)
                self._weights[name] = known * config.class_weights[name][classes]
        if self._weights:
            usable &= np.any(list(self._weights.values()), axis=0)
        in_half = np.array([config.half in (None, half_of(c.patient)) for c in site.cases], bool)
        self.training: Ints = np.flatnonzero(usable & site.training & in_half)
        self.validation: Ints = np.flatnonzero(usable & site.within([VALIDATION]))

    def __getitem__(self, index: int) -> Sample:
        return Sample(
            self._example(index),
            {target: labels[index] for target, labels in self._labels.items()},
            {target: weights[index] for target, weights in self._weights.items()},
        )

    def _example(self, index: int) -> Example:
        if index in self._cache:
            return self._cache[index]
        example = self.config.spec.architecture.example(self._cases[index], self.resources)
        if (size := sum(array.nbytes for array in example.values())) <= self._free_bytes:
            self._cache[index] = example
            self._free_bytes -= size
        return example

    @cached_property
    def train_samples(self) -> Sequence[Sample]:
        """The samples of one epoch, including any that SMOTE adds."""
        samples = _Selection(self, self.training)
        if self.config.training.balance == "weights":
            return samples
        from corneafed.learners.gradient.smote import oversampled

        return oversampled(list(samples), self.config.class_weights, self.config.spec.seed)


class _Selection(Sequence[Sample]):
    def __init__(self, examples: Examples, cases: Ints) -> None:
        self._examples = examples
        self._cases = cases

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: int) -> Sample:  # type: ignore[override]
        return self._examples[self._cases[index]]
