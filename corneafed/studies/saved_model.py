"""A trained model, and the folder that holds it: JSON and safetensors, never pickle."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from safetensors import SafetensorError

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.files import write_atomic
from corneafed.common.plugin_loading import Versions
from corneafed.common.resources import Resources
from corneafed.common.spec import OMIT_NONE, Spec, find, framed, join, split
from corneafed.data.cases import Case, Target
from corneafed.evaluation.analyses.calibration import risks
from corneafed.evaluation.analyses.operating_point import OperatingThreshold
from corneafed.evaluation.appearance import Appearance, unlike_training
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import Predictor, Preprocessor
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.features.backbone import Backbone
from corneafed.features.batching import map_batches
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.federation.dp.accounting import Budget
from corneafed.studies.plugin_use import usable_model
from corneafed.studies.registry import registry, task_of
from corneafed.studies.vouching import exclude_unfamiliar, exclude_unlike, withhold
from corneafed.tasks.base import TaskRules
from corneafed.tasks.declared.declaration import Declaration

FORMAT = 2
DESCRIPTION, TENSORS, BACKBONES = "model.json", "model.safetensors", "backbones"


class Model(Spec):
    """A trained ensemble, with the preprocessing and thresholds that prediction needs."""

    format: Literal[2] = 2
    version: str
    task: str
    declaration: Annotated[Declaration | None, OMIT_NONE] = None  # see `registry.task_of`
    plugins: Annotated[Versions | None, OMIT_NONE] = None  # that it was trained with, and needs
    synthetic: bool
    privacy: Budget | None = None
    rules: TaskRules
    measures: bool = True  # whether it was trained with the inputs that `Task.measure` adds
    reconciles: bool = False  # whether it applies `Task.reconciled`; older models do not
    targets: tuple[Target, ...]
    # For evaluation: the targets as the job declared them, and the new names of merged classes.
    declared: tuple[Target, ...] = ()
    renamed: dict[str, dict[str, str]] = {}
    sites: tuple[str, ...] = ()
    preparer: Preprocessor | None = None
    members: dict[str, Predictor]
    fusions: dict[str, Fusion]
    guarded: tuple[str, ...] = ()  # members whose prediction is dropped on an unfamiliar input
    appearances: dict[str, Appearance] = {}  # by input, of the pictures that members read
    normal_ranges: dict[str, tuple[float, float]] = {}  # by measurement, of the first class
    # By target:
    thresholds: dict[str, float] = {}  # if numeric, the cut-off for deciding on the top band
    prevalence: dict[str, tuple[float, ...]] = {}  # if calibrated, each class's training share
    flags: dict[str, OperatingThreshold] = {}  # if the job asked for a sensitivity

    def inputs(self) -> tuple[str, ...]:
        """Return the names of the inputs that its members read."""
        return tuple(
            dict.fromkeys(name for each in self.members.values() for name in each.inputs())
        )

    def votes(self, cases: Sequence[Case], resources: Resources) -> MemberPredictions:
        """Return each member's predictions, by target and member, of shape `(cases, outputs)`."""
        return MemberPredictions.concatenate(map_batches(cases, resources, self._votes))

    def _votes(self, cases: Sequence[Case], resources: Resources) -> MemberPredictions:
        task, votes = task_of(self), MemberPredictions()
        given = task.given(self.inputs())
        votes.rejected = [
            {name: why for name, why in task.rejections(case, resources).items() if name in given}
            for case in cases
        ]
        cases = list(map(task.without, cases, votes.rejected))
        if self.preparer is not None:
            cases = self.preparer.prepare(cases, resources)
        for name, member in self.members.items():
            for target, outputs in member.predict(cases, resources).items():
                votes.add(target, name, outputs)
            if name in self.guarded and (mask := member.unfamiliar(cases, resources)) is not None:
                votes.unfamiliar[name] = mask
        if votes.unfamiliar:
            exclude_unfamiliar(votes, self.members, task)
        vouched = np.array([task.vouches(case, resources) for case in cases], dtype=bool)
        unlike = unlike_training(self.appearances, cases, resources)
        unlike |= {name: unlike[name] & ~vouched for name in unlike.keys() - task.added.inputs}
        exclude_unlike(votes, self.members, self.fusions, unlike)
        withhold(votes, self.members, task, cases)
        return votes

    def fuse(self, votes: MemberPredictions) -> dict[str, Floats]:
        """Return the ensemble's predictions by target, `(cases, outputs)`, with NaN if withheld.

        Probabilities assume equally common classes, so their argmax is a balanced decision.
        """
        fused = {target: fusion(votes.trusted(target)) for target, fusion in self.fusions.items()}
        for rows in fused.values():
            rows[[index for index, reason in enumerate(votes.withheld) if reason]] = np.nan
        return task_of(self).reconciled(self.targets, fused) if self.reconciles else fused

    def outcomes(self, classes: Mapping[str, object]) -> Outcomes:
        """Return the position of the class that `classes` names for each target; -1 if numeric."""
        return {
            t.name: -1 if t.numeric else list(t.classes).index(str(classes[t.name]))
            for t in self.targets
            if classes.get(t.name) is not None
        }

    def explain(
        self, case: Case, resources: Resources, classes: Mapping[str, object]
    ) -> dict[str, list[Explanation]]:
        """Return each member's explanations of one case.

        They show the evidence for the class that `classes` names for each target, or for a higher
        value of a numeric target.
        """
        outcomes, task = self.outcomes(classes), task_of(self)
        case = task.without(case, task.rejections(case, resources))
        if self.preparer is not None:
            (case,) = self.preparer.prepare([case], resources)
        by_member = {
            name: each.explain(case, resources, outcomes) for name, each in self.members.items()
        }
        return {name: explanations for name, explanations in by_member.items() if explanations}

    def risks(self, target: str, probabilities: Floats) -> Floats | None:
        """Reweight `probabilities`, of shape `(..., classes)`, to the training prevalence.

        Returns None if the model was not calibrated for `target`.
        """
        return risks(probabilities, self.prevalence[target]) if target in self.prevalence else None

    def save(self, folder: Path, *, weights: Path) -> None:
        """Write the model, and copy its backbones from `weights` so that it needs no download."""
        for backbone in find(self, Backbone):
            backbone.copy_weights(weights, folder / BACKBONES)
        text, tensors = split(self, indent=1)
        write_atomic(folder / TENSORS, tensors)
        write_atomic(folder / DESCRIPTION, text.encode())


def model_folder(path: Path) -> Path:
    """Return `path` if it is a model's folder, or its `model/` if it is a run's."""
    for folder in (path, path / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    inside = sorted(str(file.parent) for file in path.glob(f"*/model/{DESCRIPTION}"))
    advice = f" Name one of {', '.join(inside)}." if inside else ""
    raise InputError(f"{path} is not a model: it has no {DESCRIPTION}.{advice}")


def packed(folder: Path) -> bytes:
    """Return the model's two files as one message. Backbones appear only as hashes."""
    return framed((folder / DESCRIPTION).read_bytes(), (folder / TENSORS).read_bytes())


def fingerprint(folder: Path) -> str:
    """Return the SHA-256 that identifies the saved model."""
    return hashlib.sha256(packed(folder)).hexdigest()


def load_model(folder: Path) -> Model:
    """Load a saved model. Raises `InputError` if it is damaged or in a newer format."""
    try:
        text = (folder / DESCRIPTION).read_bytes()
        if (stored := json.loads(text)["format"]) > FORMAT:
            raise InputError(f"{folder} has model format {stored}: upgrade corneafed to read it.")
        return join(Model, text, (folder / TENSORS).read_bytes(), registry(), usable_model)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged: {error}") from error
