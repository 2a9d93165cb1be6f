"""What the coordinator and the sites agree on before any sum, and the messages that carry it."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from corneafed.common import migrations
from corneafed.common.blobs import BlobRef, Sha256
from corneafed.common.spec import Registry, Spec, Variant, find, pack, unpack
from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.fusion import FusionSearch
from corneafed.features.backbone import Backbone
from corneafed.federation.dp.accounting import Budget, NoisePlan
from corneafed.federation.file_transfer import FileChunk, FileManifest
from corneafed.federation.messages import Message
from corneafed.learners.base import Learner
from corneafed.tasks.base import TaskRules


class Recipe(Spec):
    learner: Learner
    fusion: FusionSearch = FusionSearch()
    guarded: tuple[str, ...] = ()  # members that sit out a case whose input is unfamiliar to them
    merge: dict[str, tuple[str, str]] = {}  # by target, two neighbouring classes to learn as one
    leave_out: dict[str, tuple[str, ...]] = {}  # by target, classes that the method does not have


class CaseSelection(Spec):
    """Every setting that decides which of a site's cases enter a run's sums."""

    kind: str
    classes: dict[str, tuple[str, ...]]
    rules: dict[str, Any]
    training_folds: tuple[int, ...]
    inputs: tuple[str, ...]
    minimum: int
    counted: tuple[str, ...] = ()
    merge: dict[str, tuple[str, str]] = {}
    leave_out: dict[str, tuple[str, ...]] = {}


class Study(Variant):
    """One task of a job, with nothing left to look up."""

    task: str
    targets: tuple[Target, ...]
    rules: TaskRules
    seed: int
    privacy: Budget | None = None

    @property
    def folding(self) -> FoldScheme:
        return FoldScheme()

    @abstractmethod
    def inputs(self) -> Sequence[str]: ...

    def blobs(self) -> list[str]:
        """The SHA-256 of each file that a site needs from the coordinator's store."""
        backbones = [each.weights for each in find(self, Backbone)]
        return [*(each.sha256 for each in find(self, BlobRef)), *backbones]

    def selection(self, minimum: int) -> CaseSelection:
        return CaseSelection(
            kind=self.kind,
            classes={target.name: tuple(target.classes) for target in self.targets},
            rules={"kind": self.rules.kind, **self.rules.model_dump(mode="json")},
            training_folds=tuple(self.folding.training),
            inputs=tuple(sorted(self.inputs())),
            minimum=minimum,
        )


class TrainingStudy(Study):
    kind = "train"

    recipe_name: str
    recipe: Recipe
    sensitivity: float | None = None  # wanted of the operating point

    @property
    def folding(self) -> FoldScheme:
        return FoldScheme(holds_out=self.recipe.learner.holds_out, validates=self.privacy is None)

    def inputs(self) -> Sequence[str]:
        return list(dict.fromkeys(self.recipe.learner.inputs()))

    def selection(self, minimum: int) -> CaseSelection:
        recipe = self.recipe
        counted = tuple(sorted(set(recipe.learner.counted())))
        own = {"counted": counted, "merge": recipe.merge, "leave_out": recipe.leave_out}
        return super().selection(minimum).model_copy(update=own)


class EvaluationStudy(Study):
    kind = "evaluate"

    model: BlobRef  # it travels as weights do
    backbones: tuple[Backbone, ...]
    reads: tuple[str, ...]
    trained_at: tuple[str, ...]

    def inputs(self) -> Sequence[str]:
        return self.reads


class DescriptionStudy(Study):
    kind = "describe"

    reads: tuple[str, ...]

    def inputs(self) -> Sequence[str]:
        return self.reads


class ListCapabilities(Message):
    """Each site answers with its `Capabilities`."""

    kind = "roll_call"


class RunConfig(Spec):
    """One study, and the terms on which its sites take part."""

    run: str
    study: Study
    sites: tuple[str, ...]
    minimum: int  # the strictest of the sites' policies
    noise_plan: NoisePlan | None = None  # of a private run


class JobPlan(Spec):
    """All the runs of a job: what each site checks, and a person there approves."""

    format: Literal[2] = 2
    runs: tuple[RunConfig, ...]

    @model_validator(mode="after")
    def _runs_are_distinct(self) -> Self:
        """A site shows one summary for each task, and keeps one ledger entry for each id."""
        ids, tasks = {each.run for each in self.runs}, {each.study.task for each in self.runs}
        if not len(ids) == len(tasks) == len(self.runs):
            raise ValueError("each run of a job needs its own id and task")
        return self


class PackedJob(Spec):
    """A `JobPlan`, as the bytes that the coordinator first stored.

    Approvals and ledgers know a job by the hash of these, which no later change to a class alters.
    """

    content: NDArray[np.uint8]

    @classmethod
    def of(cls, runs: Sequence[RunConfig]) -> Self:
        return cls(content=np.frombuffer(pack(JobPlan(runs=tuple(runs))), np.uint8))

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.content.tobytes()).hexdigest()

    def runs(self, registry: Registry) -> tuple[RunConfig, ...]:
        return unpack(JobPlan, self.content.tobytes(), registry, migrations.job_plan).runs


class ProposeJob(Message):
    """Each site checks the whole job, and a person approves it, before any run of it opens."""

    kind = "propose"
    job: PackedJob


class OpenRun(Message):
    kind = "open"
    job: PackedJob
    run: str


class CloseRun(Message):
    """Sites forget the run's totals."""

    kind = "close"

    run: str
    model: Sha256 | None = None  # the fingerprint of the one that it trained


MESSAGES = (ListCapabilities, ProposeJob, OpenRun, CloseRun, FileManifest, FileChunk)
STUDIES = (TrainingStudy, EvaluationStudy, DescriptionStudy)
