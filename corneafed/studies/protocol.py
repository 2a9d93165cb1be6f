"""Studies and jobs, and the messages by which sites agree to them before any query."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from corneafed.common import migrations
from corneafed.common.blobs import BlobRef, Sha256
from corneafed.common.job_details import JobDetails
from corneafed.common.plugin_loading import Versions
from corneafed.common.spec import OMIT_NONE, Registry, Spec, Variant, find, pack, unpack
from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.data.include import Include
from corneafed.evaluation.fusion import FusionSearch
from corneafed.features.backbone import Backbone
from corneafed.federation.dp.accounting import Budget, NoisePlan
from corneafed.federation.file_transfer import FileChunk, FileManifest
from corneafed.federation.messages import Greet, Message
from corneafed.federation.minimum.differences import CheckDifferences, CountDifferences, HoldBack
from corneafed.federation.minimum.site import CountCells
from corneafed.federation.site_context import MINIMUM_OVERLAP
from corneafed.learners.base import Learner
from corneafed.tasks.base import TaskRules
from corneafed.tasks.declared.declaration import Declaration


class Recipe(Spec):
    """How to train a task's model: the learner, and how its members are fused."""

    learner: Learner
    fusion: FusionSearch = FusionSearch()
    guarded: tuple[str, ...] = ()  # members whose prediction is dropped on an unfamiliar input
    merge: dict[str, tuple[str, str]] = {}  # by target, two neighbouring classes to learn as one
    leave_out: dict[str, tuple[str, ...]] = {}  # by target, classes to exclude from training


class Study(Variant):
    """What one task of a job is to do, with every default and file resolved."""

    sums_inputs: ClassVar[bool] = True  # false if only counts and scores leave a site

    task: str
    targets: tuple[Target, ...]
    rules: TaskRules
    seed: int
    privacy: Budget | None = None
    measures: bool = True  # whether sites add the inputs that `Task.measure` reads off images
    details: JobDetails = JobDetails()  # of the whole job
    declaration: Annotated[Declaration | None, OMIT_NONE] = None  # see `registry.task_of`
    include: Annotated[Include | None, OMIT_NONE] = None
    plugins: Annotated[Versions | None, OMIT_NONE] = None  # that each site must have

    @property
    def folding(self) -> FoldScheme:
        return FoldScheme()

    @abstractmethod
    def inputs(self) -> Sequence[str]:
        """Return the names of the inputs that the study reads."""

    @property
    def probes(self) -> bool:
        """Whether its author could learn of single patients by varying it and running it again.

        Exact counts follow the patients that a job chooses. And a site refuses a cell that is
        outside the job's own range or words, which tells that there is one.
        """
        defines = self.declaration is not None and self.declaration.defines_columns
        return self.privacy is None and (defines or self.include is not None)

    def blobs(self) -> list[str]:
        """The SHA-256 of each file that a site needs from the coordinator's store."""
        backbones = [each.weights for each in find(self, Backbone)]
        return [*(each.sha256 for each in find(self, BlobRef)), *backbones]

    def scope(self) -> str:
        """Name what the study's counts and scores are of. Those of one scope can be compared."""
        return self.kind


class TrainingStudy(Study):
    """Trains a model by a recipe, and evaluates it."""

    kind = "train"

    recipe_name: str
    recipe: Recipe
    sensitivity: float | None = None  # that the operating point should reach

    @property
    def folding(self) -> FoldScheme:
        return FoldScheme(holds_out=self.recipe.learner.holds_out, validates=self.privacy is None)

    def inputs(self) -> Sequence[str]:
        return list(dict.fromkeys(self.recipe.learner.inputs()))


class EvaluationStudy(Study):
    """Scores a saved model on patients that it was not trained on."""

    kind = "evaluate"
    sums_inputs = False

    model: BlobRef  # sent to the sites as a file, like pretrained weights
    backbones: tuple[Backbone, ...]
    reads: tuple[str, ...]  # the inputs that the model's members read
    trained_at: tuple[str, ...]  # the sites that trained it

    def inputs(self) -> Sequence[str]:
        return self.reads

    def scope(self) -> str:
        return f"{self.kind} {self.model.sha256}"


class DescriptionStudy(Study):
    """Counts patients and summarises their inputs, without training."""

    kind = "describe"

    reads: tuple[str, ...]  # the inputs to describe

    def inputs(self) -> Sequence[str]:
        return self.reads


class ListCapabilities(Message):
    """Each site answers with its `Capabilities`."""

    kind = "roll_call"


class RunConfig(Spec):
    """One run: its id, its study, its sites, and the privacy settings that they apply."""

    run: str
    study: Study
    sites: tuple[str, ...]
    minimum: int  # the strictest of the sites' policies
    minimum_overlap: int = MINIMUM_OVERLAP  # likewise
    noise_plan: NoisePlan | None = None  # of a private run


class JobPlan(Spec):
    """All the runs of a job. Each site checks the plan, and a person there approves it."""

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

    Approvals and ledgers identify a job by their hash, which stays valid if a class later changes.
    """

    content: NDArray[np.uint8]  # (bytes,)

    @classmethod
    def of(cls, runs: Sequence[RunConfig]) -> Self:
        return cls(content=np.frombuffer(pack(JobPlan(runs=tuple(runs))), np.uint8))

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.content.tobytes()).hexdigest()

    def runs(
        self, registry: Registry, wanted: Callable[[Any], bool] = lambda stored: True
    ) -> tuple[RunConfig, ...]:
        """Unpack the runs whose stored data is `wanted`, migrating a plan in an older format."""

        def chosen(stored: Any) -> Any:
            plan = migrations.job_plan(stored)
            return plan | {"runs": list(filter(wanted, plan["runs"]))}

        return unpack(JobPlan, self.content.tobytes(), registry, chosen).runs


class ScreenRun(Message):
    """Asks each site whether it has anybody for an exact run, before the job is proposed."""

    kind = "screen"
    job: PackedJob
    run: str


class ProposeJob(Message):
    """Asks each site to check the whole job, and a person to approve it, before any run opens."""

    kind = "propose"
    job: PackedJob


class OpenRun(Message):
    """Starts one run of an approved job at each site."""

    kind = "open"
    job: PackedJob
    run: str


class CloseRun(Message):
    """Ends a run. Each site discards the run's totals."""

    kind = "close"

    run: str
    model: Sha256 | None = None  # the fingerprint of the model that the run trained


MESSAGES = (
    *(ListCapabilities, ScreenRun, ProposeJob, OpenRun, Greet, CloseRun, FileManifest, FileChunk),
    *(CountCells, CountDifferences, CheckDifferences, HoldBack),  # every exact run opens with them
)
STUDIES = (TrainingStudy, EvaluationStudy, DescriptionStudy)
