"""A closed-form member as a network, which starts out giving the same outputs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools
from corneafed.common.resources import Resources
from corneafed.common.spec import OMIT_NONE
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.joined import parts_of
from corneafed.federation.query import Aggregator
from corneafed.learners.closed_form.member import LinearMember
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import Example
from corneafed.learners.gradient.classifiers import mirrored

if TYPE_CHECKING:
    from torch import nn


class FinetuneNetwork(Architecture):
    """The architecture that `Finetune` trains. Before training it gives `start`'s outputs."""

    kind = "refined"
    starts_trained = True

    start: LinearMember
    stages: int | None = Field(ge=0)
    mirror: bool
    # The inputs that training had for every class; None is taken to mean all.
    recorded: Annotated[tuple[str, ...] | None, OMIT_NONE] = None

    def inputs(self) -> tuple[str, ...]:
        return self.start.encoder.inputs()

    def guesses(self, case: Case) -> bool:
        """Only the full heads are trained further, so the start's other heads no longer apply."""
        return not all(map(case.has, self.recorded or self.inputs()))

    def prepared(self, aggregator: Aggregator, context: FitContext) -> Self:
        recorded = tuple(name for name in self.inputs() if context.targets_for([name]))
        return self.model_copy(update={"recorded": recorded})

    def images(self) -> tuple[str, ...]:
        return tuple(
            p.picture for p in parts_of(self.start.encoder) if isinstance(p, NetworkEncoder)
        )

    def example(self, case: Case, resources: Resources) -> Example:
        example = {}
        for index, part in enumerate(parts_of(self.start.encoder)):
            if isinstance(part, NetworkEncoder):
                image = case.images.get(part.picture) or part.blank()
                example[f"part {index}"] = part.pixels(image)
                example[f"lacks {index}"] = np.array([part.picture not in case.images])
            else:
                example[f"part {index}"] = part.encode([case], resources)[0].astype(np.float32)
        return example

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools:
        return self.start.unfamiliar(cases, resources)

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        return mirrored(example, rng) if self.mirror else example

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.learners.gradient.finetune_module import FinetuneModule

        return FinetuneModule(self.start, self.stages, weights)
