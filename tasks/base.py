"""The interface of a clinical task. To add one, make a folder whose `task.py` defines `TASK`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import ClassVar

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.progress import Progress
from corneafed.common.resources import Resources
from corneafed.common.spec import Variant
from corneafed.data.cases import Case, Target
from corneafed.data.exports.cases import EXCLUDED
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Field


class TaskRules(Variant):
    """Options that a job fixes for every site, besides the classes. Tasks subclass this."""

    kind = "none"

    def notes(self) -> tuple[str, ...]:
        """The rules in words, for the report."""
        return ()


class Task(ABC):
    """A clinical prediction problem: its targets and inputs, and how to read a site's export."""

    name: ClassVar[str]
    title: ClassVar[str]
    caution: ClassVar[str]  # what a reader must not conclude from the model
    targets: ClassVar[tuple[Target, ...]]
    inputs: ClassVar[tuple[str, ...]]  # the images and numbers that a recipe may name
    form: ClassVar[tuple[Field, ...]]  # the fields for entering one exam
    two_eyed: ClassVar[bool] = False  # whether one image may serve both eyes' cases
    settings: ClassVar[type[ExportSettings]] = ExportSettings
    rules: ClassVar[type[TaskRules]] = TaskRules
    reasons: ClassVar[tuple[str, ...]] = (EXCLUDED,)  # why `read` may leave a case out
    kinds: ClassVar[tuple[type[Variant], ...]] = ()  # its own encoders, learners and queries
    sources: ClassVar[Mapping[str, str]] = {}  # for an input that is made from another, that other
    background: ClassVar[frozenset[str]] = frozenset()  # inputs that alone support no answer
    pictures: ClassVar[tuple[str, ...]] = ()  # images that must look as they did in training

    @abstractmethod
    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        """Reads a site's export. Patient ids and labels are required only if `training`."""

    def measure(
        self,
        export: Export,
        settings: ExportSettings,
        inputs: Collection[str],
        resources: Resources,
    ) -> Export:
        """Adds those of `inputs` that are read off a case's images, and marks them as `derived`.

        What it adds to a case must depend on that case and the settings alone.
        """
        return export

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        """By input, why it cannot be used, as a clause such as "it is blank".

        It takes a measured case, and depends on that case alone and on nothing learnt from
        patients. So `check`, a private run and any saved model can all apply it.
        """
        return {}

    def without(self, case: Case, inputs: Collection[str]) -> Case:
        """The case as if it had never had these inputs, or anything made from them."""
        inputs = {*inputs, *(name for name, source in self.sources.items() if source in inputs)}
        return replace(
            case,
            images={name: each for name, each in case.images.items() if name not in inputs},
            numbers={name: each for name, each in case.numbers.items() if name not in inputs},
        )

    def given(self, inputs: Iterable[str]) -> set[str]:
        """The inputs that a user gives, from which these are made."""
        return {self.sources.get(name, name) for name in inputs}

    def vouches(self, case: Case, resources: Resources) -> bool:
        """Whether a case's `pictures` are known to be of the right kind, however they look."""
        return False

    def why_unanswered(self, case: Case, read: Collection[str], *, unfamiliar: bool) -> str | None:
        """A sentence for a case with too few of the inputs `read`, or with unfamiliar ones.

        None if there is nothing more specific to say.
        """
        return None

    def reconciled(
        self, targets: Sequence[Target], fused: Mapping[str, Floats]
    ) -> dict[str, Floats]:
        """Predictions `(cases, outputs)` by target, changed where they contradict each other."""
        return dict(fused)

    def measurements(self, case: Case) -> dict[str, float]:
        """Numbers computed from a measured case's images, by name, for `check --values`."""
        return {}

    def reading(self, progress: Progress) -> AbstractContextManager[object]:
        """A progress indicator to wrap `read` in, since thousands of scans take minutes."""
        return progress(f"Reading the {self.name} export", None)

    def recorded(self) -> Sequence[str]:
        """The names of the inputs that a case may have as it is read, for `describe`."""
        return self.inputs

    def reference(self) -> Sequence[Case]:
        """Synthetic cases, labelled if possible, which cost a private run no privacy budget."""
        return ()

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        """The images that the model will see for a case, by name, for `check`.

        Each is RGB `(height, width, 3)` or grey `(height, width)`, about `size` pixels high. They
        are sorted by name, which puts an image beside what was derived from it.
        """
        return {name: case.images[name].pixels(size) for name in sorted(case.images)}
