"""The interfaces between learners and evaluation: what a learner receives and returns."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Variant
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.results import ReportItem
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.federation.minimum.coordinator import CellCounts
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import PATIENTS

Cell = str | float | None


class Predictor(Variant):
    """One trained member. It is stored in `model/`, so its fields are part of that format."""

    @abstractmethod
    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        """By target, predictions `(cases, outputs)`, as in `Predictions`."""

    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that this member reads."""

    @abstractmethod
    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        """One explanation for each image that this member reads and the case has."""

    def encoders(self) -> list[Encoder]:
        """The encoders whose features `logits` takes. A network that reads pixels has none."""
        return []

    def logits(self, features: Sequence[Floats]) -> dict[str, Floats]:
        """By target, `(rows, outputs)`, from one array `(rows, features)` for each encoder."""
        return {}

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools | None:
        """A mask `(cases,)` of out-of-distribution inputs, or None if the member cannot tell."""
        return None


class Preprocessor(Variant):
    """A trained first stage, which makes the members' inputs. It is stored in `model/` too."""

    @abstractmethod
    def prepare(self, cases: Sequence[Case], resources: Resources) -> Sequence[Case]:
        """The same cases in the same order, with whichever inputs could be derived added."""

    @abstractmethod
    def columns(self, cases: Sequence[Case], resources: Resources) -> Sequence[dict[str, Cell]]:
        """The columns that `predict` adds to each case's row."""


@dataclass(frozen=True)
class FitContext:
    """What a learner knows about the run that it is fitting, at the coordinator."""

    cell_counts: CellCounts
    folding: FoldScheme
    resources: Resources
    seed: int
    checkpoints: Path | None = None  # where training saves each round, and resumes from
    # In a private run, by purpose: the noise's standard deviation in a total, over the bound.
    noise: Mapping[str, float] = field(default_factory=dict)
    reference: Sequence[Case] = ()  # in a private run: cases that belong to no patient
    pretrained: bool = False  # an earlier stage learnt from the training folds
    apply_minimum: Callable[[], CellCounts] | None = None  # again, from the study's own classes

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.cell_counts.targets

    @property
    def patients(self) -> float:
        """How many training patients have a label, on average over the targets."""
        return float(np.mean([self.cell_counts.patients(t.name).sum() for t in self.targets]))

    def deviation(self, query: Statistic[Any]) -> float:
        """The standard deviation of the noise in each element of the query's total."""
        return self.noise[bound.purpose] * bound.norm if (bound := query.bound()) else 0.0

    def class_weights(self, target: str, inputs: Iterable[str] = (PATIENTS,)) -> Floats:
        """Weights `(classes,)` that balance the classes among the patients who have `inputs`."""
        patients = np.max([self.cell_counts.patients(target, name) for name in inputs], axis=0)
        return patients.mean() / np.maximum(patients, 1)

    def targets_for(self, inputs: Iterable[str]) -> tuple[str, ...]:
        """The targets that a member with these inputs can learn."""
        names = tuple(inputs)
        return tuple(t.name for t in self.targets if self.cell_counts.covers(t, names))


@dataclass(frozen=True)
class Fitted:
    """What a learner returns: the trained members, and what to say about them in the report."""

    members: dict[str, Predictor]
    targets: dict[str, tuple[str, ...]]  # by target, the members that predict it
    notes: tuple[str, ...] = ()
    exhibits: tuple[ReportItem, ...] = ()
    preparer: Preprocessor | None = None
    prior_only: tuple[str, ...] = ()  # targets whose prior-only predictions the sites hold
    last_fit: FitContext | None = None  # its patients and folds, if the learner made one

    @staticmethod
    def of(
        members: Mapping[str, Predictor],
        learned: Mapping[str, Collection[str]],
        context: FitContext,
        inputs: Mapping[str, Collection[str]] = {},
    ) -> "Fitted":
        """Index the members by target, with a note for each that could not be trained.

        `learned` gives the targets of every member of the recipe, trained or not. A member gets no
        note if no patient has any of its `inputs`: an export of indices does not lack its maps.
        """
        counts = context.cell_counts
        absent = {
            member
            for member, own in inputs.items()
            if not any(counts.patients(t.name, name).any() for t in context.targets for name in own)
        }
        targets = {
            t.name: tuple(m for m in members if t.name in learned[m]) for t in context.targets
        }
        notes = [
            f"{target}: the {name} member was not trained, for want of patients with its inputs."
            for target, trained in targets.items()
            for name in learned
            if name not in trained and not (members and name in absent)
        ]
        return Fitted(dict(members), targets, tuple(notes))
