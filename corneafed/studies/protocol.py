"""What the coordinator and the sites agree on before any sum, and the messages that carry it."""

from abc import abstractmethod
from collections.abc import Sequence

from corneafed.common.spec import Spec, Variant, digest_of
from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.fusion import FusionSearch
from corneafed.evaluation.interfaces import Learner
from corneafed.features.backbone import Backbone
from corneafed.federation.dp.accounting import Budget, NoisePlan
from corneafed.federation.file_transfer import FileChunk, FileManifest, Sha256
from corneafed.federation.messages import Message
from corneafed.tasks.base import TaskRules


class Recipe(Spec):
    learner: Learner
    fusion: FusionSearch = FusionSearch()
    guarded: tuple[str, ...] = ()  # members that sit out a case whose input is unfamiliar to them
    merge: dict[str, tuple[str, str]] = {}  # by target, two neighbouring classes to learn as one
    leave_out: dict[str, tuple[str, ...]] = {}  # by target, classes that the method does not have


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

    def selection(self) -> tuple[object, ...]:
        """What decides which of a site's patients enter the sums."""
        classes = [(target.name, *target.classes) for target in self.targets]
        return self.kind, classes, self.rules, self.folding.training, sorted(self.inputs())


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

    def selection(self) -> tuple[object, ...]:
        counted = sorted(set(self.recipe.learner.counted()))
        return *super().selection(), counted, self.recipe.merge, self.recipe.leave_out


class EvaluationStudy(Study):
    kind = "evaluate"

    model: Backbone  # it travels as weights do, named by its fingerprint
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


class OpenRun(Message):
    kind = "open"

    run: str
    study: Study
    cohort: tuple[str, ...]
    minimum: int  # the strictest of the cohort's policies
    plan: NoisePlan | None = None  # of a private run


class ProposeJob(Message):
    """A whole job, for each site to check and a person to approve before any of it opens."""

    kind = "propose"

    runs: tuple[OpenRun, ...]

    @property
    def hash(self) -> str:
        return digest_of(self).hex()


class CloseRun(Message):
    """Sites forget the run's totals."""

    kind = "close"

    run: str
    model: Sha256 | None = None  # the fingerprint of the one that it trained


MESSAGES = (ListCapabilities, ProposeJob, OpenRun, CloseRun, FileManifest, FileChunk)
STUDIES = (TrainingStudy, EvaluationStudy, DescriptionStudy)
