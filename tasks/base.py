"""What a clinical task provides. A new one is a folder whose `task.py` defines `TASK`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from corneafed.common.arrays import Pixels
from corneafed.common.progress import Progress
from corneafed.common.spec import Variant
from corneafed.data.cases import Case, Target
from corneafed.data.exports.cases import EXCLUDED
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Field


class TaskRules(Variant):
    """What a job fixes for every site besides the classes. A task that has any subclasses this."""

    kind = "none"

    def notes(self) -> tuple[str, ...]:
        """The rules in words, for the report."""
        return ()


class Task(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    caution: ClassVar[str]  # what a reader must not conclude from the model
    targets: ClassVar[tuple[Target, ...]]
    inputs: ClassVar[tuple[str, ...]]  # what a recipe may name
    form: ClassVar[tuple[Field, ...]]  # what one exam may hold
    two_eyed: ClassVar[bool] = False  # whether one picture may serve both eyes' cases
    settings: ClassVar[type[ExportSettings]] = ExportSettings
    rules: ClassVar[type[TaskRules]] = TaskRules
    reasons: ClassVar[tuple[str, ...]] = (EXCLUDED,)  # for which `read` leaves a case out
    kinds: ClassVar[tuple[type[Variant], ...]] = ()  # its own encoders, learners and queries

    @abstractmethod
    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        """With `training` false, neither patients nor labels are needed."""

    def reading(self, progress: Progress) -> AbstractContextManager[object]:
        """To hold around `read`, since thousands of scans take minutes."""
        return progress(f"Reading the {self.name} export", None)

    def recorded(self) -> Sequence[str]:
        """What a case may hold as it is read, for `describe`."""
        return self.inputs

    def reference(self) -> Sequence[Case]:
        """Synthetic cases, labelled if possible. A private run learns from them at no cost."""
        return ()

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        """What the model will see of a case, for `check`: RGB or grey, about `size` high."""
        return {name: picture.pixels(size) for name, picture in case.images.items()}
